"""The bytes between host and agent, without I/O. All that the agent sends is untrusted."""

import json
import struct
from collections.abc import Iterator, Sequence
from typing import Annotated, TypeVar

import msgspec

from replaybox.core.errors import SandboxError
from replaybox.core.execution import Limit
from replaybox.core.patterns import regex
from replaybox.core.tree import Entry

MESSAGE, ROWS, DATA = b"M", b"R", b"D"
CHUNK = 1 << 20
PAGE = 256  # rows in one frame
MAX_FRAME = 16 << 20  # holds a page of the longest paths and link targets, fully escaped

_HEADER = struct.Struct(">cI")
_DOCKER_HEADER = struct.Struct(">BxxxI")
_STDOUT = 1
_DIGEST = regex("[0-9a-f]{64}")
_T = TypeVar("_T")


class Reply(msgspec.Struct, frozen=True):
    exit_code: Annotated[int, msgspec.Meta(ge=0, le=255)] = 0
    limit: Limit | None = None
    left_running: bool = False
    errno: int = 0
    error: Annotated[str, msgspec.Meta(max_length=32768)] = ""


def violation(what: str) -> SandboxError:
    return SandboxError(f"The sandbox sent {what}, so it was stopped. Resume to use a fresh one.")


def frame(kind: bytes, payload: bytes) -> bytes:
    return _HEADER.pack(kind, len(payload)) + payload


def request(message: dict[str, object], rows: Sequence[object] = ()) -> Iterator[bytes]:
    # The standard library's JSON carries lone surrogates, which stand for bytes in paths.
    for start in range(0, len(rows), PAGE):
        yield frame(ROWS, json.dumps(rows[start : start + PAGE]).encode())
    yield frame(MESSAGE, json.dumps(message).encode())


def blob(data: bytes) -> Iterator[bytes]:
    for start in range(0, len(data), CHUNK):
        yield frame(DATA, data[start : start + CHUNK])
    yield frame(DATA, b"")


class Decoder:
    """Docker's multiplexed attach stream in, the agent's frames out."""

    def __init__(self) -> None:
        self.stderr = b""  # the end of it, to explain a crash
        self._outer = bytearray()
        self._inner = bytearray()

    def feed(self, data: bytes) -> list[tuple[bytes, bytes]]:
        self._outer += data
        for stream, payload in _split(self._outer, _DOCKER_HEADER):
            if stream == _STDOUT:
                self._inner += payload
            else:
                self.stderr = (self.stderr + payload)[-2000:]
        frames = []
        for kind, payload in _split(self._inner, _HEADER):
            if not isinstance(kind, bytes) or kind not in (MESSAGE, ROWS, DATA):
                raise violation("a frame of an unknown kind")
            frames.append((kind, payload))
        return frames


def _split(buffer: bytearray, header: struct.Struct) -> Iterator[tuple[object, bytes]]:
    while len(buffer) >= header.size:
        tag, length = header.unpack_from(buffer)
        if length > MAX_FRAME:
            raise violation("an oversized frame")
        end = header.size + length
        if len(buffer) < end:
            return
        yield tag, bytes(buffer[header.size : end])
        del buffer[:end]


def _parse(payload: bytes, shape: type[_T]) -> _T:
    try:
        return msgspec.convert(json.loads(payload), shape)
    except (ValueError, RecursionError, msgspec.ValidationError):
        raise violation("a malformed message") from None


def parse_reply(payload: bytes) -> Reply:
    return _parse(payload, Reply)


def parse_rows(payload: bytes, mounts: Sequence[str]) -> list[tuple[str, Entry | None]]:
    rows = _parse(payload, list[tuple[str, Entry | None]])
    prefixes = tuple(f"{mount}/" for mount in mounts)
    for path, entry in rows:
        if not (path.startswith(prefixes) and is_normal(path) and len(path) < 4096):
            raise violation("a path outside its mounts")
        if entry is not None and not _is_sound(entry):
            raise violation("an impossible file entry")
    return rows


def is_normal(path: str) -> bool:
    """Whether this is an absolute path below `/` with only one spelling."""
    first, *names = path.split("/")
    return not first and bool(names) and _is_name(path) and {"", ".", ".."}.isdisjoint(names)


def _is_name(text: str) -> bool:
    try:
        return b"\0" not in text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return False


def _is_sound(entry: Entry) -> bool:
    if not (0 <= entry.mode <= 0o7777 and abs(entry.mtime_ns) < 1 << 63):
        return False
    if entry.kind == "file":
        return entry.size >= 0 and not entry.target and bool(_DIGEST.fullmatch(entry.digest))
    if entry.size or entry.digest:
        return False
    if entry.kind == "link":
        return 0 < len(entry.target) < 4096 and _is_name(entry.target)
    return not entry.target
