"""Packs: many blobs in one object that is written once. The seam, and files behind it."""

import errno
import os
import secrets
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from replaybox.core.durable import sync, sync_path
from replaybox.store.errors import damaged, explained

MAGIC = b"replaybox pack 1\n"
_COPY_BYTES = 1 << 20


class Stored(NamedTuple):
    name: str
    writer: str  # the holder that made it
    modified: float
    changed: float  # by any means, also one that sets `modified` back


class PackWriter(Protocol):
    name: str
    size: int

    def append(self, data: bytes) -> int:
        """Returns where the bytes start. They can be read at once, by this process."""

    def seal(self) -> None:
        """Make the pack durable. Nothing more can be appended."""

    def discard(self) -> None: ...


class Packs(Protocol):
    """Needs only what an object store has: whole writes, ranged reads, listing and deletion."""

    def create(self, folder: str) -> PackWriter: ...

    def read(self, name: str, start: int, length: int) -> bytes: ...

    def listing(self, folder: str = "") -> list[Stored]: ...

    def delete(self, name: str) -> None: ...

    def remove(self, folder: str) -> None: ...


def pack_name(folder: str, writer: str) -> str:
    return f"{folder}/{writer}-{secrets.token_hex(8)}.pack"


def stored(name: str, modified: float, changed: float = 0) -> Stored:
    return Stored(name, name.rpartition("/")[2].partition("-")[0], modified, changed or modified)


def write_at(descriptor: int, data: bytes, start: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, memoryview(data)[written:], start + written)


def make_private_folder(path: Path) -> None:
    """Make the folder and its missing parents, durably and for this user alone."""
    if not path.is_dir():
        make_private_folder(path.parent)
        path.mkdir(mode=0o700, exist_ok=True)
        sync_path(path.parent)


class FilePacks:
    def __init__(self, root: Path, writer: str) -> None:
        self._root = root
        self._writer = writer

    def create(self, folder: str) -> "FileWriter":
        return FileWriter(self._root, pack_name(folder, self._writer))

    def read(self, name: str, start: int, length: int) -> bytes:
        with explained(self._root):
            try:
                descriptor = os.open(f"{self._root}/{name}", os.O_RDONLY)
            except FileNotFoundError:
                raise damaged(f"{name} is gone") from None
            try:
                data = os.pread(descriptor, length, start)
                # The kernel hands over at most 2 GiB at a time.
                while len(data) < length and (
                    more := os.pread(descriptor, length - len(data), start + len(data))
                ):
                    data += more
            except OSError as error:
                if error.errno != errno.EIO:
                    raise
                raise damaged(f"{name} cannot be read from the disk") from None
            finally:
                os.close(descriptor)
        if len(data) != length:
            raise damaged(f"{name} is cut short")
        return data

    def listing(self, folder: str = "") -> list[Stored]:
        found = []
        for parent, _, names in os.walk(self._root / folder):
            for path in (Path(parent, name) for name in names if name.endswith(".pack")):
                with suppress(FileNotFoundError):
                    name, status = path.relative_to(self._root).as_posix(), path.stat()
                    found.append(stored(name, status.st_mtime, status.st_ctime))
        return found

    def delete(self, name: str) -> None:
        with explained(self._root):
            (self._root / name).unlink(missing_ok=True)

    def remove(self, folder: str) -> None:
        with explained(self._root), suppress(FileNotFoundError):
            shutil.rmtree(self._root / folder)


class FileWriter:
    """Writes under the final name: no record names a pack until it is sealed."""

    def __init__(self, root: Path, name: str) -> None:
        self.name = name
        self.size = 0
        self._root = root
        self._path = root / name
        with explained(root):
            make_private_folder(self._path.parent)
            descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        self._file = os.fdopen(descriptor, "wb", buffering=0)
        try:
            self.append(MAGIC)
        except BaseException:
            self.discard()
            raise

    def append(self, data: bytes) -> int:
        start = self.size
        with explained(self._root):
            write_at(self._file.fileno(), data, start)
        self.size += len(data)
        return start

    def copy(self, source: int, start: int, length: int) -> bool:
        """Append part of an open file, and say whether it still had that much."""
        target, end = self._file.fileno(), start + length
        with suppress(OSError, AttributeError):  # on macOS, or between two file systems
            while start < end and (
                count := os.copy_file_range(source, target, end - start, start, self.size)  # type: ignore[attr-defined, unused-ignore]
            ):
                start, self.size = start + count, self.size + count
        while start < end and (data := os.pread(source, min(end - start, _COPY_BYTES), start)):
            self.append(data)
            start += len(data)
        return start == end

    def seal(self) -> None:
        if self._file.closed:
            return
        with explained(self._root), self._file:
            sync(self._file.fileno())
            sync_path(self._path.parent)

    def discard(self) -> None:
        self._file.close()
        self._path.unlink(missing_ok=True)
