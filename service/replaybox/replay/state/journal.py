"""What each event did to the project's files, kept so that a finished replay can be looked into.

A chunk is `[VERSION, rows]` in MessagePack, as one Zstandard frame. Versions of one file lie close
together in it, so they compress to little more than their differences.
"""

import sys

import msgspec

from replaybox.core.objects import bytes_of
from replaybox.replay.state.context import Scene

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

VERSION = 1
LINK = 0o120000
_CHUNK_BYTES = 4 << 20


class Row(msgspec.Struct, array_like=True, gc=False):
    """A file after an event, which may have left it as it was. Event -1 is the baseline."""

    event: int
    path: bytes  # relative to the project
    mode: int  # as git has it; 0 if the replay holds no such file
    data: bytes  # the content or the link's target, unless `digest` names it
    digest: str
    doubt: bytes  # why it may be wrong, or with mode 0 why it is missing


def read_chunk(data: bytes) -> list[Row]:
    return msgspec.msgpack.decode(zstd.decompress(data), type=tuple[int, list[Row]])[1]


class Journal:
    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._size = 0

    def record(self, scene: Scene, event: int) -> None:
        space, prefix = scene.space, scene.state.root + "/"
        for path in sorted(space.touched):
            if not path.startswith(prefix) or "/.git/" in path + "/":
                continue
            entry, data = space.draft(path)
            mode, digest = 0, ""
            if entry and entry.kind == "link":
                mode, data = LINK, bytes_of(entry.target)
            elif entry and entry.kind == "file":
                mode, digest = 0o100755 if entry.mode & 0o100 else 0o100644, entry.digest
            doubt = scene.ledger.doubt_of(path) if not entry or entry.kind != "dir" else None
            reason = bytes_of(doubt.reason) if doubt else b""
            self._rows.append(Row(event, bytes_of(path[len(prefix) :]), mode, data, digest, reason))
            self._size += len(data) + len(path)
        space.touched.clear()
        if self._size > _CHUNK_BYTES:
            self.flush(scene)

    def flush(self, scene: Scene) -> None:
        if self._rows:
            self._rows.sort(key=lambda row: row.path)
            chunk = zstd.compress(msgspec.msgpack.encode((VERSION, self._rows)), 1)
            scene.state.journal.append(scene.space.content.put(chunk))
            self._rows, self._size = [], 0
