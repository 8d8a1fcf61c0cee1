"""Files on this machine as hashed chunks, for a service in the same process to copy."""

import hashlib
import os
import stat
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

CHUNK_BYTES = 256 << 10
THREADS = max(2, min(os.cpu_count() or 1, 4))

_READ_BYTES = 4 * CHUNK_BYTES
_TASK_BYTES = 8 * _READ_BYTES
_TICK_NS = 2 * 10**9  # the coarsest clock of any file system

Chunks = list[tuple[str, int]]  # the hash and size of each


class Hashed(NamedTuple):
    path: Path
    stamp: tuple[int, ...]  # from before it was read; empty if too fresh to show a change
    chunks: Chunks

    def is_unchanged(self) -> bool:
        with suppress(OSError):
            return self.stamp == _stamp(os.stat(self.path))
        return False


class Intake(Protocol):
    def take(self, files: Sequence[Hashed], on_done: Callable[[int], None]) -> list[Hashed]:
        """Upload these, and return those that could be. `on_done` is told of each lot of bytes."""


class Hasher:
    """Hashes in threads that leave the GIL to the caller, from the moment that a file is named."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(THREADS, "replaybox-hash")
        self._own = threading.local()
        self._begun: dict[Path, tuple[tuple[int, ...], list[Future[Chunks]]]] = {}

    def begin(self, paths: Iterable[Path]) -> None:
        for path in paths:
            with suppress(OSError):
                if path not in self._begun and stat.S_ISREG((status := os.stat(path)).st_mode):
                    # A live session keeps appending: take what is there now.
                    size, settled = status.st_size, status.st_ctime_ns < time.time_ns() - _TICK_NS
                    parts = [
                        self._pool.submit(self._hash, path, start, min(start + _TASK_BYTES, size))
                        for start in range(0, size or 1, _TASK_BYTES)
                    ]
                    self._begun[path] = _stamp(status) if settled else (), parts

    def results(self, paths: Sequence[Path]) -> list[Hashed]:
        """What cannot be read, or has shrunk, is left out."""
        self.begin(paths)
        found = []
        for path in paths:
            with suppress(KeyError, OSError, EOFError):
                stamp, parts = self._begun.pop(path)
                found.append(Hashed(path, stamp, [one for part in parts for one in part.result()]))
        return found

    def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)

    def _hash(self, path: Path, start: int, end: int) -> Chunks:
        if not hasattr(self._own, "buffer"):
            self._own.buffer = memoryview(bytearray(_READ_BYTES))
        chunks = []
        with path.open("rb") as file:
            file.seek(start)
            for at in range(start, end, _READ_BYTES):
                block = self._own.buffer[: end - at]
                if file.readinto(block) < len(block):
                    raise EOFError
                for cut in range(0, len(block), CHUNK_BYTES):
                    chunk = block[cut : cut + CHUNK_BYTES]
                    chunks.append((hashlib.sha256(chunk).hexdigest(), len(chunk)))
        return chunks


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
