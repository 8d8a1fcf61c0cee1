"""Payloads kept on disk between the scan of the logs and their use."""

import os
import tempfile
from pathlib import Path
from typing import IO, TypeAlias

from msgspec import Raw

Span: TypeAlias = tuple[int, int]
EMPTY: Span = (0, 0)
_BUFFER = 1 << 20


class Spool:
    """An unnamed file that is written, flushed and then read."""

    def __init__(self, directory: Path | str | None) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=directory, buffering=_BUFFER)  # noqa: SIM115
        self._size = 0

    def put(self, data: bytes | Raw) -> Span:
        start = self._size
        size = self._file.write(data)
        self._size = start + size
        return start, size

    def flush(self) -> None:
        self._file.flush()

    def get(self, span: Span) -> bytes:
        start, size = span
        return os.pread(self._file.fileno(), size, start) if size else b""

    def close(self) -> None:
        self._file.close()
