"""Find, on the user's machine, the files that a recovery needs and no others."""

import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from replaybox.core.errors import BadInputError
from replaybox.logs.choose import Opener, choose_logs, hint, mentions, opening
from replaybox.logs.entries import Log
from replaybox.logs.paths import Roots, has_drive, home_of, sandbox_path
from replaybox.logs.projects import Project, survey

__all__ = [
    "Project",
    "find_everything",
    "find_file",
    "find_logs",
    "find_projects",
    "find_session",
    "holder",
    "in_logged_homes",
    "known_roots",
    "outermost",
    "within",
]

_SHORTEST_PREFIX = 4
_TAIL = 1 << 16
_SHOWN = 10
_TIMESTAMP = re.compile(rb'"timestamp": ?"(\d{4}-[^"]+)"')
_SESSION_ID = re.compile(r"[\w-]+")


def find_logs(claude_dir: Path, roots: Sequence[str], logs_dirs: Sequence[Path]) -> dict[str, Path]:
    """The logs, saved output and backups of the sessions that touch `roots`, by upload name."""
    paths = _all_logs(claude_dir, logs_dirs)
    found: dict[str, Path] = {}
    for log in choose_logs({name: _opener(path) for name, path in paths.items()}, roots):
        found |= _with_saved_output(log.name, path := paths[log.name])
        for session in filter(_SESSION_ID.fullmatch, (path.stem, *log.sessions)):
            for home in _homes(claude_dir, path):
                for backup in _files_in(home / "file-history" / session):
                    found.setdefault(f"file-history/{session}/{backup.name}", backup)
    return found


def find_everything(claude_dir: Path, logs_dirs: Sequence[Path]) -> dict[str, Path]:
    """The same for every project."""
    found: dict[str, Path] = {}
    homes = {claude_dir: None}
    for name, path in _all_logs(claude_dir, logs_dirs).items():
        found |= _with_saved_output(name, path)
        homes |= dict.fromkeys(_homes(claude_dir, path))
    for home in homes:
        for folder in home.glob("file-history/*"):
            for backup in _files_in(folder):
                found.setdefault(f"file-history/{folder.name}/{backup.name}", backup)
    return found


def _with_saved_output(name: str, log: Path) -> dict[str, Path]:
    saved, folder = _files_in(log.with_suffix("") / "tool-results"), name.removesuffix(".jsonl")
    return {name: log} | {f"{folder}/tool-results/{path.name}": path for path in saved}


def _homes(claude_dir: Path, log: Path) -> list[Path]:
    return [claude_dir, *(up.parent for up in log.parents if up.name == "projects")]


def in_logged_homes(relative: str, roots: Iterable[str]) -> list[str]:
    """What `~/relative` meant on each machine that had one of these roots."""
    homes = {home_of(sandbox_path(root)) for root in roots}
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
    starts = set()
    for name, path in _all_logs(claude_dir, logs_dirs).items():
        if not path.name.startswith("agent-"):
            starts.add(_opening(name, path).start)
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
        if name in everything and (log := _opening(name, path)).start:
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
    if not relative and (tail := _from_home(here)):
        spellings += in_logged_homes(tail, known_roots(claude_dir, logs_dirs))
    for path in spellings:
        if root := _enclosing(path, logs):
            return root, path
    known = [project.root for project in find_projects(claude_dir, logs_dirs)]
    for path in spellings:
        if holders := [root for root in known if within(path, [root])]:
            return max(holders, key=len), path
    likely = outermost([root for root in known if not _is_home(root)])
    if relative and len(likely) > 1:
        name = [hint(typed).lower().encode()]
        naming = {p.root for p in survey(x for x in logs.values() if mentions(_opener(x), name))}
        likely = [root for root in likely if root in naming] or likely
    if relative and len(likely) == 1:
        return likely[0], typed
    lines = [f"Cannot tell which project held {typed}. Give its full path as it was, under one of:"]
    lines += [f"  {root}" for root in likely[:_SHOWN]]
    if not likely:
        lines = [f"No logs hold {typed}. Name their place with --claude-dir or --logs-dir."]
    raise BadInputError("\n".join(lines), reason="NO_LOGS")


def holder(typed: str, starts: Sequence[str]) -> tuple[str, str] | None:
    """As `find_file`, going only by the folders that sessions started in."""
    spellings = [_typed_root(typed)]
    if typed.startswith(("/", "~")) and (name := _from_home(spellings[0])):
        spellings += in_logged_homes(name, starts)
    roots = outermost([start for start in starts if not _is_home(start)])
    return next(((r, path) for path in spellings for r in roots if within(path, [r])), None)


def _from_home(path: str) -> str:
    """The path from this machine's home folder, which the shell puts for `~`; empty if outside."""
    home = os.path.expanduser("~").rstrip("/") + "/"
    return path.removeprefix(home) if path.startswith(home) else ""


def _typed_root(typed: str) -> str:
    return typed if has_drive(typed) else os.path.abspath(os.path.expanduser(typed))


def _is_home(root: str) -> bool:
    return (path := sandbox_path(root)) in ("/", home_of(path))


def _enclosing(path: str, logs: dict[str, Path]) -> str | None:
    """The outermost project around `path`, going by the sessions that started above it."""

    def holds(folder: str) -> bool:
        return bool(folder) and not _is_home(folder) and within(path, [folder])

    starts = {log: _opening(name, log).start for name, log in logs.items()}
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


def _opener(path: Path) -> Opener:
    """A log that cannot be read counts as empty, so that it holds up no other project."""
    return lambda: path.open("rb") if os.access(path, os.R_OK) else io.BytesIO()


def _opening(name: str, path: Path) -> Log:
    return opening(name, _opener(path), Roots([]))
