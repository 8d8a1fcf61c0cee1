"""What the recorder hands out."""

import os
from hashlib import sha256
from typing import Literal, NamedTuple

from replaybox.core.errors import ReplayboxError

StrPath = str | os.PathLike[str]
Reason = Literal["start", "work", "before"]

WHY = {
    "rebuildable": "a build or an install makes it again",
    "excluded": "you excluded it",
    "special": "it is a socket, a pipe or a device",
    "ignored": "it is ignored, and too large to keep",
    "large": "it is over 100 MiB",
    "limit": "the project is too large to keep whole",
    "unreadable": "it could not be read",
    "changing": "it kept changing while it was read",
    "unsent": "it is ignored or secret, so it was not sent to the server",
    "elsewhere": "git keeps it outside the project",
}


class RecorderError(ReplayboxError):
    default_reason = "SNAPSHOT_FAILED"


class RefusedError(RecorderError):
    """The folder is not one to record: NOT_A_PROJECT or EXCLUDED. Nothing is out of order."""


class DamageError(RecorderError):
    default_reason = "SNAPSHOT_DAMAGED"


class Entry(NamedTuple):
    kind: Literal["file", "dir", "link"]
    mode: int  # permission bits only
    mtime_ns: int = 0  # 0 for a folder
    size: int = 0
    digest: str = ""  # hex SHA-256 of a file's bytes
    target: str = ""  # of a link
    ignored: bool = False


class LeftOut(NamedTuple):
    """A path that was there and was not kept, with all under it. "" is the whole project."""

    path: str
    why: str  # a key of WHY

    @property
    def precious(self) -> bool:
        """Whether deleting it may lose work."""
        return self.why not in ("rebuildable", "special")

    @property
    def surprising(self) -> bool:
        """Whether its owner would expect it to have been kept."""
        return self.precious and self.why not in ("excluded", "ignored", "unsent")

    def __str__(self) -> str:
        return f"{self.path or '.'}: {WHY[self.why]}"


class Snapshot(NamedTuple):
    project: str  # its root, with links resolved
    id: str
    time_ns: int  # when reading began; it rises within a project
    ended_ns: int
    reason: Reason
    call_id: str
    left_out: tuple[LeftOut, ...]
    files: int  # files and links, without git's own
    size: int  # of those
    changed: int  # paths that differ from the snapshot before
    journal: str  # the file that holds it


class Outcome(NamedTuple):
    """How the last attempt at a project's snapshot ended."""

    project: str
    time_ns: int
    error: str = ""  # empty if it was taken, or is being taken
    warning: str = ""
    left_out: tuple[LeftOut, ...] = ()  # the first few that are surprising
    left_out_count: int = 0


def snapshot_id(project: str, time_ns: int) -> str:
    return name_of(f"{project}\0{time_ns}")[:12]


def name_of(text: str) -> str:
    return sha256(os.fsencode(text)).hexdigest()[:24]


def in_git(path: str) -> bool:
    return "/.git/" in f"/{path}"


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")
