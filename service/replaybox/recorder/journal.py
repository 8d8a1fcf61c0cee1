"""One append-only file holds the snapshots of a repository and of its linked worktrees.

It begins with `_MAGIC`, a pointer (its end, the size below which thinning is futile, and their
CRC-32), a random generation, and its own root with a CRC-32. Records follow. They are synced before
the pointer moves past them, so a reader needs no lock, and a kill leaves only a tail that the next
writer cuts off. To remove anything, a new generation is written and renamed over the old.
"""

import errno
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from typing import Self

from replaybox.core.compression import zstd
from replaybox.core.durable import sync
from replaybox.recorder import records
from replaybox.recorder.records import Blob, Step
from replaybox.recorder.values import DamageError, RecorderError

WHOLE = 64 << 20  # larger content is streamed, and is never a delta
CHUNK = 1 << 20
_MAGIC = b"replaybox snapshots 1\n"
_POINTER = struct.Struct(">QQI")
_FRAME = b"\x28\xb5\x2f\xfd"
_DEPTH, _CHAIN_BYTES = 1000, 128 << 20  # bound the work of reading one delta
_RECENT_BYTES = 32 << 20
_KEY, _OFFSET = 4, 5  # bytes of each in the index


class Journal:
    """Reads what was committed when it was opened."""

    _FLAGS = os.O_RDONLY

    def __init__(self, path: str) -> None:
        self.path, self.fd = path, -1
        self.fd = os.open(path, self._FLAGS)
        self._recent: dict[int, bytes] = {}
        self._recent_bytes = 0
        head = os.pread(self.fd, 8192, 0)
        if not head.startswith(_MAGIC):
            if head.startswith(_MAGIC[:-2]):
                raise RecorderError(
                    f"{path} was written by a later replaybox. Upgrade this one.",
                    reason="SNAPSHOT_TOO_NEW",
                )
            raise self.damage(0)
        try:
            cursor = records.Cursor(head, len(_MAGIC))
            pointer = cursor.take(_POINTER.size)
            self.generation, self.root = cursor.take(8), cursor.text()
            if cursor.take(4) != zlib.crc32(os.fsencode(self.root)).to_bytes(4):
                raise self.damage(0)
        except IndexError:
            raise self.damage(0) from None
        self.first = cursor.at
        self.end: int
        self.floor: int
        self.end, self.floor, _ = _POINTER.unpack(pointer)
        if pointer != _pointer(self.end, self.floor):  # each record still vouches for itself
            self.end, self.floor = os.fstat(self.fd).st_size, 0

    def close(self) -> None:
        if self.fd >= 0:
            os.close(self.fd)
            self.fd = -1

    __del__ = close

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def damage(self, offset: int) -> DamageError:
        return DamageError(
            f"{self.path} is damaged at byte {offset}. Run `replaybox store check` to see which "
            "snapshots that affects."
        )

    def scan(self, start: int = 0) -> Iterator[tuple[int, Blob | Step]]:
        at = start or self.first
        while at < self.end:
            record: Blob | Step
            try:
                cursor = records.Cursor(head := os.pread(self.fd, 96, at), 1)
                size = cursor.number()
                if at + cursor.at + size > self.end:
                    raise self.damage(at)
                if head[0] == records.CONTENT:
                    record = records.decode_blob(head, at)
                else:
                    body = os.pread(self.fd, size, at + cursor.at)
                    record = records.decode_step(head[0], body, self.root)
            except (IndexError, ValueError):
                raise self.damage(at) from None
            yield at, record
            at += cursor.at + size

    def blob(self, offset: int) -> Blob:
        try:
            blob = records.decode_blob(os.pread(self.fd, 96, offset), offset)
        except (IndexError, ValueError):
            raise self.damage(offset) from None
        if blob.end > self.end:
            raise self.damage(offset)
        return blob

    def frame(self, blob: Blob) -> Iterator[bytes]:
        for at in range(blob.start, blob.end, CHUNK):
            yield os.pread(self.fd, min(CHUNK, blob.end - at), at)

    def chunks(self, offset: int) -> Iterator[bytes]:
        """The content. If it is not what was stored, this raises before it ends."""
        blob = self.blob(offset)
        if blob.size <= WHOLE:
            yield self.read(offset)
            return
        digest = sha256()
        for chunk in self._expand(offset, blob, b"", CHUNK):
            digest.update(chunk)
            yield chunk
        if digest.digest() != blob.digest:
            raise self.damage(offset)

    def read(self, offset: int) -> bytes:
        chain, at, data = [], offset, None
        while at and (data := self._recent.get(at)) is None:
            chain.append((at, self.blob(at)))
            at = chain[-1][1].base
        data = data or b""
        if chain:
            for at, blob in reversed(chain):
                data = b"".join(self._expand(at, blob, data, WHOLE))
            if sha256(data).digest() != blob.digest:
                raise self.damage(offset)
            if self._recent_bytes > _RECENT_BYTES:
                self._recent, self._recent_bytes = {}, 0
            self._recent[offset] = data
            self._recent_bytes += len(data)
        return data

    def sound(self, offset: int) -> bool:
        try:
            for _ in self.chunks(offset):
                pass
        except DamageError:
            return False
        return True

    def _expand(self, offset: int, blob: Blob, base: bytes, most: int) -> Iterator[bytes]:
        left = blob.size
        try:
            reader = zstd.ZstdDecompressor(_prefix(base) if blob.base else None)
            reader.decompress(_FRAME)
            for piece in self.frame(blob):
                while piece or not (reader.needs_input or reader.eof):
                    chunk, piece = reader.decompress(piece, min(most, left + 1)), b""
                    if (left := left - len(chunk)) < 0:
                        raise self.damage(offset)
                    yield chunk
        except (zstd.ZstdError, EOFError, ValueError):
            raise self.damage(offset) from None
        if left:
            raise self.damage(offset)


