"""Of the many redacted copies that Entire makes of each log, those that add something."""

import hashlib
import io
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path, PurePosixPath

from msgspec import Struct

from replaybox.core.compression import zstd
from replaybox.core.entire import LOGS
from replaybox.core.patterns import regex
from replaybox.logs.choose import Opener, mentions
from replaybox.logs.editions import Archived
from replaybox.logs.folders import all_logs, opener
from replaybox.logs.records import Record, read_records

_UUID = regex(rb'"uuid": ?"([\w-]+)"')
_SESSION = regex(rb'"sessionId": ?"([\w-]{1,100})"')
_PIECE = 1 << 20


class _Copy(Struct, frozen=True):
    read: Callable[[], bytes]
    session: str
    name: str  # as under a project's folder
    size: int
    ends: tuple[bytes, ...]  # the ids of its first and last records


class Copies:
    def __init__(
        self, claude_dir: Path, logs_dirs: Sequence[Path], archive: Sequence[Archived]
    ) -> None:
        self._offered: list[_Copy] = []
        self._held: dict[str, list[Opener]] = defaultdict(list)  # by file name
        for log in all_logs(claude_dir, logs_dirs, archive).values():
            self._held[log.name].append(opener(log))

    def offer(self, name: str, read: Callable[[], bytes]) -> bool:
        """False if the file is no log of Claude Code's."""
        data = read()
        records = (one for _, one in read_records(io.BytesIO(data)) if isinstance(one, Record))
        if not (sessions := _SESSION.findall(data)) or not any(one.cwd for one in records):
            return False
        session = sessions[-1].decode()  # a resumed session's log starts with the earlier one's
        name = f"{session}/subagents/{name}" if name.startswith("agent-") else f"{session}.jsonl"
        ids = _UUID.findall(data)
        self._offered.append(_Copy(read, session, name, len(data), (*ids[:1], *ids[-1:])))
        return True

    def needed(self) -> list[Archived]:
        """Those that neither a log at hand nor a longer copy holds from end to end."""
        found = []
        for copy in sorted(self._offered, key=lambda copy: -copy.size):
            others = self._held[PurePosixPath(copy.name).name]
            if not any(all(_has(other, end) for end in copy.ends) for other in others):
                found.append(log := _kept(copy, copy.read()))
                others.append(opener(log))
        return found


def _has(log: Opener, record: bytes) -> bool:
    return mentions(log, [b'"uuid":%s"%s"' % (gap, record.lower()) for gap in (b"", b" ")])


def _kept(copy: _Copy, data: bytes) -> Archived:
    """Compressed in memory, so that no repository or scratch folder need stay open."""
    pieces = (data[start : start + _PIECE] for start in range(0, len(data), _PIECE))
    packed = [(hashlib.sha256(p).hexdigest(), len(p), zstd.compress(p, level=1)) for p in pieces]
    by_digest = {digest: piece for digest, _, piece in packed}
    return Archived(
        path=PurePosixPath(LOGS, copy.name),
        session=copy.session,
        chunks=tuple((digest, size) for digest, size, _ in packed),
        sent=(len(data), 0),
        archived_ns=0,
        fetch=lambda chunk: zstd.decompress(by_digest[chunk[0]]),
    )
