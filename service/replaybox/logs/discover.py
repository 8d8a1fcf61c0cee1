"""Find, on the user's machine, the files that a recovery needs and no others."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.logs.choose import choose_logs, hint, mentions, opening
from replaybox.logs.copies import Copies
from replaybox.logs.editions import Archived, Source, truest
from replaybox.logs.entries import Log
from replaybox.logs.folders import (
    all_logs,
    files_in,
    homes,
    local_logs,
    opener,
    unreadable_in,
    unreadable_logs,
)
from replaybox.logs.gaps import describe_unreadable, find_gaps
from replaybox.logs.paths import Roots, folder_name, has_drive, home_of, sandbox_path
from replaybox.logs.projects import Project, survey

__all__ = [
    "Archived",
    "Copies",
    "Project",
    "Source",
    "find_everything",
    "find_file",
    "find_gaps",
    "find_logs",
    "find_projects",
    "find_session",
    "find_unreadable",
    "in_logged_homes",
    "known_roots",
    "logs_started_in",
    "newest_client",
    "outermost",
    "size_only_archived",
    "starts_of",
    "within",
]

_SHORTEST_PREFIX = 4
_TAIL = 1 << 16
_SHOWN = 10
_TIMESTAMP = regex(rb'"timestamp": ?"(\d{4}-[^"]+)"')
_VERSION = regex(rb'"version": ?"(\d{1,9}\.\d{1,9}\.\d{1,9})')
_SESSION_ID = regex(r"[\w-]+")


def find_logs(
    claude_dir: Path,
    roots: Sequence[str],
    logs_dirs: Sequence[Path],
    archive: Sequence[Archived] = (),
) -> dict[str, Source]:
    """The logs, saved output and backups of the sessions that touch `roots`, by upload name."""
    paths = all_logs(claude_dir, logs_dirs, archive)
    found: dict[str, Source] = {}
    logs_of: dict[str, list[Source]] = defaultdict(list)
    for log in choose_logs({name: opener(path) for name, path in paths.items()}, roots):
        found[log.name] = path = paths[log.name]
        if isinstance(path, Path):
            found |= _saved_output(log.name, path)
        for session in {path.stem: None, **dict.fromkeys(log.sessions)}:
            logs_of[session].append(path)
            for home in homes(claude_dir, [path]) if _SESSION_ID.fullmatch(session) else ():
                for backup in files_in(home / "file-history" / session):
                    found.setdefault(f"file-history/{session}/{backup.name}", backup)
    editions: dict[str, list[Archived]] = defaultdict(list)
    for file in archive:
        if not file.is_log and file.session in logs_of:
            editions[str(file.path)].append(file)
    for name, kept in editions.items():
        some: list[Source] = [*kept]
        if isinstance(local := found.get(name), Path) and os.access(local, os.R_OK):
            some = [local if file.is_in(local) else file for file in kept]
            some += [local] * (some[-1] is not local)
        logs = map(opener, logs_of[kept[0].session])
        found[name] = some[truest(kept[0].name, list(map(opener, some)), logs)]
    return found


def logs_started_in(claude_dir: Path, roots: Sequence[str]) -> list[Path]:
    """The logs that Claude Code filed under these very roots. None is opened."""
    folders = (claude_dir / "projects" / folder_name(root) for root in roots)
    return [path for folder in folders for path in files_in(folder) if path.suffix == ".jsonl"]


def find_everything(claude_dir: Path, logs_dirs: Sequence[Path]) -> dict[str, Path]:
    """The same for every project, from the disk alone."""
    logs = local_logs(claude_dir, logs_dirs)
    found = dict(logs)
    for name, path in logs.items():
        found |= _saved_output(name, path)
    for home in homes(claude_dir, logs.values()):
        with suppress(OSError):  # `find_unreadable` tells
            for folder in (home / "file-history").iterdir():
                for backup in files_in(folder):
                    found.setdefault(f"file-history/{folder.name}/{backup.name}", backup)
    return found


def find_unreadable(
    claude_dir: Path, logs_dirs: Sequence[Path], *, backups: bool = False
) -> list[str]:
    """A sentence for each log or folder that the other functions had to pass over."""
    found = unreadable_logs(claude_dir, logs_dirs)
    if backups:
        places = homes(claude_dir, local_logs(claude_dir, logs_dirs).values())
        found |= unreadable_in(home / "file-history" for home in places)
    return describe_unreadable(found)


def size_only_archived(
    claude_dir: Path, logs_dirs: Sequence[Path], archive: Sequence[Archived]
) -> int:
    logs = all_logs(claude_dir, logs_dirs, archive).values()
    return sum(log.size for log in logs if isinstance(log, Archived))


def starts_of(files: Mapping[str, Source]) -> list[str]:
    """The directories that the sessions among these files were started in, as logged."""
    logs = (name for name in files if name.endswith(".jsonl"))
    own = (name for name in logs if not files[name].name.startswith("agent-"))
    return sorted({_opening(name, files[name]).start for name in own} - {""})


def newest_client(claude_dir: Path) -> tuple[int, ...]:
    """The version of Claude Code that last wrote a log here; empty if none tells."""
    logs = local_logs(claude_dir, ()).values()
    for path in sorted(logs, key=os.path.getmtime, reverse=True):
        if versions := _last(_VERSION, path):
            return min(tuple(map(int, each.split(b"."))) for each in versions)
    return ()


def _saved_output(name: str, log: Path) -> dict[str, Path]:
    saved, folder = files_in(log.with_suffix("") / "tool-results"), name.removesuffix(".jsonl")
    return {f"{folder}/tool-results/{path.name}": path for path in saved}


def in_logged_homes(relative: str, roots: Iterable[str]) -> list[str]:
    """What `~/relative` meant on each machine that had one of these roots."""
    logged = {home_of(sandbox_path(root)) for root in roots}
    return [sandbox_path(relative, home) for home in sorted(logged - {""})]


def within(path: str, roots: Sequence[str]) -> bool:
    return Roots(roots).holds(sandbox_path(path))


def outermost(roots: Sequence[str]) -> list[str]:
    """The roots that lie inside no other."""
    kept: list[str] = []
    for root in sorted(roots, key=len):
        if not within(root, kept):
            kept.append(root)
    return kept


def known_roots(
    claude_dir: Path, logs_dirs: Sequence[Path], archive: Sequence[Archived] = ()
) -> list[str]:
    """The directories that sessions were started in, as logged."""
    return starts_of(all_logs(claude_dir, logs_dirs, archive))


def find_projects(
    claude_dir: Path, logs_dirs: Sequence[Path], archive: Sequence[Archived] = ()
) -> list[Project]:
    """The projects in the logs, most recent first. Unlike `known_roots`, it reads every line."""
    return survey(all_logs(claude_dir, logs_dirs, archive).values())


def find_session(
    typed: str,
    claude_dir: Path,
    logs_dirs: Sequence[Path],
    roots: Sequence[str] = (),
    archive: Sequence[Archived] = (),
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
    everything = all_logs(claude_dir, logs_dirs, archive)
    wanted = [_typed_root(root) for root in roots]
    among = find_logs(claude_dir, wanted, logs_dirs, archive) if roots else everything
    sessions: dict[str, list[Source]] = {}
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
    typed: str,
    claude_dir: Path,
    logs_dirs: Sequence[Path],
    roots: Sequence[str] = (),
    archive: Sequence[Archived] = (),
) -> tuple[str, str]:
    """The project that held a file, and the file's path: absolute, or relative to the project."""
    here = _typed_root(typed)
    relative = not (has_drive(typed) or typed.startswith(("/", "~", "\\")))
    spellings = [here] if has_drive(here) else list(dict.fromkeys([here, os.path.realpath(here)]))
    if roots:
        given = Roots(map(_typed_root, roots))
        return roots[0], next((p for p in spellings if given.holds(sandbox_path(p))), typed)
    logs = all_logs(claude_dir, logs_dirs, archive)
    if not relative and (tail := _from_home(here)):
        spellings += in_logged_homes(tail, starts_of(logs))
    for path in spellings:
        if root := _enclosing(path, logs):
            return root, path
    known = [project.root for project in survey(logs.values())]
    for path in spellings:
        if holders := [root for root in known if within(path, [root])]:
            return max(holders, key=len), path
    likely = outermost([root for root in known if not _is_home(root)])
    if relative and len(likely) > 1:
        name = [hint(typed).lower().encode()]
        naming = {p.root for p in survey(x for x in logs.values() if mentions(opener(x), name))}
        likely = [root for root in likely if root in naming] or likely
    if relative and len(likely) == 1:
        return likely[0], typed
    lines = [f"Cannot tell which project held {typed}. Give its full path as it was, under one of:"]
    lines += [f"  {root}" for root in likely[:_SHOWN]]
    if not likely:
        lines = [f"No logs hold {typed}. Name their place with --claude-dir or --logs-dir."]
    raise BadInputError("\n".join(lines), reason="NO_LOGS")


