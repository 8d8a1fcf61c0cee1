"""What was parsed from uploads, kept so that the next job need not parse them again.

Nothing depends on these files, so none is synced, and a failure to read or write one is no error.
"""

import hashlib
import os
import secrets
import shutil
import struct
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec

_FOLDER = "parsed"
_MAGIC = b"replaybox parsed 1\n"
_FRAME = struct.Struct("<QI")  # a piece's length, and the CRC-32 of the key and all pieces so far
_MOST_BYTES = 1 << 30  # for each caller
_LEFT_FREE = 1 << 30  # of the disk, for what cannot be made again


class _Label(msgspec.Struct, array_like=True):
    owner: str
    chunks: list[tuple[str, int]]


class Shelf:
    """One caller's files."""

    def __init__(self, home: Path, owner: str) -> None:
        self._home, self._folder, self._owner = home, home / _FOLDER, owner
        self._prefix = hashlib.sha256(owner.encode()).hexdigest()[:16]

    @contextmanager
    def open(self, key: str) -> Iterator[tuple[Sequence[tuple[str, int]], Iterator[bytes]]]:
        """The uploads that the pieces were made from, and the pieces as far as they are sound."""
        path = self._folder / f"{self._prefix}-{key}"
        with ExitStack() as stack:
            pieces: Iterator[bytes] = iter(())
            with suppress(OSError):
                pieces = _read(stack.enter_context(path.open("rb", buffering=0)), path.name)
                os.utime(path)
            label = _label(pieces)
            yield (label.chunks, pieces) if label and label.owner == self._owner else ([], iter(()))

    def has_room(self) -> bool:
        return shutil.disk_usage(self._home).free > _LEFT_FREE

    def write(self, key: str, chunks: Sequence[tuple[str, int]], pieces: Iterable[bytes]) -> None:
        name = f"{self._prefix}-{key}"
        draft = self._folder / f"{name}.{secrets.token_hex(4)}"
        with suppress(OSError), ExitStack() as stack:
            if not self.has_room():
                return
            self._folder.mkdir(mode=0o700, exist_ok=True)
            stack.callback(draft.unlink, missing_ok=True)
            with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(_MAGIC)
                check = zlib.crc32(name.encode())
                for piece in chain([msgspec.msgpack.encode((self._owner, chunks))], pieces):
                    check = zlib.crc32(piece, check)
                    file.writelines([_FRAME.pack(len(piece), check), piece])
            draft.replace(self._folder / name)

    def trim(self) -> None:
        """Remove the files that were used longest ago, until the rest are within the limit."""
        files = []
        for path in self._folder.glob(f"{self._prefix}-*"):
            with suppress(OSError):
                status = path.stat()
                files.append((status.st_mtime, status.st_size, path))
        room = _MOST_BYTES
        for _, size, path in sorted(files, reverse=True):
            if (room := room - size) < 0:
                with suppress(OSError):
                    path.unlink()


def sweep(home: Path, find: Callable[[str, Iterable[str]], Collection[str]]) -> None:
    """Remove each file unless `find` shows that its owner holds all that it was made from."""
    made_from: dict[str, dict[Path, set[str]]] = {}
    doomed = []
    for path in (home / _FOLDER).glob("*"):
        with suppress(OSError), path.open("rb", buffering=0) as file:
            if label := _label(_read(file, path.stem)):
                made_from.setdefault(label.owner, {})[path] = {one for one, _ in label.chunks}
            else:
                doomed.append(path)
    for owner, files in made_from.items():
        held = set(find(owner, chain.from_iterable(files.values())))
        doomed += (path for path, hashes in files.items() if not hashes <= held)
    for path in doomed:
        with suppress(OSError):
            path.unlink()


def _read(file: BinaryIO, name: str) -> Iterator[bytes]:
    with suppress(OSError, struct.error):
        most, check = os.fstat(file.fileno()).st_size, zlib.crc32(name.encode())
        if file.read(len(_MAGIC)) != _MAGIC:
            return
        while True:
            length, expected = _FRAME.unpack(file.read(_FRAME.size))
            piece = file.read(min(length, most))
            if (check := zlib.crc32(piece, check)) != expected:
                return
            yield piece


def _label(pieces: Iterator[bytes]) -> _Label | None:
    piece = next(pieces, None)
    return msgspec.msgpack.decode(piece, type=_Label) if piece else None
