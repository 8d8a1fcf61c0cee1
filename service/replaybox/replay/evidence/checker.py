"""Compares observations with the tree, heals it, and tells the ledger what follows.

`files/record.py` has the rules by which those facts become a verdict.
"""

import itertools
import posixpath
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from replaybox.core.objects import object_id
from replaybox.git.repository import Repository
from replaybox.logs.edits import decode, reencode
from replaybox.logs.events import Bash, Edit, Event, NotebookEdit, View, Window, Write
from replaybox.replay.evidence import observations as shows
from replaybox.replay.evidence.healer import Healer
from replaybox.replay.evidence.observations import Observation
from replaybox.replay.evidence.observe import observe
from replaybox.replay.files import lines
from replaybox.replay.files.ledger import conversation
from replaybox.replay.files.record import (
    BYTES,
    EVERYTHING,
    WHOLE_TEXT,
    Aspect,
    Cause,
    Confirmed,
    Glimpsed,
    NotHeld,
    Seen,
)
from replaybox.replay.files.workspace import within
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.state.checkpoint import Halt
from replaybox.replay.state.context import HaltedError, ReplayContext

_OF_THE_NAME = (shows.GitStatus, shows.BlobId, shows.Mode, shows.Size, shows.Folder)


class Checker:
    """Weighs the evidence of one event."""

    def __init__(
        self, context: ReplayContext, points: RestorePoints, index: int, event: Event
    ) -> None:
        self.context, self.index, self.event = context, index, event
        self.healer = Healer(context, points, index, event)
        self._space, self._ledger = context.space, context.ledger

    def check_event(self) -> None:
        event = self.event
        found = self._relevant(list(observe(event, self.context.checkout_of)))
        for absent, group in itertools.groupby(found, lambda one: isinstance(one, shows.Absent)):
            if absent:  # together, since they may be one loss
                self._check_absent([one for one in group if isinstance(one, shows.Absent)])
                continue
            for one in group:
                self._check(one)
        if isinstance(event, View) and found:
            # A file that was last read, not written, gets no notice.
            self._ledger.tell(found[0].path, Seen(conversation(event), event.origin == "notice"))

    def _relevant(self, found: Sequence[Observation]) -> list[Observation]:
        kept = []
        is_call = isinstance(self.event, Write | Edit | NotebookEdit)
        for one in found:
            folder, name = posixpath.split(one.path)
            # A listing and git speak of a link itself; whatever opens a file follows the link.
            if isinstance(one, _OF_THE_NAME) or (isinstance(one, shows.Exists) and one.listed):
                path = posixpath.join(self._space.resolve(folder), name)
            else:
                path = self._space.resolve(one.path)
            if path != one.path:
                one = replace(one, path=path)
            # What a command prints of files elsewhere may be of another machine's.
            if isinstance(self.event, Bash) and not self.context.inside(path):
                continue
            if is_call or not (self.healer.is_overtaken(path) or lines.is_redacted_name(path)):
                kept.append(one)
        return kept

    def _check(self, one: Observation) -> None:
        context, path, source = self.context, one.path, one.source
        match one:
            case shows.Exists():
                self.check_exists(path, source, listed=one.listed)
            case shows.Folder():
                unknown = self._space.kind(path) is None and not context.is_disposable(path)
                context.state.files.predates_logs |= unknown
            case shows.Children():
                self._check_children(one)
            case shows.Backup():
                self._check_bytes(path, context.timeline.backup(one.key), source)
            case shows.Text():
                self._check_text(path, one.text, source)
            case shows.Trimmed():
                self._check_trimmed(one)
            case shows.Lines():
                self.check_lines(path, self._placed(one), one.total, source)
            case shows.PatchContext() if self._space.kind(path):
                if not self._agrees(
                    path, lambda text: lines.fit_loosely(text, one.windows), source
                ):
                    self.healer.refute(path, f"{source} shows other lines than the replay has")
            case shows.Notice():
                self._check_notice(one)
            case shows.Mode() if context.timeline.machine.platform != "windows":
                self.healer.set_mode(path, executable=one.executable)
            case shows.Size():
                self._check_size(one)
            case shows.BlobId() if one.side != "other" and self._space.kind(path) in (None, "file"):
                self._check_blob_id(one)
            case shows.GitStatus():
                self._check_status(one)
            case shows.Unlisted() if repository := context.repository(path):
                self._check_unlisted(repository, one)
            case shows.Tip() if context.plan.runs_commands:
                self.healer.move_branch_back(path, one.id, one.branch)
            case shows.NoRepository() if repository := context.repository(path):
                self.healer.remove([f"{repository.work}/.git"], source)

    def check_exists(self, path: str, source: str, *, listed: bool = False) -> None:
        self.context.alternatives.weigh(path, lambda data: data is not None)
        unheld = self._space.kind(path) is None and self.context.inside(path)
        if unheld and not (listed and self.context.is_disposable(path)):
            reason = f"{source} shows that it existed, but the logs do not hold all of it"
            self.healer.add_missing(path, NotHeld(self.healer.doubt(Cause.NOT_HELD, reason)))

    def _check_absent(self, found: Sequence[shows.Absent]) -> None:
        gone = [one.path for one in found if not one.or_empty or self._space.read(one.path)]
        self.healer.remove(gone, found[0].source)

    def _check_children(self, one: shows.Children) -> None:
        shown = {name.casefold() for name in one.names}
        children = [p for p in self._space.under(one.path) if posixpath.dirname(p) == one.path]
        visible = [p for p in children if one.hidden or not posixpath.basename(p).startswith(".")]
        absent = [p for p in visible if posixpath.basename(p).casefold() not in shown]
        # With no name in common, it more likely lists another folder.
        if not (shown and len(absent) == len(visible) > 1):
            self.healer.remove([path for path in absent if path.isascii()], one.source)

    def _check_bytes(self, path: str, data: bytes, source: str) -> None:
        if not self._agrees_exactly(path, lambda held: held == data, source):
            self.healer.heal(path, data, source)
        self._ledger.tell(path, Confirmed(BYTES, exact=f"it matches {source}", event=self.index))

    def _check_text(self, path: str, text: str, source: str, aspects: Aspect = WHOLE_TEXT) -> None:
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

    def _check_trimmed(self, one: shows.Trimmed) -> None:
        """The replay's own copy supplies the edges that the log does not show."""
        current = self._space.read(one.path)
        held = "" if current is None else decode(current)
        if current is not None and held.strip() == one.text.strip():
            self._check_text(one.path, held, one.source, Aspect.TEXT)
            return
        start, end = held[: len(held) - len(held.lstrip("\n"))], held[len(held.rstrip()) :]
        edges_known = bool(held.strip()) and not self._ledger.doubts(one.path, Aspect.EDGES)
        text = start + one.text + end if held.strip() else f"{one.text}\n"
        self._check_text(one.path, text, one.source, Aspect.TEXT)
        if not edges_known:
            reason = "it is known only from cat, which does not show how a file ends"
            self._ledger.doubt(one.path, self.healer.doubt(Cause.UNSHOWN, reason, Aspect.EDGES))

    def _placed(self, one: shows.Lines) -> Sequence[Window]:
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
            self.healer.refute(path, f"{source} shows other lines than the replay has")
        record = self._ledger.records.get(path)
        if record is None or not record.doubts_about(WHOLE_TEXT):
            return
        known = lines.add_windows(record.lines or lines.KnownLines(), windows, total)
        self._ledger.tell(path, Glimpsed(known))
        if (text := lines.whole_text(known)) is not None:
            self._check_text(path, text, "partial views that together cover it")
        elif not agrees and not record.missing and self.context.options.strict_reads:
            reason = f"{source} disagrees with {self.context.name(path)} and cannot heal it"
            raise HaltedError(Halt(self.index, reason, "stopped", path))

    def _check_notice(self, one: shows.Notice) -> None:
        path, current = one.path, self._space.read(one.path)
        record = self._ledger.records.get(path)
        known = record is not None and conversation(self.event) in record.known_to
        # With any other doubt, what the model last saw may not be what the replay holds.
        as_seen = all(doubt.program for doubt in self._ledger.doubts(path, WHOLE_TEXT))
        if one.whole and known and as_seen and current is not None:
            if (text := lines.splice(decode(current), one.windows)) is not None:
                self._check_text(path, text, one.source)
                return
        if not one.whole and known and current is not None:
            self.healer.refute(path, "the client noticed a change that it did not show in full")
        self.check_lines(path, one.windows, None, one.source)

    def _check_size(self, one: shows.Size) -> None:
        if (data := self._space.read(one.path)) is None:
            return
        crlf = reencode(decode(data), b"\r\n")
        if one.size == len(crlf) != len(data) and data.count(b"\n") > 1:
            self.healer.heal(one.path, crlf, "a listing's size", Aspect.ENCODING)
        elif one.size != len(data):
            self.healer.refute(one.path, f"{one.source} shows another size than the replay has")
        elif not self._ledger.doubts(one.path, Aspect.TEXT):
            self._ledger.tell(one.path, Confirmed(Aspect.EDGES | Aspect.ENCODING))

    def _check_blob_id(self, one: shows.BlobId) -> None:
        path, diff, source = one.path, one.diff, "the blob id in a git diff"
        current, repository = self._space.read(path), self.context.repository(one.path)

        def has_id(data: bytes | None, name: str) -> bool:
            return data is not None and object_id(b"blob", data).startswith(name)

        new = current
        if not has_id(current, diff.new_id):
            if current is not None and has_id(current.replace(b"\r\n", b"\n"), diff.new_id):
                return
            old = current if has_id(current, diff.old_id) else None
            if old is None and repository and diff.old_id.strip("0"):
                old = repository.blob(repository.expand(diff.old_id))
            new = lines.rebuild(old, diff.hunks, diff.new_id)
        if new is None:
            if one.side == "working" and current is not None:
                self.healer.refute(path, "a git diff shows another blob id than the replay has")
            if one.side == "working":
                self.check_lines(path, [lines.side(h, "+") for h in diff.hunks], None, one.source)
            return
        record = self._ledger.records.get(path)
        if one.side == "working":
            self._check_bytes(path, new, source)
        elif new != current and record and (record.missing or record.origin != "tool"):
            if current is None or has_id(current, diff.old_id):
                self.healer.heal(path, new, "a printed commit")
        if diff.mode and new != current and self._space.read(path) == new:
            self.healer.set_mode(path, executable=bool(diff.mode & 0o100))

    def _check_status(self, one: shows.GitStatus) -> None:
        context, path = self.context, one.path
        if one.kind == "deleted":
            if not any("--cached" in command for command in context.clues.commands.values()):
                self.healer.remove([path], one.source)
        else:
            self.check_exists(path, one.source, listed=True)
        repository = context.repository(path) if one.kind == "changed" else None
        if repository and repository.holds(repository.head(), path, self._space.entry(path)):
            record = self._ledger.records.get(path)
            if not (context.state.commits.base and record and record.origin == "seen"):
                self.healer.refute(path, "git status shows a change that the logs do not hold")

    def _check_unlisted(self, repository: Repository, one: shows.Unlisted) -> None:
        """A file that is as it was committed before a missing program ran was left alone by it."""
        head = repository.head()
        for path, record in list(self._ledger.records.items()):
            keeps = tuple(doubt for doubt in record.doubts if doubt.staged or not doubt.program)
            if keeps == record.doubts or path in one.listed or not within(path, one.path):
                continue
            if repository.holds(head, path, self._space.entry(path)):
                if not self.healer.is_overtaken(path):
                    self._ledger.tell(path, Confirmed(EVERYTHING, keeps))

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
