"""Archived files, read as those on disk are, and which edition of a file to believe."""

import hashlib
import io
import os
import stat
from bisect import bisect_right
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, Literal

from replaybox.core.errors import ReplayboxError
from replaybox.logs.choose import Opener
from replaybox.logs.paths import Roots
from replaybox.logs.scan import scan
from replaybox.logs.spool import EMPTY

Chunk = tuple[str, int]  # a SHA-256 and a size

_PIECE = 1 << 18


@dataclass(eq=False, kw_only=True)
class Archived:
    """One edition of a file, with as much of `Path` as finding and sending logs needs."""

    path: PurePosixPath  # under the Claude folder
    session: str
    chunks: tuple[Chunk, ...]
    sent: tuple[int, int]  # the size and mtime of the file on disk, when it was last synced
    archived_ns: int
    fetch: Callable[[Chunk], bytes | None]  # None if the archive's copy is damaged
    is_damaged: bool = False  # as far as it has been read

    def __post_init__(self) -> None:
        self.name, self.stem, self.parent = self.path.name, self.path.stem, self.path.parent
        self.size = sum(size for _, size in self.chunks)
        self.is_log = self.path.parts[0] == "projects" and self.name.endswith(".jsonl")

    def __str__(self) -> str:
        return f"{self.path} in the archive"

    def stat(self) -> os.stat_result:
        fields = (stat.S_IFREG | 0o600, 0, 0, 1, 0, 0, self.size, 0, 0, 0)
        return os.stat_result(fields, {"st_mtime_ns": self.sent[1]})

    def open(self, _: Literal["rb"] = "rb", *, up_to_damage: bool = False) -> BinaryIO:
        return io.BufferedReader(_Reader(self, up_to_damage), _PIECE)

    def is_in(self, local: Path) -> bool:
        """Whether the file on disk is this edition or, if a log, has only grown since."""
        try:
            with local.open("rb") as stream:
                now = os.fstat(stream.fileno())
                if now.st_size < self.size or (now.st_size > self.size and not self.is_log):
                    return False
                if (now.st_size, now.st_mtime_ns) == self.sent and now.st_size == self.size:
                    return True
                return all(hashlib.sha256(stream.read(n)).hexdigest() == h for h, n in self.chunks)
        except OSError:
            return False


Source = Path | Archived


class _Reader(io.RawIOBase):
    def __init__(self, file: Archived, up_to_damage: bool) -> None:
        self._file, self._up_to_damage = file, up_to_damage
        self._starts = list(accumulate((size for _, size in file.chunks), initial=0))
        self._at, self._number, self._data = 0, -1, b""

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._file.size)[whence]
        return self._at

    def readinto(self, buffer: Any) -> int:
        if self._at >= self._file.size:
            return 0
        if (number := bisect_right(self._starts, self._at) - 1) != self._number:
            if (data := self._file.fetch(self._file.chunks[number])) is None:
                self._file.is_damaged = True
                if self._up_to_damage:
                    return 0
                raise ReplayboxError(
                    f"{self._file} is damaged. If you have a copy, `replaybox archive sync "
                    "--logs-dir DIR` mends it. To go on without the archive, add --no-archive.",
                    reason="ARCHIVE_DAMAGED",
                )
            self._number, self._data = number, data
        start = self._at - self._starts[number]
        piece = self._data[start : start + len(buffer)]
        buffer[: len(piece)] = piece
        self._at += len(piece)
        return len(piece)


def edition_name(name: str, taken: Callable[[str], bool]) -> str:
    """Later editions and other copies of a log lie in folders of their own."""
    top, _, rest = name.removeprefix("projects/").rpartition("/")
    top, _, between = top.partition("/")
    copies = 1
    while taken(name):
        copies += 1
        name = "/".join(filter(None, ("projects", f"{top}~{copies}", between, rest)))
    return name


def truest(name: str, editions: Sequence[Opener], logs: Iterable[Opener]) -> int:
    """Which of a file's editions to read, oldest first, given the logs of its session.

    A backup changes rightly only when its log uses the name again. All else is damage.
    """
    if len(editions) == 1:
        return 0
    times = set[str]()
    for log in logs:
        with log() as stream:
            backups = scan(name, stream, Roots([]), lambda _: EMPTY).backups
        times.update(each.backup_time for _, each in backups if each.backup_file_name == name)
    if len(times) > 1:
        return len(editions) - 1
    best = 0
    for number in range(1, len(editions)):
        if _continues(editions[number], editions[best]):  # archived while it was being written
            best = number
    return best


def _continues(longer: Opener, shorter: Opener) -> bool:
    with longer() as whole, shorter() as part:
        pieces = iter(partial(part.read, _PIECE), b"")
        return all(piece == whole.read(len(piece)) for piece in pieces)
