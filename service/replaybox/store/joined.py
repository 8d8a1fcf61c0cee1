"""Reading uploads whose place is known, which needs no database."""

import hashlib
import io
from bisect import bisect_right
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

from replaybox.core.compression import zstd
from replaybox.store.errors import damaged
from replaybox.store.packs import Packs

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


class Location(NamedTuple):
    owner: str
    hash: str
    size: int
    pack: str
    start: int
    length: int
    compressed: bool
    damaged: bool = False


def read_blob(packs: Packs, location: Location) -> bytes:
    data = packs.read(location.pack, location.start, location.length)
    if location.compressed:
        try:
            data = zstd.ZstdDecompressor().decompress(data, max_length=location.size + 1)
        except zstd.ZstdError:
            raise damaged(f"{location.pack} cannot be decompressed") from None
    if hashlib.sha256(data).hexdigest() != location.hash:
        raise damaged(f"{location.pack} has changed")
    return data


def open_joined(read: Callable[[Location], bytes], chunks: Sequence[Location]) -> BinaryIO:
    return io.BufferedReader(_Joined(read, chunks), 1 << 18)


class _Joined(io.RawIOBase):
    def __init__(self, read: Callable[[Location], bytes], chunks: Sequence[Location]) -> None:
        self._read = read
        self._chunks = chunks
        self._starts = [0, *accumulate(chunk.size for chunk in chunks)]
        self._position = 0
        self._index = -1
        self._data = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._starts[-1])[whence] + offset)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if self._position >= self._starts[-1]:
            return 0
        index = bisect_right(self._starts, self._position) - 1
        if index != self._index:
            self._data, self._index = memoryview(self._read(self._chunks[index])), index
        target = memoryview(buffer)
        skip = self._position - self._starts[index]
        piece = self._data[skip : skip + len(target)]
        target[: len(piece)] = piece
        self._position += len(piece)
        return len(piece)
