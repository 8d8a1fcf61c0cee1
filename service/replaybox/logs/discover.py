"""Find, on the user's machine, the files that a recovery needs and no others."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from replaybox.core.errors import BadInputError
from replaybox.logs.entries import Log
from replaybox.logs.paths import Roots, has_drive, home_of, sandbox_path
from replaybox.logs.projects import Project, survey
from replaybox.logs.records import Flaw, read_records
from replaybox.logs.scan import scan
from replaybox.logs.scope import concerning
from replaybox.logs.spool import EMPTY

__all__ = [
    "Project",
    "find_file",
    "find_logs",
    "find_projects",
    "find_session",
    "in_logged_homes",
    "known_roots",
    "outermost",
    "within",
]

_CHUNK = 1 << 20
_SHORTEST_PREFIX = 4
_TAIL = 1 << 16
_SHOWN = 10
_TIMESTAMP = re.compile(rb'"timestamp": ?"(\d{4}-[^"]+)"')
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


def within(path: str, roots: Sequence[str]) -> bool:
    return Roots(roots).holds(sandbox_path(path))


def outermost(roots: Sequence[str]) -> list[str]:
    """The roots that lie inside no other."""
    kept: list[str] = []
    for root in sorted(roots, key=len):
        if not within(root, kept):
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


def find_session(
    typed: str, claude_dir: Path, logs_dirs: Sequence[Path], roots: Sequence[str] = ()
) -> tuple[str, str]:
    """The id and the project of a session, named by the start of its id or as `latest`.

    With `roots`, the project is known, and `latest` is the last session that touched it.
    """
    word = os.path.basename(typed.strip().strip("\"'")).lower().removesuffix(".jsonl")
    if len(word) < _SHORTEST_PREFIX:
        raise BadInputError(
            f"{typed!r} is too short. Give {_SHORTEST_PREFIX} or more characters of the "
            "session's id, or `latest`."
        )
    everything = _all_logs(claude_dir, logs_dirs)
    wanted = [_typed_root(root) for root in roots]
    among = find_logs(claude_dir, wanted, logs_dirs) if roots else everything
    sessions: dict[str, list[Path]] = {}
    for name, path in (among or everything).items():
        if name in everything and (log := _opening(name, path, Roots([]))).start:
            sessions.setdefault(next(iter(log.sessions), path.stem), []).append(path)

    def newest_first(ids: Iterable[str]) -> list[str]:
        return sorted(ids, key=lambda id: max(map(_last_time, sessions[id])), reverse=True)

    matches = [id for id in sessions if id.lower() == word]
    matches = matches or [id for id in sessions if word == "latest" or id.lower().startswith(word)]
    if word != "latest" and len(matches) != 1:
        problem = "More than one session starts" if matches else "No session starts"
        listed = [f"  {id}" for id in newest_first(matches or sessions)[:_SHOWN]]
        advice = "The most recent are:" if listed else "Check --claude-dir and --logs-dir."
        message = "\n".join([f"{problem} with {word}. {advice}", *listed])
        raise BadInputError(message, reason="NO_SUCH_SESSION")
    for id in newest_first(matches):
        if projects := survey(sessions[id]):
            real = [project for project in projects if not _is_home(project.root)] or projects
            root = max(real, key=lambda project: (project.files, -len(project.root))).root
            return id, _enclosing(root, everything) or root
    raise BadInputError(
        f"No session that matches {word} worked on a project. `replaybox projects` lists those "
        "that the logs hold; --claude-dir and --logs-dir name other logs.",
        reason="NO_SUCH_SESSION",
    )


def find_file(
    typed: str, claude_dir: Path, logs_dirs: Sequence[Path], roots: Sequence[str] = ()
) -> tuple[str, str]:
    """The project that held a file, and the file's path: absolute, or relative to the project."""
    here = _typed_root(typed)
    relative = not (has_drive(typed) or typed.startswith(("/", "~", "\\")))
    spellings = [here] if has_drive(here) else list(dict.fromkeys([here, os.path.realpath(here)]))
    if roots:
        given = Roots(map(_typed_root, roots))
        return roots[0], next((p for p in spellings if given.holds(sandbox_path(p))), typed)
    logs = _all_logs(claude_dir, logs_dirs)
    if typed.startswith("~/"):
        spellings += in_logged_homes(typed[2:], claude_dir, logs_dirs)
    for path in spellings:
        if root := _enclosing(path, logs):
            return root, path
    known = [project.root for project in find_projects(claude_dir, logs_dirs)]
    for path in spellings:
        if holders := [root for root in known if Roots([root]).holds(sandbox_path(path))]:
            return max(holders, key=len), path
    likely = outermost([root for root in known if not _is_home(root)])
    if relative and len(likely) > 1:
        name = [_hint(typed).lower().encode()]
        naming = {p.root for p in survey(log for log in logs.values() if _mentions(log, name))}
        likely = [root for root in likely if root in naming] or likely
    if relative and len(likely) == 1:
        return likely[0], typed
    lines = [f"Cannot tell which project held {typed}. Give its full path as it was, under one of:"]
    lines += [f"  {root}" for root in likely[:_SHOWN]]
    if not likely:
        lines = [f"No logs hold {typed}. Name their place with --claude-dir or --logs-dir."]
    raise BadInputError("\n".join(lines), reason="NO_LOGS")


def _typed_root(typed: str) -> str:
    return typed if has_drive(typed) else os.path.abspath(os.path.expanduser(typed))


def _is_home(root: str) -> bool:
    return (path := sandbox_path(root)) in ("/", home_of(path))


def _enclosing(path: str, logs: dict[str, Path]) -> str | None:
    """The outermost project around `path`, going by the sessions that started above it."""

    def holds(folder: str) -> bool:
        return bool(folder) and not _is_home(folder) and Roots([folder]).holds(sandbox_path(path))

    starts = {log: _opening(name, log, Roots([])).start for name, log in logs.items()}
    above = {log: start for log, start in starts.items() if holds(start)}
    if set(above.values()) == {path}:
        return path
    roots = [project.root for project in survey(above)]
    return min(filter(holds, roots), key=len, default=None)


def _last_time(path: Path) -> bytes:
    """Read from the log itself, since copying one resets its time on disk."""
    with path.open("rb") as stream:
        size, reach = stream.seek(0, os.SEEK_END), _TAIL
        while True:
            stream.seek(max(size - reach, 0))
            times: list[bytes] = _TIMESTAMP.findall(stream.read().replace(b"\0", b""))
            if times or reach >= size:
                return max(times, default=b"")
            reach *= 8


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
