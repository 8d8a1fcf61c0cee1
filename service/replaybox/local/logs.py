"""Finds the logs on this machine, and the project, session or file that someone named in them."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from replaybox.core.errors import BadInputError
from replaybox.local.errors import reading
from replaybox.local.paths import StrPath, claude_folder, local_path
from replaybox.logs import discover
from replaybox.logs.discover import Archived, Project
from replaybox.recorder import snapshots as recorder
from replaybox.recorder.values import Snapshot

_SHOWN = 5


def log_folders(
    claude_dir: StrPath | None, logs_dirs: Sequence[StrPath], *, has_archive: bool = False
) -> tuple[Path, list[Path]]:
    claude, folders = claude_folder(claude_dir), [local_path(path) for path in logs_dirs]
    needs_claude = not has_archive and (claude_dir or not folders)
    for folder in [*folders, claude] if needs_claude else folders:
        if not os.path.isdir(folder):
            with reading(folder), suppress(FileNotFoundError, NotADirectoryError):
                folder.stat()  # it may lie in a folder that cannot be read
            raise BadInputError(
                f"{folder} is not a folder. Name Claude Code's folder (the one that holds "
                "projects/) with --claude-dir, or a folder of .jsonl logs with --logs-dir. "
                "If the logs were archived on a server, name it with --server.",
                reason="NO_LOGS",
            )
    return claude, folders


def projects(claude: Path) -> list[str]:
    with reading(claude):
        return discover.known_roots(claude, [])


def recorded_projects(home: Path) -> dict[str, list[Snapshot]]:
    """By project, the snapshots that can be read."""
    found = {}
    for project in recorder.projects(home):
        with suppress(recorder.RecorderError):
            found[project] = recorder.list_snapshots(home, project)
    return {project: some for project, some in found.items() if some}


def surveyed(
    claude: Path,
    folders: Sequence[Path],
    archive: Sequence[Archived],
    recorded: Mapping[str, Sequence[Snapshot]],
) -> list[Project]:
    """Most recent first, with those of which there are only snapshots."""
    with reading(claude):
        found = {one.root: one for one in discover.find_projects(claude, folders, archive)}
    for root, taken in recorded.items():
        files = next((one.files for one in reversed(taken) if one.files), 0)
        first, last = taken[0].time_ns / 1e9, taken[-1].time_ns / 1e9
        found.setdefault(root, Project(root, first, last, files, 0))
    return sorted(found.values(), key=lambda project: (-project.last, project.root))


def unreadable(claude: Path, folders: Sequence[Path]) -> list[str]:
    return discover.find_unreadable(claude, folders)


def newest_client(claude: Path) -> tuple[int, ...]:
    with reading(claude):
        return discover.newest_client(claude)


def find_session(
    typed: str,
    claude: Path,
    folders: Sequence[Path],
    roots: Sequence[str],
    archive: Sequence[Archived],
) -> tuple[str, str]:
    """Its id and its project."""
    with _searching(claude, folders):
        return discover.find_session(typed, claude, folders, roots, archive)


def find_file(
    typed: str,
    claude: Path,
    folders: Sequence[Path],
    roots: Sequence[str],
    archive: Sequence[Archived],
) -> tuple[str, str]:
    """Its project and its path."""
    with _searching(claude, folders):
        return discover.find_file(typed, claude, folders, roots, archive)


@contextmanager
def _searching(claude: Path, folders: Sequence[Path]) -> Iterator[None]:
    """What is not found may be in a log that cannot be read."""
    with reading(claude):
        try:
            yield
        except BadInputError as error:
            lines = [str(error), *unreadable(claude, folders)[:_SHOWN]]
            raise BadInputError("\n".join(lines), reason=error.reason) from None


def in_project(typed: str, roots: Sequence[str]) -> str:
    """The path from the current folder if that is in the project, and else as it was typed."""
    here = os.path.abspath(os.path.expanduser(typed))
    return here if discover.within(here, roots) else typed
