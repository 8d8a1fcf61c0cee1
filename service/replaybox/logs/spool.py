"""Payloads kept on disk between the scan of the logs and their use."""

import os
import tempfile
from array import array
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, TypeAlias

from msgspec import Raw

Span: TypeAlias = int  # payloads are numbered from 1, in the order in which they were put
EMPTY: Span = 0
_BUFFER = 1 << 18
_READ_AHEAD = 1 << 15  # events are mostly asked for in the order in which they were logged


class Spool:
    """An unnamed file that is written, flushed and then read."""

    def __init__(self, directory: Path | str | None) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=directory, buffering=_BUFFER)  # noqa: SIM115
        self._ends = array("Q", [0])
        self._last_read = 0, b""

    @property
    def last(self) -> Span:
        return len(self._ends) - 1

    def put(self, data: bytes | Raw) -> Span:
        size, ends = self._file.write(data), self._ends
        if not size:
            return EMPTY
        ends.append(ends[-1] + size)
        return len(ends) - 1

    def flush(self) -> None:
        self._file.flush()

    def get(self, span: Span) -> bytes:
        if not span:
            return b""
        start, end = self._ends[span - 1], self._ends[span]
        at, data = self._last_read
        if start < at or end - at > len(data):
            if end - start > _READ_AHEAD:
                return os.pread(self._file.fileno(), end - start, start)
            at, data = self._last_read = start, os.pread(self._file.fileno(), _READ_AHEAD, start)
        return data[start - at : end - at]

    def export(self, after: Span) -> tuple[list[int], Iterator[bytes]]:
        """The later payloads, end to end, and where each of them ends."""
        self.flush()
        first, last, descriptor = self._ends[after], self._ends[-1], self._file.fileno()
        pieces = (os.pread(descriptor, _BUFFER, at) for at in range(first, last, _BUFFER))
        return [end - first for end in self._ends[after + 1 :]], pieces

    def extend(self, ends: Sequence[int], pieces: Iterable[bytes]) -> bool:
        """Put what `export` gave, unless some of it is missing."""
        first = self._ends[-1]
        if sum(map(self._file.write, pieces)) != (ends[-1] if ends else 0):
            self._file.truncate(self._file.seek(first))
            return False
        self._ends.extend([first + end for end in ends])
        return True

    def close(self) -> None:
        self._file.close()
