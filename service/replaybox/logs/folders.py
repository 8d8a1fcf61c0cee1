"""The files of Claude Code's folder and of the archive, under the names that they are sent by."""

import io
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path

from replaybox.logs.choose import Opener
from replaybox.logs.editions import Archived, Source, edition_name


def local_logs(claude_dir: Path, logs_dirs: Sequence[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    seen: set[str] = set()
    for folder, base in _log_folders(claude_dir, logs_dirs):
        for path in _files_under(folder, lambda _: None):
            if _is_log(path) and os.path.isfile(path):
                if (real := os.path.realpath(path)) not in seen:
                    seen.add(real)
                    name = f"projects/{path.relative_to(base).with_suffix('.jsonl').as_posix()}"
                    # Two copies of one log may each hold what the other lacks.
                    found[edition_name(name, found.__contains__)] = path
    return found


def all_logs(
    claude_dir: Path, logs_dirs: Sequence[Path], archive: Sequence[Archived] = ()
) -> dict[str, Source]:
    """An archived log comes before the one on disk, unless that holds all of it."""
    local = local_logs(claude_dir, logs_dirs)
    by_stem = defaultdict(list)
    for path in local.values():
        by_stem[path.stem].append(path)
    found: dict[str, Source] = {}
    for file in archive:
        if file.is_log and not any(map(file.is_in, by_stem[file.stem])):
            found[edition_name(str(file.path), found.__contains__)] = file
    for name, path in local.items():
        found[edition_name(name, found.__contains__)] = path
    return found


def files_in(folder: Path) -> list[Path]:
    try:
        with os.scandir(folder) as entries:
            return sorted(Path(each) for each in entries if each.is_file(follow_symlinks=False))
    except OSError:
        return []  # `unreadable_in` tells


def homes(claude_dir: Path, logs: Iterable[Source]) -> list[Path]:
    """The folders that may hold the backups of these logs."""
    above = (up for log in logs if isinstance(log, Path) for up in log.parents)
    return list(dict.fromkeys([claude_dir, *(up.parent for up in above if up.name == "projects")]))


def opener(file: Source) -> Opener:
    """What cannot be read counts as empty, so that it holds up no other project."""
    if isinstance(file, Archived):
        return partial(file.open, up_to_damage=True)
    return lambda: file.open("rb") if os.access(file, os.R_OK) else io.BytesIO()


def unreadable_logs(claude_dir: Path, logs_dirs: Sequence[Path]) -> dict[Path, str]:
    """The logs, and the folders that may hold some, that the functions above pass over; and why."""
    folders = (folder for folder, _ in _log_folders(claude_dir, logs_dirs))
    return unreadable_in(folders, _is_log)


def unreadable_in(
    folders: Iterable[Path], matters: Callable[[Path], bool] = lambda _: True
) -> dict[Path, str]:
    found = {}

    def refused(error: OSError) -> None:
        path = Path(error.filename)
        if not isinstance(error, FileNotFoundError | NotADirectoryError):
            found[path] = error.strerror or "refused"
        elif os.path.islink(path) and not os.path.exists(path):
            found[path] = "a link to nothing"

    for folder in folders:
        for path in _files_under(folder, refused):
            if matters(path) and not os.access(path, os.R_OK):
                try:
                    path.open("rb").close()
                except OSError as error:
                    refused(error)
    return found


def _is_log(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl"


def _log_folders(claude_dir: Path, logs_dirs: Sequence[Path]) -> Iterator[tuple[Path, Path]]:
    """Each folder to search, and the one that its logs are named from."""
    projects = claude_dir / "projects"
    yield (folder := _real(projects) if os.path.exists(projects) else projects), folder
    for folder in map(_real, logs_dirs):
        if os.path.isdir(folder / "projects"):
            folder = _real(folder / "projects")
        is_project = os.access(folder, os.R_OK) and any(map(_is_log, folder.glob("*")))
        yield folder, folder.parent if is_project else folder


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _files_under(folder: Path, refused: Callable[[OSError], None]) -> Iterator[Path]:
    try:
        children = sorted(folder.iterdir())
    except OSError as error:
        refused(error)
        return
    # Links are followed one level down, where people link a moved project's folder.
    for child in children:
        if os.path.isfile(child):
            yield child
        else:
            walked = os.walk(child, onerror=refused)
            yield from sorted(Path(top, name) for top, _, names in walked for name in names)
