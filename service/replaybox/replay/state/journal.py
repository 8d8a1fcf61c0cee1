"""What each event did to the project's files, kept so that a finished replay can be looked into.

A chunk is `[VERSION, rows]` in MessagePack, as one Zstandard frame. Versions of one file lie close
together in it, so they compress to little more than their differences.
"""

import msgspec

from replaybox.core.compression import zstd
from replaybox.core.objects import bytes_of
from replaybox.replay.files.ledger import Ledger
from replaybox.replay.state.checkpoint import ReplayState
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.options import Sighting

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
    source: str = ""  # if a sighting gave it, and not the event
    time: float = 0.0  # of that sighting


def read_chunk(data: bytes) -> list[Row]:
    return msgspec.msgpack.decode(zstd.decompress(data), type=tuple[int, list[Row]])[1]


def closing_doubts(state: ReplayState) -> dict[str, str]:
    """Why each file's last version is in doubt. Some reasons come to light after its last row."""
    ledger, prefix = Ledger(state.files, lambda _: None), f"{state.root}/"
    found = {}
    for path in ledger.records:
        older, end = state.has_unknown_past, state.position
        said = ledger.verdict(path, held=True, predates_logs=older, end=end)
        if said and said.doubts and path.startswith(prefix):
            found[path.removeprefix(prefix)] = said.reason
    return found


class FileJournal:
    def __init__(self) -> None:
        self._rows: list[Row] = []
        self._size = 0

    def record(self, context: ReplayContext, event: int, seen: Sighting | None = None) -> None:
        """Add a row for each file that the event changed, or changed the verdict on."""
        space, prefix = context.space, context.state.root + "/"
        for path in sorted(context.take_touched()):
            if not path.startswith(prefix) or "/.git/" in path + "/":
                continue
            entry, data = space.draft(path)
            mode, digest = 0, ""
            if entry and entry.kind == "link":
                mode, data = LINK, bytes_of(entry.target)
            elif entry and entry.kind == "file":
                mode, digest = 0o100755 if entry.mode & 0o100 else 0o100644, entry.digest
            record = context.ledger.records.get(path)
            doubted = record and record.doubts and space.kind(path) != "dir"
            said = context.verdict(path, event + 1) if doubted else None
            reason = bytes_of(said.reason) if said and said.doubts else b""
            row = Row(event, bytes_of(path[len(prefix) :]), mode, data, digest, reason)
            if seen:
                row.source, row.time = seen.source, seen.time
            self._rows.append(row)
            self._size += len(data) + len(path)
        if self._size > _CHUNK_BYTES:
            self.flush(context)

    def flush(self, context: ReplayContext) -> None:
        if self._rows:
            self._rows.sort(key=lambda row: row.path)
            chunk = zstd.compress(msgspec.msgpack.encode((VERSION, self._rows)), 1)
            context.state.journal.append(context.space.content.put(chunk))
            self._rows, self._size = [], 0
