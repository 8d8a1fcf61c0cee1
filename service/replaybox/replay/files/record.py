"""What is known of one file, and the verdict that follows. Pure: no tree, no log, no container.

A `FileRecord` holds every doubt that is still open. Only `update` makes one record from another,
and only `verdict` says what a record means. They keep four rules:

1. A step that was not reproduced adds a doubt.
2. Evidence clears only the aspects that it shows: `ls -l` the mode, a Read the text, a backup
   the bytes. So does a change: it clears only the aspects that it sets anew.
3. A doubt about content passes to copies, and to what a command makes from the file.
4. A guess may add a doubt. It never clears or hides one. A copy that may be redacted leaves the
   file in doubt, unless its marker is unmistakable, as in `/home/USER/`.

    fact             doubts                       `exact`
    Changed          those it `sets` are cleared  lost
    MayHaveChanged   one is added                 lost
    Contradicted     one is added                 lost
    NotHeld          one is added                 lost, and the file is missing
    Confirmed        those it shows are cleared   gained, if it fixes the bytes
    Unverified       stay                         lost
    Staged, Seen, Glimpsed   stay                 stays
    Removed          the record ends

`evidence/checker.py` turns what the logs show into these facts.
"""

import enum
from collections.abc import Iterable
from typing import Literal, TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from replaybox.replay.files.lines import KnownLines, unplace

# tool: Write or Edit. command: spelt out by a shell command. program: a program's output.
# seen: older than the logs or made outside them. baseline: from what survived.
Origin: TypeAlias = Literal["tool", "command", "program", "seen", "baseline"]
VerdictWord: TypeAlias = Literal["verified", "replayed", "doubtful", "missing"]


class Aspect(enum.Flag):
    TEXT = 1
    EDGES = 2  # blank lines at the start and white space at the end, which `cat` does not show
    ENCODING = 4  # line endings and BOM, which a Read does not show
    MODE = 8


NOTHING = Aspect(0)
WHOLE_TEXT = Aspect.TEXT | Aspect.EDGES
BYTES = WHOLE_TEXT | Aspect.ENCODING
EVERYTHING = BYTES | Aspect.MODE


class Cause(enum.StrEnum):
    """Why a file may be wrong, from the surest sign of that to the weakest."""

    CONTRADICTED = "contradicted"  # the logs show it otherwise, and not enough to heal it
    CONFLICT = "conflict"  # what an accident took and later work changed the same lines
    NOT_HELD = "not_held"  # it existed, and the logs do not hold all of it
    DAMAGED_LOG = "damaged_log"
    UNDECIDED = "undecided"  # a step may or may not have taken effect
    REDACTED = "redacted"
    UNSTABLE = "unstable"  # it depends on the clock, chance or the user's machine
    DERIVED = "derived"  # made from a file that is in doubt
    STAND_IN = "stand_in"  # a program that the sandbox lacks may have changed it
    SKIPPED = "skipped"  # a step that was not run may have changed it
    REGENERATED = "regenerated"  # a fetched program ran in place of the user's own
    OUTDATED = "outdated"  # it was sighted once, and may have changed or gone since
    UNSHOWN = "unshown"  # the logs never show this aspect of it
    APPENDED = "appended"  # holds only if the project predates the logs
    FORESEEN = "foreseen"  # holds only if the replay ends before the doubt's event


_RANK = {cause: number for number, cause in enumerate(Cause)}
_CONDITIONAL = (Cause.APPENDED, Cause.FORESEEN)


