"""Finds the logs on this machine, and the project, session or file that someone named in them."""

import os
from collections.abc import Sequence
from pathlib import Path

from replaybox.core.errors import BadInputError
from replaybox.local.errors import reading
from replaybox.local.paths import StrPath, claude_folder, local_path
from replaybox.logs import discover
from replaybox.logs.discover import Project


def log_folders(
    claude_dir: StrPath | None, logs_dirs: Sequence[StrPath]
) -> tuple[Path, list[Path]]:
    claude, folders = claude_folder(claude_dir), [local_path(path) for path in logs_dirs]
    for folder in [*folders, claude] if claude_dir or not folders else folders:
        if not os.path.isdir(folder):
            raise BadInputError(
                f"{folder} is not a folder. Name Claude Code's folder (the one that holds "
                "projects/) with --claude-dir, or a folder of .jsonl logs with --logs-dir. "
                "If the logs are gone but were archived, `recover` takes --archived.",
                reason="NO_LOGS",
            )
    return claude, folders


def projects(claude: Path) -> list[str]:
    with reading(claude):
        return discover.known_roots(claude, [])


def surveyed(claude: Path, folders: Sequence[Path]) -> list[Project]:
    with reading(claude):
        return discover.find_projects(claude, folders)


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


def find_file_under(typed: str, starts: Sequence[str]) -> tuple[str, str] | None:
    """As `find_file`, going only by the folders that sessions started in."""
    return discover.holder(typed, starts)
