"""Brings the tree in line with evidence that contradicts it, or flags what it cannot."""

import posixpath
from collections.abc import Sequence
from itertools import islice

from msgspec.structs import replace

from replaybox.logs.edits import decode, reencode
from replaybox.logs.events import Event
from replaybox.replay.files import lines
from replaybox.replay.files.ledger import conversation, made_by
from replaybox.replay.files.record import (
    NOTHING,
    WHOLE_TEXT,
    Aspect,
    Cause,
    Confirmed,
    Contradicted,
    Doubt,
    Glimpsed,
    NotHeld,
)
from replaybox.replay.files.workspace import same
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.points import NO_SIGN, Sign

_SAMPLE = 15  # files, as old clients take to choose a new file's line ending


def crlf_share(context: ReplayContext) -> float:
    """How much of a sample of the project's files has CRLF line endings."""
    held = (p for p, one in context.ledger.records.items() if context.inside(p) and not one.missing)
    visible = (path for path in held if not posixpath.basename(path).startswith("."))
    sample = [b"\r\n" in (context.space.read(p) or b"")[:4096] for p in islice(visible, _SAMPLE)]
    return sum(sample) / max(len(sample), 1)


class Healer:
    """Acts for one event."""

    def __init__(
        self,
        context: ReplayContext,
        points: RestorePoints,
        index: int,
        event: Event,
        *,
        expected: bool = False,
    ) -> None:
        """A difference is `expected` where the evidence dates a change, so that it is no halt."""
        self._expected, self._dated = expected, Sign.DATED if expected else NO_SIGN
        self._context, self._points, self._index, self._event = context, points, index, event
        self._space, self._ledger = context.space, context.ledger

    def doubt(self, cause: Cause, message: str, about: Aspect = Aspect.TEXT) -> Doubt:
        return Doubt(self._index, cause, message, about)

    def is_overtaken(self, path: str) -> bool:
        """Whether another conversation changed the file meanwhile, so the order is unknown."""
        record, event = self._ledger.records.get(path), self._event
        return bool(record and record.ended > event.time and record.by != conversation(event))

    def add_missing(self, path: str, fact: NotHeld) -> None:
        if not self._ledger.is_missing(path):
            self._context.state.files.predates_logs |= self._context.inside(path)
        self._ledger.tell(path, fact)

    def refute(self, path: str, reason: str, *, pieced: bool = False) -> Doubt:
        """The file is known to be wrong, and there is too little to heal it from."""
        if not self._ledger.doubts(path):
            self._halt(path, reason, "flagged the file")
        doubt = replace(self.doubt(Cause.CONTRADICTED, reason), pieced=pieced)
        self._ledger.tell(path, Contradicted(doubt))
        return doubt

    def move(self, old: str, new: str, source: str) -> None:
        self._halt(old, f"{source} shows that it was renamed", "renamed it too")
        self._space.move(old, new)
        self._ledger.move(old, new)
        self._ledger.touched.update((old, new))

    def revert(self, path: str, data: bytes, source: str, *, chosen: bool) -> None:
        """Put back the committed content. What that undoes stays in a restore point.

        It was `chosen` if other changes stayed, as they do not after a reset.
        """
        self._halt(path, f"{source} shows its changes undone", "took the committed content")
        before = self._space.snapshot()
        self._space.write(path, data)
        signs = Sign.RESET | Sign.BY_HAND if chosen else Sign.RESET
        self._points.measure_unseen(self._index, before, f"{source} shows work undone", signs)
        reason = f"as committed, since {source} leaves it out"
        self._ledger.changed(path, made_by(self._index, self._event, reason, "seen"), WHOLE_TEXT)

    def remove(self, places: Sequence[str], source: str) -> None:
        """These files or folders did not exist."""
        context, space, ledger = self._context, self._space, self._ledger
        for place in places:
            context.alternatives.weigh(place, lambda data: data is None)
        survivors = {
            path for place in places for path in space.files(place) if self._is_newer(path)
        }
        for path in survivors:
            reason = f"the baseline has it, though {source} shows that it was gone"
            ledger.doubt(path, self.doubt(Cause.UNDECIDED, reason))
        places = [p for p in places if survivors.isdisjoint(space.files(p))]
        if held := [p for p in places if space.kind(p) is not None and not self.is_overtaken(p)]:
            if sure := [p for p in held if not (ledger.doubts(p) or context.is_disposable(p))]:
                self._halt(sure[0], f"{source} shows that it was gone", "removed it")
            before = space.snapshot()
            for place in held:
                space.place(place, None)
            reason = f"{source} shows files gone"
            self._points.measure_unseen(self._index, before, reason, self._dated)
        for place in places:
            for path in ledger.under(place) if place in held else [place]:
                if space.kind(path) is None:
                    ledger.forget(path)

    def heal(
        self,
        path: str,
        data: bytes,
        source: str,
        sets: Aspect = WHOLE_TEXT,
        signs: Sign | None = None,
    ) -> None:
        """Give the file this content, which is right in the aspects that it `sets`.

        With `signs`, what that takes away is measured whatever its size.
        """
        context, ledger = self._context, self._ledger
        current, old = self._space.read(path), ledger.records.get(path)
        doubts = ledger.doubts(path)
        if current is not None and not doubts and not self._expected:
            self._halt(path, f"{source} differs from the replay", "took the logged content")
            self._doubt_copies(path)
        if current and signs is None:
            signs = self._points.watches_heal(self._index, path, current, data)
        before = self._space.snapshot() if signs is not None else {}
        self._space.write(path, data)
        if signs is not None:
            signs |= self._dated
            self._points.measure_unseen(self._index, before, f"{source} shows work undone", signs)
        origin = old.origin if old and current is not None else "seen"
        ledger.changed(
            path, made_by(self._index, self._event, f"taken from {source}", origin), sets
        )
        context.say("CHECK", self._index, f"healed {context.name(path)} from {source}")
        if current is None and context.inside(path):
            made_in_logs = any(doubt.program for doubt in doubts) or bool(old and old.by)
            self._add_discovered(path, data, older=not made_in_logs)

    def guess(self, path: str, text: str, source: str, doubt: Doubt) -> None:
        """Give the file a text that is likelier than its own. No doubt is cleared."""
        current, known = self._space.read(path), self._ledger.records[path].lines
        data = text.encode() if current is None else reencode(text, current)
        self.heal(path, data, source, WHOLE_TEXT if current is None else NOTHING)
        self._ledger.doubt(path, doubt)
        if known and current is not None:
            self._ledger.tell(path, Glimpsed(known))

    def heal_text(self, path: str, raw: bytes, source: str) -> None:
        """Take a text that hides its line endings, and that may have been redacted."""
        context, current, text = self._context, self._space.read(path), decode(raw)
        if current is None:
            self.heal(path, raw, source)
            if "\n" in text and context.timeline.machine.platform == "windows":
                self._doubt_line_endings(path)
            return
        ambiguous = lines.is_redaction(text, decode(current), loosely=True)
        # Where the logs' own paths are redacted, the replay's text is the likelier one.
        if not (ambiguous and lines.has_marker(context.timeline.machine.home)):
            self.heal(path, reencode(text, current), source)
        if ambiguous or "REDACTED" in text:
            reason = f"{source} differs from the replay, and may be redacted"
            self._ledger.doubt(path, self.doubt(Cause.REDACTED, reason))

    def set_mode(self, path: str, *, executable: bool) -> None:
        if (entry := self._space.entry(path)) and entry.kind == "file":
            if executable != bool(entry.mode & 0o100):
                self._space.place(path, replace(entry, mode=0o755 if executable else 0o644))
            self._ledger.tell(path, Confirmed(Aspect.MODE))

    def move_branch_back(self, cwd: str, tip: str, branch: str) -> None:
        """A branch that ends at an older commit was reset in another terminal."""
        context, made = self._context, self._context.state.commits.made
        repository = context.repository(cwd)
        if repository is None or (head := repository.head()) is None:
            return
        if branch not in ("", "HEAD", repository.branch().removeprefix("refs/heads/")):
            return
        older = next((commit.id for commit in made if commit.logged[:7] == tip), head)
        if older == head or older not in repository.ancestry([head]):
            return
        if any(commit.id == head and commit.event >= self._index - 1 for commit in made):
            return  # it may have run beside the commit
        reason = "git log shows the branch moved back, with no call"
        context.halt(self._index, reason, "moved it back too")
        before = self._space.snapshot()
        changes = context.run_tool(cwd, 'git reset -q --hard "$1"', older).changes
        self._points.measure_unseen(self._index, before, "git log shows a reset", Sign.RESET)
        files = {p: e for p in changes if "/.git/" not in p and (e := before.get(p))}
        reason = "a reset that is not logged may or may not have changed it"
        other = {path: entry for path, entry in files.items() if entry.kind != "dir"}
        context.alternatives.open(self._index, other, reason)

    def _is_newer(self, path: str) -> bool:
        """Whether only the baseline has the file, and it was written after this event."""
        record, entry = self._ledger.records.get(path), self._space.entry(path)
        if not (record and entry and record.origin == "baseline"):
            return False
        repository = self._context.repository()
        committed = repository and repository.lookup(repository.head(), path)
        return not committed and entry.mtime_ns / 1e9 > self._event.time

    def _doubt_copies(self, path: str) -> None:
        """A file changed unseen, perhaps before a command copied it."""
        entry, record = self._space.entry(path), self._ledger.records.get(path)
        if record is None or entry is None or not entry.size:
            return
        reason = f"it is a copy of {self._context.name(path)}, which changed unseen"
        for other, copy in list(self._ledger.records.items()):
            if copy.by_command and copy.event > record.event and not copy.exact:
                if same(entry, self._space.entry(other)):
                    self._ledger.doubt(other, self.doubt(Cause.DERIVED, reason))

    def _add_discovered(self, path: str, data: bytes, *, older: bool) -> None:
        state = self._context.state
        if data.startswith(b"#!"):
            if posixpath.splitext(path)[1] in ("", ".sh", ".bash", ".zsh"):
                self._space.write(path, data, 0o755)
            reason = "it is a script, and the logs do not show whether it was executable"
            self._ledger.doubt(path, self.doubt(Cause.UNSHOWN, reason, Aspect.MODE))
        if self._expected and self._event.time >= self._context.timeline.heads[0].time:
            return
        state.files.predates_logs = True
        if older and not state.baseline.tips and (entry := self._space.entry(path)):
            state.commits.originals.setdefault(path, entry)

    def _doubt_line_endings(self, path: str) -> None:
        self._context.remark(
            "Files that the logs only show, and did not make, have LF line endings here. "
            "On Windows they may have had CRLF, which the logs hide."
        )
        if crlf_share(self._context):
            reason = "the logs show its text, but not whether its lines end in CRLF"
            self._ledger.doubt(path, self.doubt(Cause.UNSHOWN, reason, Aspect.ENCODING))

    def _halt(self, path: str, reason: str, action: str) -> None:
        if self._context.inside(path) and not self._expected:
            self._context.halt(self._index, f"{self._context.name(path)}: {reason}", action, path)
