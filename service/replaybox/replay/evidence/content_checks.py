"""Weighs what the logs show of a file's content: all of it, some lines, or a measure."""

from collections.abc import Callable, Sequence

from replaybox.logs.edits import decode, reencode
from replaybox.logs.events import Event, Window
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.healer import Healer
from replaybox.replay.evidence.searches import may_match
from replaybox.replay.files import lines, piecing
from replaybox.replay.files.ledger import conversation
from replaybox.replay.files.record import (
    BYTES,
    WHOLE_TEXT,
    Aspect,
    Cause,
    Confirmed,
    Glimpsed,
    NotHeld,
)
from replaybox.replay.state.checkpoint import Halt
from replaybox.replay.state.context import HaltedError, ReplayContext

_PUT_IN = "{} showed other lines, which were put in; the rest may differ too"


class ContentChecks:
    def __init__(self, context: ReplayContext, healer: Healer, index: int, event: Event) -> None:
        self.context, self.healer, self.index, self.event = context, healer, index, event
        self._space, self._ledger = context.space, context.ledger

    def check_exists(self, path: str, source: str, *, listed: bool = False) -> None:
        self.context.alternatives.weigh(path, lambda data: data is not None)
        unheld = self._space.kind(path) is None and self.context.inside(path)
        if unheld and not (listed and self.context.is_disposable(path)):
            reason = f"{source} shows that it existed, but the logs do not hold all of it"
            self.healer.add_missing(path, NotHeld(self.healer.doubt(Cause.NOT_HELD, reason)))

    def check_bytes(self, path: str, data: bytes, source: str) -> None:
        if not self._agrees_exactly(path, lambda held: held == data, source):
            self.healer.heal(path, data, source)
        self._ledger.tell(path, Confirmed(BYTES, exact=f"it matches {source}", event=self.index))

    def check_text(self, path: str, text: str, source: str, aspects: Aspect = WHOLE_TEXT) -> None:
        raw = text.encode()
        if self._space.read(path) != raw or self.context.alternatives.waiting:
            plain = decode(raw)
            if not self._agrees(path, lambda t: t == plain or lines.is_redaction(plain, t), source):
                self.healer.heal_text(path, raw, source)
                return
        if doubts := self._ledger.records[path].doubts if path in self._ledger.records else ():
            redacted = tuple(d for d in doubts if d.cause is Cause.REDACTED)
            keeps = redacted if redacted and lines.has_marker(text) else ()
            self._ledger.tell(path, Confirmed(aspects, keeps))

    def check_trimmed(self, one: shows.Trimmed) -> None:
        """The replay's own copy supplies the edges that the log does not show."""
        current = self._space.read(one.path)
        held = "" if current is None else decode(current)
        if current is not None and held.strip() == one.text.strip():
            self.check_text(one.path, held, one.source, Aspect.TEXT)
            return
        start, end = held[: len(held) - len(held.lstrip("\n"))], held[len(held.rstrip()) :]
        edges_known = bool(held.strip()) and not self._ledger.doubts(one.path, Aspect.EDGES)
        text = start + one.text + end if held.strip() else f"{one.text}\n"
        self.check_text(one.path, text, one.source, Aspect.TEXT)
        if not edges_known:
            reason = "it is known only from cat, which does not show how a file ends"
            self._ledger.doubt(one.path, self.healer.doubt(Cause.UNSHOWN, reason, Aspect.EDGES))

    def placed(self, one: shows.Lines) -> Sequence[Window]:
        if not one.after_blanks:
            return one.windows
        if (current := self._space.read(one.path)) is None:
            return ()  # only the replay's own copy can place them
        held = decode(current).split("\n")[one.windows[0].start - 1 :]
        blanks = next((number for number, line in enumerate(held) if line.strip()), 0)
        return [Window(window.start + blanks + 1, window.lines) for window in one.windows]

    def check_lines(
        self, path: str, windows: Sequence[Window], total: int | None, source: str
    ) -> None:
        agrees = self._agrees(path, lambda text: lines.fit(text, windows, total), source)
        if self._space.kind(path) is None:
            self.check_exists(path, source)
        elif not agrees:
            self._piece_together(path, windows, total, source)
        record = self._ledger.records.get(path)
        if record is None or not record.doubts_about(WHOLE_TEXT):
            return
        known = lines.add_windows(record.lines or lines.KnownLines(), windows, total)
        self._ledger.tell(path, Glimpsed(known))
        if (text := lines.whole_text(known)) is not None:
            self.check_text(path, text, "partial views that together cover it")
        elif not agrees and not record.missing and self.context.options.strict_reads:
            reason = f"{source} disagrees with {self.context.name(path)} and cannot heal it"
            raise HaltedError(Halt(self.index, reason, "stopped", path))

    def check_notice(self, one: shows.Notice) -> None:
        path, current = one.path, self._space.read(one.path)
        record = self._ledger.records.get(path)
        known = record is not None and conversation(self.event) in record.known_to
        # With any other doubt, what the model last saw may not be what the replay holds.
        as_seen = all(doubt.program for doubt in self._ledger.doubts(path, WHOLE_TEXT))
        if one.whole and known and as_seen and current is not None:
            if (text := lines.splice(decode(current), one.windows)) is not None:
                self.check_text(path, text, one.source)
                return
        if not one.whole and known and current is not None:
            self.healer.refute(path, "the client noticed a change that it did not show in full")
        self.check_lines(path, one.windows, None, one.source)

    def check_size(self, one: shows.Size) -> None:
        if (data := self._space.read(one.path)) is None:
            return
        crlf = reencode(decode(data), b"\r\n")
        if one.size == len(crlf) != len(data) and data.count(b"\n") > 1:
            self.healer.heal(one.path, crlf, "a listing's size", Aspect.ENCODING)
        elif one.size != len(data):
            self.healer.refute(one.path, f"{one.source} shows another size than the replay has")
        elif not self._ledger.doubts(one.path, Aspect.TEXT):
            self._ledger.tell(one.path, Confirmed(Aspect.EDGES | Aspect.ENCODING))
        else:
            self.confirm_pieces(one.path)

    def check_line_count(self, one: shows.LineCount) -> None:
        """A count that fits clears nothing, since most edits leave it as it was."""
        if (data := self._space.read(one.path)) is None or data.count(b"\n") == one.newlines:
            return
        unsure = any(d.about == Aspect.EDGES for d in self._ledger.doubts(one.path))
        if not (unsure and abs(data.count(b"\n") - one.newlines) <= 2):
            self.healer.refute(one.path, f"{one.source} counts other lines than the replay has")

    def confirm_pieces(self, path: str) -> None:
        doubts = self._ledger.records[path].doubts if path in self._ledger.records else ()
        if any(doubt.pieced for doubt in doubts):
            self._ledger.tell(path, Confirmed(WHOLE_TEXT, tuple(d for d in doubts if not d.pieced)))

    def check_patch(self, one: shows.PatchContext) -> None:
        if not self._agrees(one.path, lambda t: lines.fit_loosely(t, one.windows), one.source):
            held = decode(self._space.read(one.path) or b"")
            self._piece_together(one.path, piecing.retab(one.windows, held), None, one.source)

    def check_hunks(self, one: shows.Hunks) -> None:
        data = self._text_bytes(one.path)
        if data is not None and (text := piecing.take_hunks(decode(data), one.hunks)) is not None:
            doubt = self.healer.refute(one.path, _PUT_IN.format(one.source))
            self.healer.guess(one.path, text, one.source, doubt)

    def check_hits(self, one: shows.Hits) -> None:
        path, source = one.path, one.source
        if self._space.kind(path) is None:
            self.check_exists(path, source, listed=True)
            # The last one may have lost its trailing white space.
            if self._ledger.is_missing(path) and (windows := piecing.windows_of(one.hits[:-1])):
                self.check_lines(path, windows, None, source)
        elif (data := self._text_bytes(path)) is not None:
            if not self._agrees(path, lambda text: not piecing.misses(text, one.hits), source):
                doubt = self.healer.refute(path, f"{source} shows other lines than the replay has")
                if (text := piecing.take_hits(decode(data), one.hits)) is not None:
                    self.healer.guess(path, text, source, doubt)

    def check_matches(self, one: shows.Matches) -> None:
        if self._text_bytes(one.path) is not None:
            if not self._agrees(one.path, lambda text: may_match(one.pattern, text), one.source):
                self.healer.refute(one.path, f"{one.source} found a match that the replay lacks")

    def check_probable(self, one: shows.Probable) -> None:
        if self._ledger.is_missing(one.path) and self._space.kind(one.path) is None:
            reason = f"it is taken from {one.source}, and may have been otherwise by then"
            doubt = self.healer.doubt(Cause.UNSHOWN, reason, WHOLE_TEXT)
            self.healer.guess(one.path, f"{one.text}\n", one.source, doubt)

    def check_joined(self, one: shows.Joined) -> None:
        """The replay's own copies tell where each file ends, as far as they fit."""
        paths = [one.path, *map(self._space.resolve, one.others)]
        held = [None if (d := self._space.read(path)) is None else decode(d) for path in paths]
        left, rest = piecing.peel(one.text, held)
        for number, path in enumerate(paths):
            if not (self.context.inside(path) and not self.healer.is_overtaken(path)):
                continue
            self.check_exists(path, one.source)
            if not left and not rest:
                self.check_text(path, held[number] or "", one.source, Aspect.TEXT)
            elif held[number] is None and list(left) == [number]:
                self.check_probable(shows.Probable(path, one.source, rest))
            elif held[number] is not None and not lines.has_marker(rest):
                lacking = (held[number] or "").strip() not in one.text
                if not left or lacking or list(left) == [number]:
                    self.healer.refute(path, f"{one.source} differs from the replay")

    def _text_bytes(self, path: str) -> bytes | None:
        data = self._space.read(path)
        return None if data is None or b"\0" in data else data

    def _piece_together(
        self, path: str, windows: Sequence[Window], total: int | None, source: str
    ) -> None:
        """Flag a file that lacks these lines, and put them in where their place is clear."""
        data = self._text_bytes(path)
        text = None if data is None else piecing.graft(decode(data), windows, total)
        fits = text is not None and total is not None and lines.fit(text, windows, total)
        reason = f"{source} shows other lines than the replay has"
        if text is not None:
            reason = _PUT_IN.format(source)
        doubt = self.healer.refute(path, reason, pieced=fits)
        if text is not None and (fits or not self.context.options.strict_reads):
            self.healer.guess(path, text, source, doubt)

    def _agrees(self, path: str, fits: Callable[[str], bool], source: str) -> bool:
        return self._agrees_exactly(
            path, lambda data: data is not None and fits(decode(data)), source
        )

    def _agrees_exactly(self, path: str, fits: Callable[[bytes | None], bool], source: str) -> bool:
        self.context.alternatives.weigh(path, fits)
        agrees = fits(self._space.read(path))
        if self.context.trace:
            verb = "agrees with" if agrees else "differs from"
            self.context.say("CHECK", self.index, f"{self.context.name(path)} {verb} {source}")
        return agrees
