"""Paths as people type them."""

import os
from pathlib import Path

StrPath = str | os.PathLike[str]


def local_path(path: StrPath) -> Path:
    return Path(os.path.abspath(os.path.expanduser(path)))


def claude_folder(chosen: StrPath | None = None) -> Path:
    return local_path(chosen or os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")


def unquoted(typed: str) -> str:
    """A pasted path, without the quotes and spaces that came along."""
    if os.path.lexists(typed):
        return typed
    typed = typed.strip()
    return typed[1:-1] if typed[:1] + typed[1:][-1:] in ('""', "''", "“”", "‘’") else typed


def read_project(typed: str) -> str:
    """For a filter: a path from here or from home is made absolute, and a name stays."""
    typed = unquoted(typed)
    if typed in (".", "..") or typed.startswith(("./", "../", "~")):
        return os.fspath(local_path(typed))
    return typed
