"""Find, on the user's machine, the files that a recovery needs and no others."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from replaybox.logs.entries import Log
from replaybox.logs.paths import Roots, home_of, sandbox_path
from replaybox.logs.projects import Project, survey
from replaybox.logs.records import Flaw, read_records
from replaybox.logs.scan import scan
from replaybox.logs.scope import concerning
from replaybox.logs.spool import EMPTY

__all__ = ["Project", "find_logs", "find_projects", "in_logged_homes", "known_roots", "outermost"]

_CHUNK = 1 << 20
_SESSION_ID = re.compile(r"[\w-]+")


def find_logs(claude_dir: Path, roots: Sequence[str], logs_dirs: Sequence[Path]) -> dict[str, Path]:
    """The logs, saved output and backups of the sessions that touch `roots`, by upload name."""
    project = Roots(roots)
    paths = _all_logs(claude_dir, logs_dirs)
    logs = {name: _opening(name, path, project) for name, path in paths.items()}

    def read_those_with(words: Sequence[str], names: set[str]) -> None:
        needles = [word.lower().encode() for word in words]
        for name in names:
            if needles and _mentions(paths[name], needles):
                with paths[name].open("rb") as stream:
                    logs[name] = scan(name, stream, project, lambda _: EMPTY)
                logs[name].entries.clear()
                logs[name].results.clear()

    def chosen() -> set[str]:
        return {log.name for log in concerning(list(logs.values()), project)}

    # Most logs are settled by where they start; only the rest are searched.
    inside = chosen()
    if others := logs.keys() - inside:
        read_those_with([_hint(root) for root in project.spellings], others)
        read_those_with(["worktree add"], inside)
        trees = {tree for log in logs.values() for tree in log.worktrees if not project.holds(tree)}
        read_those_with([_hint(tree) for tree in trees], logs.keys() - chosen())

    found: dict[str, Path] = {}
    for name in sorted(chosen()):
        path = found[name] = paths[name]
        for saved in _files_in(path.with_suffix("") / "tool-results"):
            found[f"{name.removesuffix('.jsonl')}/tool-results/{saved.name}"] = saved
        homes = [claude_dir, *(up.parent for up in path.parents if up.name == "projects")]
        for session in filter(_SESSION_ID.fullmatch, (path.stem, *logs[name].sessions)):
            for home in homes:
                for backup in _files_in(home / "file-history" / session):
                    found.setdefault(f"file-history/{session}/{backup.name}", backup)
    return found


def in_logged_homes(relative: str, claude_dir: Path, logs_dirs: Sequence[Path]) -> list[str]:
    """What `~/relative` meant on each machine that wrote logs."""
    homes = {home_of(sandbox_path(root)) for root in known_roots(claude_dir, logs_dirs)}
    return [sandbox_path(relative, home) for home in sorted(homes - {""})]


def outermost(roots: Sequence[str]) -> list[str]:
    """The roots that lie inside no other."""
    kept: list[str] = []
    for root in sorted(roots, key=len):
        if not Roots(kept).holds(sandbox_path(root)):
            kept.append(root)
    return kept


def known_roots(claude_dir: Path, logs_dirs: Sequence[Path]) -> list[str]:
    """The directories that sessions were started in, as logged."""
    starts, nowhere = set(), Roots([])
    for name, path in _all_logs(claude_dir, logs_dirs).items():
        if not path.name.startswith("agent-"):
            starts.add(_opening(name, path, nowhere).start)
    return sorted(starts - {""})


def find_projects(claude_dir: Path, logs_dirs: Sequence[Path]) -> list[Project]:
    """The projects in the logs, most recent first. Unlike `known_roots`, it reads every line."""
    paths = _all_logs(claude_dir, logs_dirs).values()
    return survey(path for path in paths if os.access(path, os.R_OK))


def _all_logs(claude_dir: Path, logs_dirs: Sequence[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    seen: set[Path] = set()
    for given in (claude_dir / "projects", *logs_dirs):
        folder = given.resolve()
        if given in logs_dirs and (folder / "projects").is_dir():
            folder = (folder / "projects").resolve()
        is_project = given in logs_dirs and any(folder.glob("*.jsonl"))
        for path in _logs_under(folder):
            if (real := path.resolve()) in seen:
                continue
            seen.add(real)
            top, _, rest = (
                path.relative_to(folder.parent if is_project else folder).as_posix().partition("/")
            )
            name, copies = f"projects/{top}/{rest}".rstrip("/"), 1
            while name in found:  # two copies of one log may each hold what the other lacks
                copies += 1
                name = f"projects/{top}~{copies}/{rest}"
            found[name] = path
    return found


def _logs_under(folder: Path) -> Iterator[Path]:
    # Links are followed one level down, where people link a moved project's folder.
    for child in sorted(folder.glob("*")):
        for path in sorted(child.rglob("*.jsonl")) if child.is_dir() else [child]:
            if path.suffix == ".jsonl" and path.is_file():
                yield path


def _files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.glob("*") if path.is_file() and not path.is_symlink())


def _opening(name: str, path: Path, project: Roots) -> Log:
    """A log as far as its first working directory shows it."""
    log = Log(name)
    if not os.access(path, os.R_OK):
        return log
    with path.open("rb") as stream:
        for line, record in read_records(stream):
            if isinstance(record, Flaw):
                log.flaws = [(line, None, record)]
            elif record.cwd:
                log.start = record.cwd
                log.places.add(project.resolve(record.cwd))
                log.sessions += filter(None, [record.session_id])
                break
    return log


def _hint(root: str) -> str:
    """Text that every spelling of `root` holds, however it is quoted, escaped or composed."""
    name = root.rpartition("/")[2]
    return max(re.findall(r"[A-Za-z0-9_.-]+(?![^\x00-\x7f])", name), key=len, default="")


def _mentions(path: Path, needles: Sequence[bytes]) -> bool:
    if not os.access(path, os.R_OK):
        return False
    overlap, tail = max(map(len, needles)), b""
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK):
            text = tail + chunk.lower().replace(b"\0", b"")  # as UTF-16 pads ASCII
            if any(needle in text for needle in needles):
                return True
            tail = text[-overlap:]
    return False
