"""Holds every file's record. Nothing else changes one."""

from collections.abc import Callable, Mapping

from msgspec import Struct, field

from replaybox.core.tree import Entry
from replaybox.logs.events import Base
from replaybox.replay.files import record as rules
from replaybox.replay.files.record import Aspect, Doubt, Fact, FileRecord, Origin, Verdict
from replaybox.replay.files.workspace import within


class Alternative(Struct, forbid_unknown_fields=True):
    """A step that may or may not have taken effect, with the other way each file could be."""

    event: int
    other: dict[str, Entry | None]


class FilesState(Struct, omit_defaults=True, forbid_unknown_fields=True):
    records: dict[str, FileRecord] = field(default_factory=dict)
    by_content: dict[str, tuple[Doubt, ...]] = field(default_factory=dict)  # to follow copies
    alternatives: list[Alternative] = field(default_factory=list)
    rewound: dict[str, Entry | None] = field(default_factory=dict)  # before edits later rewound
    predates_logs: bool = False  # the project held files that the logs did not make

    @property
    def known(self) -> Mapping[str, FileRecord]:
        """The records, for those who only read them."""
        return self.records

    def copy_records(self) -> "FilesState":
        return FilesState(dict(self.records), dict(self.by_content))

    def keep_under(self, old: str, new: str) -> None:
        """Keep only the records in the folder `old`, which is now `new`."""
        self.records = {new + p[len(old) :]: r for p, r in self.records.items() if within(p, old)}


def conversation(event: Base) -> str:
    return event.session + event.agent


def made_by(index: int, event: Base, reason: str, origin: Origin) -> FileRecord:
    return FileRecord(index, reason, origin, event.ended, conversation(event))


class Ledger:
    def __init__(self, state: FilesState, entry_of: Callable[[str], Entry | None]) -> None:
        self._state, self._entry_of = state, entry_of
        self.records: Mapping[str, FileRecord] = state.records
        self.touched: set[str] = set()  # paths whose doubts changed since the journal last looked
        self.told: set[str] = set()  # paths whose records changed since `KnownFiles` last looked
        # Among these are all that are exact.
        self._exact = {path for path, record in state.records.items() if record.exact}
        self._since, self._recent = 0, set(state.records)  # and all dated from this event on

    def tell(self, path: str, fact: Fact) -> None:
        records = self._state.records
        old = records.get(path)
        new = rules.update(old, fact)
        if new is None:
            records.pop(path, None)
        else:
            records[path] = new
            if new.exact:
                self._exact.add(path)
            if new.event >= self._since:
                self._recent.add(path)
        if not isinstance(fact, rules.Seen):
            self.told.add(path)
        before, after = old.doubts if old else (), new.doubts if new else ()
        if before != after:
            self.touched.add(path)
        # What a file held before a change stays in doubt, since git may bring it back.
        if after or (before and isinstance(fact, rules.Confirmed)):
            if (entry := self._entry_of(path)) and entry.size:
                self._state.by_content[entry.digest] = after
        if self._state.alternatives:
            self._close_alternatives(path, fact, after)

    def changed(self, path: str, record: FileRecord, sets: Aspect) -> None:
        self.tell(path, rules.Changed(record, sets))

    def doubt(self, path: str, doubt: Doubt) -> None:
        self.tell(path, rules.MayHaveChanged(doubt))

    def flag(self, path: str, doubt: Doubt, by: str = "") -> None:
        """Doubt the file if the replay holds it; else it is missing."""
        held = self._entry_of(path) is not None
        self.tell(path, rules.MayHaveChanged(doubt) if held else rules.NotHeld(doubt, by))

    def forget(self, path: str) -> None:
        self.tell(path, rules.Removed())

    def move(self, old: str, new: str) -> None:
        for path in self.under(old):
            moved = new + path[len(old) :]
            self._state.records[moved] = self._state.records.pop(path)
            self._exact.add(moved)
            self._recent.add(moved)
            self.told.update((path, moved))

    def unverify(self) -> None:
        """A program did not run. It is unlikely to have changed a file, and could change any."""
        for path in sorted(self._exact):
            if (record := self.records.get(path)) and record.exact:
                self.tell(path, rules.Unverified())
        self._exact.clear()

    def dated_from(self, event: int) -> set[str]:
        """The paths whose records date from this event or a later one."""
        records = self.records
        among = self._recent if event >= self._since else records
        found = {path for path in among if path in records and records[path].event >= event}
        self._since, self._recent = event, set(found)
        return found

    def doubts(self, path: str, about: Aspect = rules.BYTES) -> list[Doubt]:
        record = self.records.get(path)
        return record.doubts_about(about) if record else []

    def doubts_on_content(self, entry: Entry | None) -> tuple[Doubt, ...]:
        """What stood against the last file that held these bytes."""
        return self._state.by_content.get(entry.digest, ()) if entry else ()

    def is_missing(self, path: str) -> bool:
        record = self.records.get(path)
        return record is not None and record.missing

    def under(self, folder: str) -> list[str]:
        return [path for path in self.records if within(path, folder)]

    def verdict(self, path: str, *, held: bool, predates_logs: bool, end: int) -> Verdict | None:
        record = self.records.get(path) or FileRecord(-1, "made by git", "command")
        return rules.verdict(record, held=held, predates_logs=predates_logs, end=end)

    def _close_alternatives(self, path: str, fact: Fact, doubts: tuple[Doubt, ...]) -> None:
        """The other state of a file is of use only until the file changes or is seen."""
        changed = isinstance(fact, rules.Changed)
        undecided = {d.event for d in doubts if d.cause is rules.Cause.UNDECIDED and not changed}
        for alternative in self._state.alternatives:
            if alternative.event not in undecided:
                alternative.other.pop(path, None)
        self._state.alternatives[:] = [one for one in self._state.alternatives if one.other]
