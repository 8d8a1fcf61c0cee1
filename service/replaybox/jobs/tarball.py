"""A tree as a stream of tar bytes that depends on nothing but the tree."""

import tarfile
import zlib
from collections.abc import Iterable, Iterator, Mapping

from replaybox.core.errors import BadInputError
from replaybox.core.tree import Content, Entry

FORM = 2  # raise it when a tree gives other bytes, so that no download resumes across the change
PIECE_BYTES = 1 << 19
_TYPES = {"file": tarfile.REGTYPE, "dir": tarfile.DIRTYPE, "link": tarfile.SYMTYPE}


def tarball(
    tree: Mapping[str, Entry], content: Content, *, gzip: bool = False, offset: int = 0
) -> Iterator[bytes]:
    parts = _members(tree, content)
    return pieces(_gzipped(parts) if gzip else parts, offset)


def pieces(parts: Iterable[bytes], offset: int = 0) -> Iterator[bytes]:
    """The same bytes from `offset` on, cut to fit messages."""
    waiting = bytearray()
    skip = offset
    for part in parts:
        for start in range(min(skip, len(part)), len(part), PIECE_BYTES):
            waiting += memoryview(part)[start : start + PIECE_BYTES]
            if len(waiting) >= PIECE_BYTES:
                yield bytes(waiting)
                waiting.clear()
        skip = max(0, skip - len(part))
    if skip:
        raise BadInputError(
            f"Offset {offset} is past the end, which is at {offset - skip}.", reason="BAD_OFFSET"
        )
    if waiting:
        yield bytes(waiting)


def _members(tree: Mapping[str, Entry], content: Content) -> Iterator[bytes]:
    # By parts, so that a folder's members are together: tar sets its mode on leaving it.
    for path in sorted(tree, key=lambda path: path.split("/")):
        entry = tree[path]
        data = content.get(entry.digest) if entry.kind == "file" else b""
        member = tarfile.TarInfo(path)
        member.type = _TYPES[entry.kind]
        member.mode = entry.mode & 0o1777  # setuid and setgid would lend out the unpacker's rights
        member.mtime = entry.mtime_ns // 10**9
        member.size = len(data)
        member.linkname = entry.target
        yield member.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
        yield data
        yield bytes(-len(data) % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _gzipped(parts: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(level=3, wbits=31)  # a gzip header with no name and no time
    for piece in pieces(parts):
        yield compressor.compress(piece)
    yield compressor.flush()
