"""Finds what a recovery needs on this machine, and uploads it."""

import os
import re
import stat
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from replaybox.client import _archive, _baseline
from replaybox.client._baseline import LocalEntry, LocalTree
from replaybox.client._connection import Connection
from replaybox.client._upload import Uploader
from replaybox.client._values import Progress
from replaybox.core.errors import BadInputError
from replaybox.local.errors import reading
from replaybox.local.logs import log_folders
from replaybox.local.paths import StrPath, claude_folder, local_path, unquoted
from replaybox.logs.discover import (
    find_logs,
    find_projects,
    in_logged_homes,
    known_roots,
    outermost,
    within,
)
from replaybox.v1 import blobs_pb2, info_pb2, recovery_pb2

_WINDOWS_ROOT = re.compile(r"[A-Za-z]:[\\/]|\\\\")
_SHOWN = 20


@dataclass(frozen=True)
class LocalInputs:
    roots: list[str]
    logs: dict[str, LocalEntry] | blobs_pb2.File  # or a manifest that the server has
    baseline: LocalTree | LocalEntry | None


def gather(
    source_roots: Sequence[StrPath],
    claude_dir: StrPath | None,
    logs_dirs: Sequence[StrPath],
    baseline: StrPath | LocalTree | None,
) -> LocalInputs:
    claude, folders = log_folders(claude_dir, logs_dirs)
    with reading(claude):
        roots = [root_of(root) for root in source_roots] or [default_root(folders)]
        found = find_logs(claude, roots, folders)
        if not found:
            known = known_roots(claude, folders)
            meant = [
                _meant(r, known, lambda path: find_logs(claude, [path], folders)) for r in roots
            ]
            if meant == roots or not (found := find_logs(claude, meant, folders)):
                raise _no_logs(roots, known, claude, folders)
            roots = meant
        logs = {name: LocalEntry(path.stat(), path) for name, path in found.items()}
    return LocalInputs(roots, logs, None if baseline is None else _survivor(baseline))


def from_archive(
    connection: Connection,
    source_roots: Sequence[StrPath],
    claude_dir: StrPath | None,
    logs_dirs: Sequence[StrPath],
    baseline: StrPath | LocalTree | None,
    on_progress: Callable[[Progress], None],
) -> LocalInputs:
    """Logs on this machine may be newer than the archive, so they join it first."""
    claude = claude_folder(claude_dir)
    folders = log_folders(None, logs_dirs)[1] if logs_dirs else []
    survivor = None if baseline is None else _survivor(baseline)

    def select(roots: list[str]) -> LocalInputs:
        with reading(claude):
            local = find_logs(claude, roots, folders)
        if unreadable := _archive.sync(connection, local, on_progress).unreadable:
            raise BadInputError(unreadable[0], reason="UNREADABLE")
        return LocalInputs(roots, _archive.select(connection, roots, on_progress), survivor)

    typed = [root_of(root) for root in source_roots] or [os.getcwd()]
    try:
        return select(typed)
    except BadInputError as error:
        if error.reason != "NO_LOGS":
            raise
        known = _archive.projects(connection)
        meant = [
            _meant(root, known, lambda path: any(within(start, [path]) for start in known))
            for root in typed
        ]
        if meant == typed:
            raise
    return select(meant)


def upload(
    connection: Connection,
    inputs: LocalInputs,
    spec: recovery_pb2.RecoverySpec,
    on_progress: Callable[[Progress], None],
) -> None:
    """Send the inputs and name them in `spec`."""
    limits = connection.call(connection.info.GetServerInfo, info_pb2.GetServerInfoRequest()).limits
    baseline = inputs.baseline
    survivors = [baseline] if isinstance(baseline, LocalEntry) else []
    if isinstance(baseline, LocalTree):
        survivors = [e for e in baseline.entries.values() if stat.S_ISREG(e.status.st_mode)]
        if baseline.left_out:
            names = ", ".join(baseline.left_out[:_SHOWN])
            more = ", ..." if len(baseline.left_out) > _SHOWN else ""
            news = f"Left out of the baseline, being untracked and rebuildable: {names}{more}"
            on_progress(Progress(phase="uploading", messages=(news,)))
    for entry in survivors:
        if entry.status.st_size > limits.max_baseline_file_bytes:
            raise BadInputError(
                f"{entry.source!s} is larger than the server's limit of "
                f"{limits.max_baseline_file_bytes:,} bytes. Use a baseline without it.",
                reason="LIMIT_EXCEEDED",
            )
    logs = inputs.logs
    local = [*logs.values(), *survivors] if isinstance(logs, dict) else survivors
    total = sum(entry.status.st_size for entry in local)

    def on_read(done: int) -> None:
        on_progress(Progress(phase="uploading", done=min(done, total), total=total))

    with Uploader(connection, limits, on_read) as uploader:
        spec.logs.CopyFrom(uploader.manifest(logs) if isinstance(logs, dict) else logs)
        if isinstance(baseline, LocalTree):
            spec.baseline.tree.CopyFrom(uploader.manifest(baseline.entries))
        elif baseline:
            spec.baseline.bundle.CopyFrom(uploader.file(baseline.source))


def root_of(given: StrPath) -> str:
    typed = unquoted(os.fspath(given))
    return typed if _WINDOWS_ROOT.match(typed) else str(local_path(typed.replace("\\ ", " ")))


def _meant(root: str, known: list[str], has_logs: Callable[[str], object]) -> str:
    """The logs' name for a root that was typed through a symlink, or with another machine's `~`."""
    if _WINDOWS_ROOT.match(root):
        return root
    physical, home = os.path.realpath(root), local_path("~")
    if home not in Path(root).parents or has_logs(physical):
        return physical
    logged = list(filter(has_logs, in_logged_homes(os.path.relpath(root, home), known)))
    return logged[0] if len(logged) == 1 else root


def default_root(folders: list[Path]) -> str:
    held = outermost([project.root for project in find_projects(Path(os.devnull), folders)])
    return held[0] if len(held) == 1 else os.getcwd()


def _no_logs(
    roots: list[str], known: list[str], claude: Path, folders: list[Path]
) -> BadInputError:
    places = ", ".join(map(str, [claude, *folders]))
    lines = [f"No logs for {', '.join(roots)} in {places}."]
    if known:
        # What shares the most with the root that was asked for is the likeliest to be meant.
        known.sort(key=lambda root: -len(_words(root) & _words(roots[0])))
        lines.append("Give --source-root as the project's path when the logs were written:")
        lines += [f"  {root}" for root in known[:_SHOWN]]
        if len(known) > _SHOWN:
            lines.append(f"  and {len(known) - _SHOWN} more")
        lines.append("`replaybox projects` also finds those worked on from a folder above them.")
    else:
        lines.append("No project has logs there. Name their place with --claude-dir or --logs-dir.")
    lines.append("If the logs were archived, add --archived.")
    return BadInputError("\n".join(lines), reason="NO_LOGS")


def _words(root: str) -> set[str]:
    return set(re.findall(r"\w+", root.lower()))


def _survivor(given: StrPath | LocalTree) -> LocalTree | LocalEntry:
    if isinstance(given, LocalTree):
        return given
    with reading(path := local_path(given)):
        if path.is_dir():
            return _baseline.scan(path.resolve())
        _baseline.check_bundle(path)
        return LocalEntry(path.stat(), path)
