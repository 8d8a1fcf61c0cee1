"""Finds the session or the file that someone named."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from replaybox.client import _archive
from replaybox.client._calls import Calls
from replaybox.client._errors import BadInputError, reading
from replaybox.client._inputs import claude_folder, log_folders
from replaybox.client._values import Progress
from replaybox.logs import discover


def find_session(
    typed: str, claude: Path, folders: Sequence[Path], roots: Sequence[str]
) -> tuple[str, str]:
    """Its id and its project."""
    with reading(claude):
        return discover.find_session(typed, claude, folders, roots)


def find_file(
    typed: str, claude: Path, folders: Sequence[Path], roots: Sequence[str]
) -> tuple[str, str]:
    """Its project and its path."""
    with reading(claude):
        return discover.find_file(typed, claude, folders, roots)


def in_project(typed: str, roots: Sequence[str]) -> str:
    """The path from the current folder if that is in the project, and else as it was typed."""
    here = os.path.abspath(os.path.expanduser(typed))
    return here if discover.within(here, roots) else typed


def replayed_for(
    client: Calls,
    typed: str,
    claude_dir: Path | None,
    logs_dirs: Sequence[Path],
    roots: Sequence[str],
    *,
    archived: bool,
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> tuple[str, str, str]:
    """`replayed` for the project that held a file; its root; and the file's path."""
    if archived:
        claude, folders = claude_folder(claude_dir), list(logs_dirs)
        root, path = _find_archived(client, typed, claude, folders, roots)
    else:
        claude, folders = log_folders(claude_dir, logs_dirs)
        root, path = find_file(typed, claude, folders, roots)
    job = replayed(client, roots or (root,), claude, folders, on_progress, archived=archived)
    return job, root, path


def replayed(
    client: Calls,
    roots: Sequence[str],
    claude: Path,
    folders: Sequence[Path],
    on_progress: Callable[[Progress], None],
    *,
    archived: bool = False,
) -> str:
    """The id of a recovery of the whole project, past any loss."""
    return client._replayed(
        source_roots=roots,
        claude_dir=claude if archived or claude.is_dir() else None,
        logs_dirs=folders,
        archived=archived,
        cutoff="none",
        on_progress=on_progress,
    ).id


def _find_archived(
    client: Calls, typed: str, claude: Path, folders: Sequence[Path], roots: Sequence[str]
) -> tuple[str, str]:
    if not roots and (found := discover.holder(typed, _archive.projects(client._connection))):
        return found
    try:
        return find_file(typed, claude, folders, roots)
    except BadInputError as error:
        if error.reason != "NO_LOGS":
            raise
    raise BadInputError(
        f"No archived session started in a folder above {typed}. Give its full path as it was, or "
        "name its project with --source-root; `replaybox sessions stats` lists them.",
        reason="NO_LOGS",
    )
