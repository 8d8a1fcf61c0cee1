"""Payloads kept on disk between the scan of the logs and their use."""

import tempfile
import threading
from pathlib import Path
from typing import IO, TypeAlias

from msgspec import Raw

Span: TypeAlias = tuple[int, int]
EMPTY: Span = (0, 0)
_BUFFER = 1 << 16


class Spool:
    """An unnamed file that is first written and then read."""

    def __init__(self, directory: Path | str | None) -> None:
        self._file: IO[bytes] = tempfile.TemporaryFile(dir=directory, buffering=_BUFFER)  # noqa: SIM115
        self._size = 0
        self._lock = threading.Lock()

    def put(self, data: bytes | Raw) -> Span:
        start = self._size
        size = self._file.write(data)
        self._size = start + size
        return start, size

    def get(self, span: Span) -> bytes:
        if not span[1]:
            return b""
        with self._lock:
            self._file.seek(span[0])
            return self._file.read(span[1])

    def close(self) -> None:
        self._file.close()
