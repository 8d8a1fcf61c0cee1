"""Every version of every file in a replay, read from its journal."""

import bisect
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

from replaybox.core.objects import text_of
from replaybox.core.patches import file_patch
from replaybox.core.tree import Content
from replaybox.replay.state.checkpoint import ReplayState
from replaybox.replay.state.journal import Row, closing_doubts, read_chunk


@dataclass(frozen=True, slots=True)
class Version:
    """A file from one event on, until its next version. Event -1 is the baseline."""

    path: str
    event: int
    mode: int = 0  # as git has it; 0 if the replay holds no such file
    digest: str = ""  # SHA-256 of the content, or of a link's target
    doubt: str = ""  # why it may be wrong, or with mode 0 why it is missing
    place: tuple[int, int] | None = None  # its chunk and row, if the journal holds its content
    source: str = ""  # if a sighting next to the event gave it
    time: float = 0.0  # of that sighting

    def same_file(self, other: "Version") -> bool:
        return (self.mode, self.digest) == (other.mode, other.digest)


class Versions:
    def __init__(self, content: Content, state: ReplayState) -> None:
        chunks = state.journal
        self._content, self._chunks = content, chunks
        self._rows = lru_cache(maxsize=4)(self._read_chunk)
        self.by_path: dict[str, list[Version]] = {}  # oldest first
        self.by_event: dict[int, list[str]] = {}  # the paths whose content or mode it changed
        for number in range(len(chunks)):
            for position, row in enumerate(self._rows(number)):
                self._add(row, (number, position))
        for path, doubt in closing_doubts(state).items():
            if (known := self.by_path.get(path)) and known[-1].mode and not known[-1].doubt:
                known[-1] = replace(known[-1], doubt=doubt)
        self.by_event = dict(sorted(self.by_event.items()))

    def at(self, path: str, event: int) -> Version:
        """The file just after this event."""
        versions = self.by_path.get(path, [])
        count = bisect.bisect_right(versions, event, key=lambda version: version.event)
        return versions[count - 1] if count else Version(path, -1)

    def tree(self, event: int) -> dict[str, Version]:
        """The files that the replay holds just after this event."""
        return {path: found for path in self.by_path if (found := self.at(path, event)).mode}

    def changes(self, first: int, last: int) -> list[tuple[Version, Version]]:
        """Each file that differs, before event `first` and after event `last`, by path."""
        paths = {p for event in range(first, last + 1) for p in self.by_event.get(event, ())}
        pairs = ((self.at(path, first - 1), self.at(path, last)) for path in sorted(paths))
        return [(old, new) for old, new in pairs if not old.same_file(new)]

    def read(self, version: Version) -> bytes:
        if version.place:
            return self._rows(version.place[0])[version.place[1]].data
        return self._content.get(version.digest) if version.mode else b""

    def read_many(self, versions: Iterable[Version]) -> dict[Version, bytes]:
        """Unpacks each chunk once, however the versions are spread over them."""
        ordered = sorted(versions, key=lambda version: version.place or (0, 0))
        return {version: self.read(version) for version in ordered}

    def patch(self, old: Version, new: Version) -> bytes:
        return file_patch(new.path, (old.mode, self.read(old)), (new.mode, self.read(new)))

    def _read_chunk(self, number: int) -> list[Row]:
        return read_chunk(self._content.get(self._chunks[number]))

    def _add(self, row: Row, place: tuple[int, int]) -> None:
        path, inline = text_of(row.path), bool(row.mode) and not row.digest
        digest = hashlib.sha256(row.data).hexdigest() if inline else row.digest
        doubt, held = text_of(row.doubt), place if inline else None
        new = Version(path, row.event, row.mode, digest, doubt, held, row.source, row.time)
        old = self.at(path, row.event)
        if not old.same_file(new):
            self.by_event.setdefault(row.event, []).append(path)
        if not old.same_file(new) or old.doubt != new.doubt:
            self.by_path.setdefault(path, []).append(new)