class Writer(Journal):
    """Appends, for the holder of the journal's lock. What is not committed is dropped."""

    _FLAGS = os.O_RDWR

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._committed = self.end
        self._index = b""
        self._added: dict[bytes, int] = {}
        self._room = 4 << 20  # small snapshots go on while the disk has any
        self._cut(self.end)

    @classmethod
    def create(cls, path: str, root: str) -> Self:
        name = os.fsencode(root)
        rest = os.urandom(8) + records.number(len(name)) + name + zlib.crc32(name).to_bytes(4)
        end = len(_MAGIC) + _POINTER.size + len(rest)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
            file.write(_MAGIC + _pointer(end, 0) + rest)
        return cls(path)

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            self._cut(self._committed)
        self.close()

    def commit(self) -> None:
        sync(self.fd)
        os.pwrite(self.fd, _pointer(self.end, self.floor), len(_MAGIC))
        self._committed = self.end

    def know(self, index: bytes, blobs: Iterable[tuple[int, Blob]]) -> None:
        """Learn what is stored already: an earlier `index()`, and what came after it."""
        self._index = index
        self._added = {blob.digest: offset for offset, blob in blobs}

    def index(self) -> bytes:
        added = (key[:_KEY] + offset.to_bytes(_OFFSET) for key, offset in self._added.items())
        return self._index + b"".join(added)

    def find(self, digest: bytes) -> int:
        """Where a sound copy lies, or 0."""
        offset = self._added.get(digest, 0)
        if offset and (offset >= self._committed or self.sound(offset)):
            return offset
        at = len(self._index)
        while (at := self._index.rfind(digest[:_KEY], 0, at + _KEY - 1)) >= 0:
            if at % (_KEY + _OFFSET) == 0:
                offset = int.from_bytes(self._index[at + _KEY : at + _KEY + _OFFSET])
                with suppress(DamageError):
                    if self.blob(offset).digest == digest and self.sound(offset):
                        return offset
        return 0

    def put(self, data: bytes, like: int = 0) -> int:
        """Store content, as a delta against the content at `like` if that is worth it."""
        digest = sha256(data).digest()
        if offset := self.find(digest):
            return offset
        frame, base, depth = b"", 0, 0
        with suppress(DamageError):
            old = self.blob(like) if like else None
            if old and 8 <= old.size <= WHOLE:
                if old.depth < min(_DEPTH, _CHAIN_BYTES // max(old.size, len(data))):
                    frame, base, depth = _delta(data, self.read(like)), like, old.depth + 1
        if not base or len(frame) > len(data) // 8:
            alone = zstd.compress(data)
            if not base or len(alone) * 0.9 <= len(frame):
                frame, base, depth = alone, 0, 0
        head = records.blob_head(digest, len(data), base, depth, len(frame) - len(_FRAME))
        self._added[digest] = offset = self._append(head + frame[len(_FRAME) :])
        return offset

    def put_stream(self, chunks: Iterable[bytes]) -> int:
        digest, size, packer, skip = sha256(), 0, zstd.ZstdCompressor(1), len(_FRAME)
        offset = self._append(records.blob_head(bytes(32), 0, 0, 0, 0, width=7))
        start = self.end
        try:
            for chunk in chunks:
                digest.update(chunk)
                size += len(chunk)
                self._append(packer.compress(chunk, packer.FLUSH_BLOCK)[skip:])
                skip = 0
            self._append(packer.flush()[skip:])
        except BaseException:
            self._cut(offset)
            raise
        head = records.blob_head(digest.digest(), size, 0, 0, self.end - start, width=7)
        os.pwrite(self.fd, head, offset)
        self._added[digest.digest()] = offset
        return offset

    def copy(self, source: Journal, blob: Blob, base: int) -> int:
        """Take over a record of another journal, whose base lies at `base` in this one."""
        depth = self.blob(base).depth + 1 if base else 0
        head = records.blob_head(blob.digest, blob.size, base, depth, blob.end - blob.start)
        self._added[blob.digest] = offset = self._append(head)
        for piece in source.frame(blob):
            self._append(piece)
        return offset

    def add(self, step: Step) -> None:
        self._append(records.encode_step(step, self.root))

    def _append(self, data: bytes) -> int:
        self._room -= len(data)
        if self._room < 0:  # the last of a disk is left to its owner
            disk = os.fstatvfs(self.fd)
            spare = min(256 << 20, disk.f_blocks * disk.f_frsize // 50)
            self._room = min(disk.f_bavail * disk.f_frsize - spare - len(data), 16 << 20)
            if self._room < 0 and disk.f_blocks:
                raise OSError(errno.ENOSPC, "The disk is nearly full")
        offset, view = self.end, memoryview(data)
        while view:
            written = os.pwrite(self.fd, view, self.end)
            self.end += written
            view = view[written:]
        return offset

    def _cut(self, end: int) -> None:
        if os.fstat(self.fd).st_size > end:
            os.ftruncate(self.fd, end)
        self.end = end


def _pointer(end: int, floor: int) -> bytes:
    return _POINTER.pack(end, floor, zlib.crc32(b"%d %d" % (end, floor)))


def _prefix(base: bytes) -> tuple[zstd.ZstdDict, int]:
    return zstd.ZstdDict(base, is_raw=True).as_prefix


def _delta(data: bytes, base: bytes) -> bytes:
    option = zstd.CompressionParameter
    options: dict[int, int] = {
        option.window_log: max(10, (len(data) + len(base) - 1).bit_length()),
        option.enable_long_distance_matching: 1,
        option.content_size_flag: 0,
    }
    return zstd.compress(data, options=options, zstd_dict=_prefix(base))
