"""Finds what a recovery needs on this machine, and uploads it."""

import os
import re
import stat
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path

from replaybox.client import _baseline, _foreign, _sightings
from replaybox.client._baseline import LocalEntry, LocalTree
from replaybox.client._connection import Connection
from replaybox.client._recorded import Recorded, Recordings
from replaybox.client._upload import Uploader
from replaybox.client._values import Progress
from replaybox.core.chunks import Hasher
from replaybox.core.entire import BRANCH, is_redacted_log
from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.display.facts import when
from replaybox.local.entire import Checkpoints, read_checkpoints
from replaybox.local.errors import reading
from replaybox.local.logs import log_folders
from replaybox.local.paths import StrPath, claude_folder, local_path, unquoted
from replaybox.logs.discover import (
    Archived,
    Source,
    find_gaps,
    find_logs,
    find_projects,
    in_logged_homes,
    known_roots,
    logs_started_in,
    outermost,
    size_only_archived,
    starts_of,
)
from replaybox.v1 import info_pb2, recovery_pb2

_WINDOWS_ROOT = regex(r"[A-Za-z]:[\\/]|\\\\")
_SHOWN = 20
_MOST_GAPS = 20
_MOST_SEARCHED_REMOTELY = 16 << 20  # bytes; beyond that the server searches its archive itself


@dataclass(frozen=True)
class LocalInputs:
    roots: list[str]
    logs: dict[str, LocalEntry]
    baseline: LocalTree | LocalEntry | None
    gaps: list[str]  # what the logs are known to lack
    news: list[str]
    sightings: _sightings.LocalSightings = field(default_factory=_sightings.LocalSightings)
    recorded: Recorded = field(default_factory=Recorded)

    def with_editor_history(self, only: set[str] | None, *, with_ignored: bool) -> "LocalInputs":
        found = _sightings.gather(
            self.roots, self.logs, self.baseline, only, with_ignored=with_ignored
        )
        gaps = [*self.gaps, *found.gaps][-_MOST_GAPS:]
        return replace(self, sightings=found, gaps=gaps)


def likely_logs(source_roots: Sequence[StrPath], claude_dir: StrPath | None) -> list[Path]:
    """Most of what `gather` will find, going by names alone."""
    return logs_started_in(claude_folder(claude_dir), [*map(root_of, source_roots or ["."])])


def gather(
    source_roots: Sequence[StrPath],
    claude_dir: StrPath | None,
    logs_dirs: Sequence[StrPath],
    baseline: StrPath | LocalTree | None,
    archive: Sequence[Archived] = (),
    narrow: Callable[[Sequence[str]], list[Archived]] | None = None,
    recordings: Recordings | None = None,
    *,
    with_ignored: bool = False,
) -> LocalInputs:
    """`narrow` gives a project's part of an archive that lies across a network."""
    survivor = None if baseline is None else _survivor(baseline)
    checkpoints = _checkpoints(survivor, claude_dir, logs_dirs, archive)
    copies = checkpoints.logs
    archived, archive = archive, [*archive, *copies]
    projects = recordings.projects if recordings else []
    claude, folders = log_folders(claude_dir, logs_dirs, has_archive=bool(archive or projects))

    def record_of(roots: list[str]) -> Recorded:
        return recordings.gather(roots, with_ignored=with_ignored) if recordings else Recorded()

    def find(roots: list[str]) -> dict[str, Source]:
        if narrow and size_only_archived(claude, folders, archived) > _MOST_SEARCHED_REMOTELY:
            # A log that is not archived yet may tell of the project's earlier name.
            names = [*roots, *starts_of(find_logs(claude, roots, folders))]
            return find_logs(claude, roots, folders, [*narrow(names), *copies])
        return find_logs(claude, roots, folders, archive)

    with reading(claude):
        roots = [root_of(root) for root in source_roots] or [default_root(folders)]
        if not (found := find(roots)):
            known = known_roots(claude, folders, archive)
            meant = [_meant(root, known, lambda path: find([path])) for root in roots]
            if not source_roots and meant == roots:  # a new clone need not be where the work was
                held = outermost(starts_of({str(copy.path): copy for copy in copies}))
                meant = held if len(held) == 1 else meant
            if meant == roots or not (found := find(meant)):
                around = recordings.holder(roots[0]) if recordings and not source_roots else None
                meant = [around] if around else roots
                found = find(meant) if meant != roots else {}
            recorded = record_of(meant)
            if not (found or recorded.sighted):
                known = list(dict.fromkeys([*known, *projects]))
                gaps = find_gaps(claude, roots, folders, archive, {})
                places = [claude, *folders, *(["the archive"] if archived else [])]
                places += [f"the baseline's {BRANCH}"] if copies else []
                raise _no_logs(roots, known, places, gaps + checkpoints.gaps + recorded.gaps)
            roots = meant
        else:
            recorded = record_of(roots)
        gaps = find_gaps(claude, roots, folders, archive, found) + checkpoints.gaps
        logs = {name: LocalEntry(path.stat(), path) for name, path in found.items()}
    if copied := sum(map(is_redacted_log, found)):
        gaps.append(
            f"Logs read from the baseline's {BRANCH}: {copied:,}. They are redacted, and may "
            "lack the work since each session's last commit."
        )
    if claude_dir and not os.path.isdir(claude):
        gaps.append(f"{claude} is not a folder, so work since the last sync may be missing.")
    if not found:
        recorded.gaps.append(
            f"No logs of this project were found, so its snapshots alone are used. The last is "
            f"of {recorded.last()}, and later work is not in it."
        )
    gaps = [*gaps[: _MOST_GAPS - len(recorded.gaps)], *recorded.gaps]
    gaps = [gap.encode(errors="replace").decode() for gap in gaps]
    news = [*_of_archive(found), *recorded.news]
    return LocalInputs(roots, logs, survivor, gaps, news, recorded=recorded)