def _from_home(path: str) -> str:
    """The path from this machine's home folder, which the shell puts for `~`; empty if outside."""
    home = os.path.expanduser("~").rstrip("/") + "/"
    return path.removeprefix(home) if path.startswith(home) else ""


def _typed_root(typed: str) -> str:
    return typed if has_drive(typed) else os.path.abspath(os.path.expanduser(typed))


def _is_home(root: str) -> bool:
    return (path := sandbox_path(root)) in ("/", home_of(path))


def _enclosing(path: str, logs: dict[str, Source]) -> str | None:
    """The outermost project around `path`, going by the sessions that started above it."""

    def holds(folder: str) -> bool:
        return bool(folder) and not _is_home(folder) and within(path, [folder])

    starts = {log: _opening(name, log).start for name, log in logs.items()}
    above = {log: start for log, start in starts.items() if holds(start)}
    if set(above.values()) == {path}:
        return path
    roots = [project.root for project in survey(above)]
    return min(filter(holds, roots), key=len, default=None)


def _last_time(path: Source) -> bytes:
    """Read from the log itself, since copying one resets its time on disk."""
    return max(_last(_TIMESTAMP, path), default=b"")


def _last(pattern: re.Pattern[bytes], path: Source) -> list[bytes]:
    """The matches nearest to the end of a log."""
    with opener(path)() as stream:
        size, reach = stream.seek(0, os.SEEK_END), _TAIL
        while True:
            stream.seek(max(size - reach, 0))
            found: list[bytes] = pattern.findall(stream.read().replace(b"\0", b""))
            if found or reach >= size:
                return found
            reach *= 8


def _opening(name: str, path: Source) -> Log:
    return opening(name, opener(path), Roots([]))
