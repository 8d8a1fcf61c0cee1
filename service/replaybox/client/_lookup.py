"""Finds the session or the file that someone named, in this machine's logs."""

import os
from collections.abc import Sequence
from pathlib import Path

from replaybox.client._errors import reading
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
