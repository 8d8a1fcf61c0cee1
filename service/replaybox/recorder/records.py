"""The bytes of a journal's records, format 1.

A number is an unsigned LEB128, and a text is its length and its bytes. A record is a tag, the
length of its body, and the body:

    B  content   SHA-256, size, offset of its base or 0, depth, a Zstandard frame less its magic.
                 The base's content is the frame's prefix.
    S  snapshot  CRC-32 of the rest, reason, time (ns), duration (ms), root (empty for the
                 journal's own), call id, and the rows that differ from that root's last snapshot
    Z  snapshot  the same, deflated after the CRC

A row is a path, a kind (plus 8 if ignored), and then what `_FIELDS` gives for that kind.
"""

import os
import zlib
from typing import NamedTuple

from replaybox.recorder.values import Reason

GONE, FILE, DIR, LINK, OUT = range(5)
KIND, IGNORED = 7, 8
CONTENT, SNAPSHOT, DEFLATED = b"BSZ"

# Kind, mode, mtime, the offset of a file's content, and a link's target or why it was left out.
Row = tuple[int, int, int, int, str]
REMOVED: Row = (GONE, 0, 0, 0, "")

_FIELDS = {GONE: (), FILE: (1, 2, 3), DIR: (1,), LINK: (1, 2, 4), OUT: (4,)}
_REASONS: tuple[Reason, ...] = ("start", "work", "before")


class Step(NamedTuple):
    root: str
    time_ns: int
    took_ms: int
    reason: Reason
    call_id: str
    rows: dict[str, Row]


class Blob(NamedTuple):
    digest: bytes
    size: int
    base: int
    depth: int
    start: int  # of its frame
    end: int


def number(value: int, width: int = 0) -> bytes:
    """`width` pads it, so that it can be written before it is known."""
    out = bytearray()
    while value > 127 or len(out) + 1 < width:
        out.append(value & 127 | 128)
        value >>= 7
    out.append(value)
    return bytes(out)


def _field(value: int | str) -> bytes:
    if isinstance(value, int):
        return number(value)
    data = os.fsencode(value)
    return number(len(data)) + data


class Cursor:
    """Raises IndexError past the end."""

    def __init__(self, data: bytes, at: int = 0) -> None:
        self.data, self.at = data, at

    def number(self) -> int:
        value = shift = 0
        while True:
            byte = self.data[self.at]
            self.at += 1
            value |= (byte & 127) << shift
            if byte < 128:
                return value
            shift += 7

    def take(self, size: int) -> bytes:
        self.at += size
        if self.at > len(self.data):
            raise IndexError(self.at)
        return self.data[self.at - size : self.at]

    def text(self) -> str:
        return os.fsdecode(self.take(self.number()))


def encode_step(step: Step, own_root: str) -> bytes:
    root = "" if step.root == own_root else step.root
    values: list[int | str] = [_REASONS.index(step.reason), step.time_ns, step.took_ms]
    values += root, step.call_id
    for path, row in sorted(step.rows.items()):
        values += path, row[0]
        fields: tuple[int | str, ...] = (*row[:2], row[2] % 2**64, *row[3:])  # before 1970
        values += (fields[place] for place in _FIELDS[row[0] & KIND])
    tag, body = SNAPSHOT, b"".join(map(_field, values))
    if len(packed := zlib.compress(body, wbits=-15)) < len(body):
        tag, body = DEFLATED, packed
    return bytes([tag]) + number(len(body) + 4) + zlib.crc32(body).to_bytes(4) + body


def decode_step(tag: int, body: bytes, own_root: str) -> Step:
    if tag not in (SNAPSHOT, DEFLATED) or zlib.crc32(body[4:]).to_bytes(4) != body[:4]:
        raise ValueError("wrong checksum")
    cursor = Cursor(zlib.decompress(body[4:], -15) if tag == DEFLATED else body[4:])
    reason, time_ns, took_ms = _REASONS[cursor.number()], cursor.number(), cursor.number()
    step = Step(cursor.text() or own_root, time_ns, took_ms, reason, cursor.text(), {})
    while cursor.at < len(cursor.data):
        path, code = cursor.text(), cursor.number()
        has = _FIELDS[code & KIND]
        mode, mtime, offset = [cursor.number() if place in has else 0 for place in (1, 2, 3)]
        mtime -= 2**64 if mtime >= 2**63 else 0
        step.rows[path] = code, mode, mtime, offset, cursor.text() if 4 in has else ""
    return step


def blob_head(digest: bytes, size: int, base: int, depth: int, frame: int, width: int = 0) -> bytes:
    fields = digest + number(size, width) + number(base) + number(depth)
    return bytes([CONTENT]) + number(len(fields) + frame, width) + fields


def decode_blob(head: bytes, offset: int) -> Blob:
    cursor = Cursor(head, 1)
    end = cursor.number() + cursor.at
    digest, size, base, depth = cursor.take(32), cursor.number(), cursor.number(), cursor.number()
    if head[0] != CONTENT or base >= offset or cursor.at > end:
        raise ValueError("not content")
    return Blob(digest, size, base, depth, offset + cursor.at, offset + end)


def apply(rows: dict[str, Row], changes: dict[str, Row]) -> None:
    for path, row in changes.items():
        if row[0] == GONE:
            rows.pop(path, None)
        else:
            rows[path] = row


def difference(old: dict[str, Row], new: dict[str, Row]) -> dict[str, Row]:
    changed = {path: row for path, row in new.items() if old.get(path) != row}
    return changed | dict.fromkeys(old.keys() - new.keys(), REMOVED)
