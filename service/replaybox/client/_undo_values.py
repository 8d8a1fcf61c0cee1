"""What `Client.undo` and `Client.revert` return. Fields and words may be added."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True, kw_only=True)
class UndoneFile:
    path: str
    action: str
    """restored, merged, conflict, reverted or removed; or, if not written, skipped or lost."""
    event: int | None = None
    verdict: str = ""
    reason: str = ""
    """Why it has that verdict, or why it was skipped."""
    aside: str = ""
    """Where the other side of a conflict goes, if one file cannot hold both."""
    patch: bytes = b""


@dataclass(frozen=True, kw_only=True)
class Undo:
    """What an undo will do or, once `applied`, did."""

    folder: Path
    id: str = ""
    """The recovery behind it."""
    applied: bool = False
    save: str = ""
    """What `Client.revert` takes to reverse it; empty if nothing was changed."""
    restore_points: tuple[dict[str, Any], ...] = ()
    """As in the report, each with `save`: that of an earlier undo of it here, or empty."""
    files: tuple[UndoneFile, ...] = ()
    refs: tuple[tuple[str, str], ...] = ()
    """Each ref that is made, and its commit; an empty one if the ref is deleted."""
    new_repository: bool = False
    """Whether the refs need a `git init`."""
    commits_left_out: str = ""
    """Why the refs cannot be changed, if so."""
    commands_left_out: str = ""
    """Why no logged command was run, if so."""
    notes: tuple[str, ...] = ()

    @property
    def has_changes(self) -> bool:
        return bool(self.refs) or any(file.patch for file in self.files)