def _checkpoints(
    survivor: LocalTree | LocalEntry | None,
    claude_dir: StrPath | None,
    logs_dirs: Sequence[StrPath],
    archive: Sequence[Archived],
) -> Checkpoints:
    entries = survivor.entries if isinstance(survivor, LocalTree) else {}
    entry = survivor if isinstance(survivor, LocalEntry) else entries.get(".git")
    if entry is None or not isinstance(entry.source, Path):
        return Checkpoints()
    packed = entries.get(".git/packed-refs")  # a reftable's refs have been written out
    refs = packed.source if packed and isinstance(packed.source, bytes) else b""
    return read_checkpoints(entry.source, claude_dir, logs_dirs, archive, refs)


def _of_archive(found: Mapping[str, Source]) -> list[str]:
    logs = [f for name, f in found.items() if name.endswith(".jsonl") and not is_redacted_log(name)]
    if not (kept := [log for log in logs if isinstance(log, Archived)]):
        return []
    if len(kept) < len(logs):
        return [f"Logs read from the archive, as the disk lacks them: {len(kept):,}."]
    time = when(datetime.fromtimestamp(max(log.archived_ns for log in kept) / 1e9, UTC))
    return [f"This project's logs were last archived at {time}. Later work is not in them."]


def upload(
    connection: Connection,
    inputs: LocalInputs,
    spec: recovery_pb2.RecoverySpec,
    on_progress: Callable[[Progress], None],
    hasher: Hasher,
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
    if messages := (*inputs.news, *inputs.gaps):
        on_progress(Progress(phase="uploading", messages=messages))
    spec.log_gaps.extend(inputs.gaps)
    try:
        logs = _foreign.trimmed(inputs.logs, inputs.roots)
    except BadInputError as error:
        if error.reason != "NO_LOGS_FOR_ROOT" or not inputs.recorded.sighted:
            raise
        logs = {}
    total = sum(entry.status.st_size for entry in [*logs.values(), *survivors])

    def on_read(done: int) -> None:
        on_progress(Progress(phase="uploading", done=min(done, total), total=total))

    with Uploader(connection, limits, on_read, hasher=hasher) as uploader:
        spec.logs.CopyFrom(uploader.manifest(logs))
        inputs.sightings.upload(uploader, listed := recovery_pb2.Sightings())
        inputs.recorded.upload(uploader, listed)
        if listed.sightings:
            spec.sightings.CopyFrom(uploader.file(listed.SerializeToString()))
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
    roots: list[str], known: list[str], places: Sequence[object], gaps: list[str]
) -> BadInputError:
    lines = [f"No logs for {', '.join(roots)} in {', '.join(map(str, places))}.", *gaps]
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
    lines.append("If they were archived on a server, name it with --server.")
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