class Doubt(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    event: int
    cause: Cause
    message: str  # only for people
    about: Aspect = Aspect.TEXT
    program: str = ""  # the missing program behind it
    staged: bool = False  # a later `git add` took the file in
    pieced: bool = False  # pieced together or regenerated, so a size that fits answers it
    again: bool = False  # it also stands for an earlier doubt of its kind


class FileRecord(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    event: int  # of the last change, or of the evidence that made it exact
    reason: str  # only for people
    origin: Origin
    ended: float = 0.0  # when the last change was complete
    by: str = ""  # the conversation that made it
    by_command: bool = False
    known_to: tuple[str, ...] = ()  # conversations that have seen it since
    watch: int = 0  # see `logs.events.Base.watch`
    exact: bool = False
    missing: bool = False
    doubts: tuple[Doubt, ...] = ()
    lines: KnownLines | None = None  # what the logs show of it, while it is in doubt

    def doubts_about(self, aspects: Aspect) -> list[Doubt]:
        """Those that hold whatever the rest of the logs bring."""
        bits = aspects._value_  # `&` of flags takes ten times as long
        return [d for d in self.doubts if d.about._value_ & bits and d.cause not in _CONDITIONAL]


class Changed(Struct, frozen=True):
    """The replay changed the file. `record` describes the change, and has no doubts of its own."""

    record: FileRecord
    sets: Aspect  # these no longer depend on what the file was


class MayHaveChanged(Struct, frozen=True):
    doubt: Doubt


class Contradicted(Struct, frozen=True):
    doubt: Doubt


class NotHeld(Struct, frozen=True):
    doubt: Doubt
    by: str = ""  # who made it, where it is not older than the logs


class Confirmed(Struct, frozen=True):
    shows: Aspect
    keeps: tuple[Doubt, ...] = ()  # doubts that this evidence is too early or too weak to answer
    exact: str = ""  # names the evidence, if it fixes the bytes
    event: int = -1


class Unverified(Struct, frozen=True):
    """Something changed unseen, and nothing points to this file more than to any other."""


class Staged(Struct, frozen=True):
    """`git add` took the file in, so a clean status no longer speaks against its doubts."""


class Seen(Struct, frozen=True):
    by: str
    watched: bool  # the client will still give notice of a change


class Glimpsed(Struct, frozen=True):
    lines: KnownLines


class Removed(Struct, frozen=True):
    pass


Fact: TypeAlias = (Changed | MayHaveChanged | Contradicted | NotHeld | Confirmed | Removed) | (
    Unverified | Staged | Seen | Glimpsed
)


class Verdict(Struct, frozen=True):
    word: VerdictWord
    reason: str
    event: int
    doubts: tuple[Doubt, ...] = ()  # the surest first


def update(record: FileRecord | None, fact: Fact) -> FileRecord | None:
    """The record after the fact. None stands for a file of which nothing is known."""
    match fact:  # the commonest first
        case Seen(by, watched) if record:
            known_to = record.known_to if by in record.known_to else (*record.known_to, by)
            return replace(record, known_to=known_to, watch=record.watch if watched else 0)
        case Changed(new, sets):
            left = _clear(record.doubts, sets) if record and record.doubts else ()
            return replace(new, doubts=left) if left else new
        case MayHaveChanged(doubt) | Contradicted(doubt):
            record = record or FileRecord(doubt.event, "", "seen")
            lines = record.lines
            if lines and isinstance(fact, MayHaveChanged) and doubt.about & Aspect.TEXT:
                lines = unplace(lines) if record.missing else None
            return replace(record, exact=False, doubts=_add(record.doubts, doubt), lines=lines)
        case NotHeld(doubt, by):
            if record and record.missing:
                return replace(record, by=by or record.by)
            doubts = _add(record.doubts if record else (), doubt)
            return FileRecord(
                doubt.event, doubt.message, "seen", by=by, missing=True, doubts=doubts
            )
        case _ if record is None:
            return None
        case Confirmed(shows, keeps, exact, event):
            left = _clear(record.doubts, shows, keeps)
            if exact and not any(doubt.about & BYTES for doubt in left):
                return replace(
                    record, doubts=left, lines=None, exact=True, reason=exact, event=event
                )
            return record if left == record.doubts else replace(record, doubts=left, lines=None)
        case Unverified():
            return replace(record, exact=False)
        case Staged():
            doubts = ()
            for doubt in record.doubts:
                doubts = _add(doubts, replace(doubt, staged=True))
            return replace(record, doubts=doubts)
        case Glimpsed(lines):
            return replace(record, lines=lines)
        case Removed() | Seen():
            return None


def verdict(record: FileRecord, *, held: bool, predates_logs: bool, end: int) -> Verdict | None:
    """What to say of the file as it is before event `end`; None if it is simply not there.

    `predates_logs` says that the project held files which neither logs nor baseline give.
    """
    doubts = [
        doubt
        for doubt in record.doubts
        if (predates_logs or doubt.cause is not Cause.APPENDED)
        and (doubt.event >= end or doubt.cause is not Cause.FORESEEN)
    ]
    if not doubts:
        word: VerdictWord = "verified" if record.exact else "replayed"
        return Verdict(word, record.reason, record.event) if held else None
    doubts.sort(key=lambda doubt: (_RANK[doubt.cause], -doubt.event))
    if record.missing and not held:
        return Verdict("missing", record.reason, record.event, tuple(doubts))
    first = doubts[0]
    return Verdict("doubtful" if held else "missing", first.message, first.event, tuple(doubts))


def derive(doubts: Iterable[Doubt], event: int, message: str) -> list[Doubt]:
    """Rule 3: the doubts on what a command made from a file that has these."""
    return [
        Doubt(event, Cause.DERIVED, message, Aspect.TEXT | doubt.about & BYTES, doubt.program)
        for doubt in doubts
        if doubt.about & BYTES
    ]


def _add(doubts: tuple[Doubt, ...], new: Doubt) -> tuple[Doubt, ...]:
    """Of doubts that the same evidence answers, only the latest is kept, so records stay small."""

    def kind(doubt: Doubt) -> object:
        step = doubt.event if doubt.cause is Cause.UNDECIDED else None
        return doubt.cause, doubt.about, doubt.program, doubt.staged, doubt.pieced, step

    key = kind(new)
    alike = [new, *(old for old in doubts if kind(old) == key)]
    latest = max(alike, key=lambda d: d.event)
    if any(doubt.again or doubt.event < latest.event for doubt in alike):
        latest = replace(latest, again=True)
    return (*(old for old in doubts if kind(old) != key), latest)


def _clear(
    doubts: tuple[Doubt, ...], aspects: Aspect, keeps: tuple[Doubt, ...] = ()
) -> tuple[Doubt, ...]:
    left = (d if d in keeps else replace(d, about=d.about & ~aspects) for d in doubts)
    return tuple(doubt for doubt in left if doubt.about)
