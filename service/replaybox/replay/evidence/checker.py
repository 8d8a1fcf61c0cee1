"""Checks the tree against what the logs show of it, and heals it."""

import posixpath
from collections.abc import Callable, Sequence
from itertools import islice

from replaybox.logs.edits import decode, reencode
from replaybox.logs.events import Base, Snapshot, View, Window
from replaybox.replay.files import alternatives, lines
from replaybox.replay.files.ledger import BY_COMMAND, conversation, disposable
from replaybox.replay.files.workspace import same
from replaybox.replay.loss.measure import Losses
from replaybox.replay.state.checkpoint import Doubt, Halt, Sketch
from replaybox.replay.state.context import HaltedError, Scene

_SOURCES = {"read": "a Read", "notice": "a notice of a change", "mention": "an attached copy"}
_SAMPLE = 15  # files, as old clients take to choose a new file's line ending


def crlf_share(scene: Scene) -> float:
    """How much of a sample of the project's files has CRLF line endings."""
    held = (p for p, note in scene.state.notes.items() if scene.inside(p) and not note.missing)
    visible = (path for path in held if not posixpath.basename(path).startswith("."))
    sample = [b"\r\n" in (scene.space.read(p) or b"")[:4096] for p in islice(visible, _SAMPLE)]
    return sum(sample) / max(len(sample), 1)


class Evidence:
    """The evidence of one event."""

    def __init__(self, scene: Scene, losses: Losses, index: int, event: Base) -> None:
        self.scene, self.index, self.event = scene, index, event
        self.losses = losses
        self._space, self._ledger = scene.space, scene.ledger

    def view(self, view: View) -> None:
        path, source = self._space.resolve(view.path), _SOURCES[view.origin]
        if self.overtaken(path):
            return
        if view.lossy or (view.text is None and not view.windows):
            self.exists(path, source)
            if view.origin == "notice":
                self._unseen_change(path)
        elif view.text is not None:
            self.whole(path, view.text, source)
        elif view.origin != "notice" or view.cut or not self._splice(path, view.windows):
            if view.cut:
                self._unseen_change(path)
            self.partial(path, view.windows, view.total_lines, source)
        note = self._ledger.notes.get(path)
        if note and conversation(view) not in note.known_to:
            note.known_to.append(conversation(view))
        if note and view.origin != "notice":
            note.watch = 0  # a file that was last read, not written, gets no notice

    def snapshot(self, snapshot: Snapshot) -> None:
        gone = []
        for backup in snapshot.backups:
            path = self._space.resolve(backup.path)
            if self.overtaken(path):
                continue
            if backup.name is None:
                gone.append(path)
            elif backup.key is not None:
                self.exact(path, self.scene.timeline.backup(backup.key), "a backup")
        self.vanished(gone, "the record of backups")

    def overtaken(self, path: str) -> bool:
        """Whether another conversation changed the file meanwhile, so the order is unknown."""
        note = self._ledger.notes.get(path)
        return bool(note and note.ended > self.event.time and note.by != conversation(self.event))

    def whole(self, path: str, text: str, source: str) -> None:
        """The whole text, which may hide line endings and the encoding."""
        raw = text.encode()
        if self._space.read(path) != raw or self.scene.state.questions:
            plain = decode(raw)

            def fits(data: bytes | None) -> bool:
                held = None if data is None else decode(data)
                return held is not None and (held == plain or lines.is_redaction(plain, held))

            if not self._agrees(path, fits, source):
                current = self._space.read(path)
                self.heal(path, raw if current is None else reencode(plain, current), source)
                self._doubt_the_unshown(path, text, new=current is None)
                return
        self._ledger.confirm(path)

    def exact(self, path: str, data: bytes, source: str) -> None:
        if not self._agrees(path, lambda held: held == data, source):
            self.heal(path, data, source)
        self._ledger.confirm(path, f"it matches {source}", self.index)

    def partial(self, path: str, windows: Sequence[Window], total: int | None, source: str) -> None:
        def fits(data: bytes | None) -> bool:
            return data is not None and lines.fit(decode(data), windows, total)

        agrees = self._agrees(path, fits, source)
        if self._space.kind(path) is None:
            self.exists(path, source)
        elif not agrees:
            self.refute(path, f"{source} shows other lines than the replay has")
        note = self._ledger.notes.get(path)
        if note and note.doubt:
            note.sketch = note.sketch or Sketch()
            if (text := lines.draw(note.sketch, windows, total)) is not None:
                self.whole(path, text, "partial views that together cover it")
            elif not agrees and not note.missing and self.scene.options.strict_reads:
                reason = f"{source} disagrees with {self.scene.name(path)} and cannot heal it"
                raise HaltedError(Halt(self.index, reason, "stopped", path))

    def exists(self, path: str, source: str) -> None:
        alternatives.weigh(self.scene, path, lambda data: data is not None)
        if self._space.kind(path) is None and self.scene.inside(path):
            reason = f"{source} shows that it existed, but the logs do not hold all of it"
            self._ledger.lacks(path, Doubt(self.index, reason))

    def refute(self, path: str, reason: str) -> None:
        """The file is known to be wrong, and there is nothing to heal it from."""
        if self._ledger.doubt_of(path) is None:
            self._halt(path, reason, "flagged the file")
            self._ledger.doubt(path, Doubt(self.index, reason))

    def vanished(self, places: Sequence[str], source: str) -> None:
        """These files or folders did not exist."""
        for place in places:
            alternatives.weigh(self.scene, place, lambda data: data is None)
        held = [p for p in places if self._space.kind(p) is not None and not self.overtaken(p)]
        if held:
            sure = [p for p in held if not (self._ledger.doubt_of(p) or self._trivial(p))]
            if sure:
                self._halt(sure[0], f"{source} shows that it was gone", "removed it")
            before = self._space.snapshot()
            for place in held:
                self._space.place(place, None)
            self.losses.observe(self.index, before, f"{source} shows files gone, with no call")
            for place in held:
                for path in self._ledger.under(place):
                    self._ledger.forget(path)
        for place in places:
            if self._space.kind(place) is None:
                self._ledger.forget(place)

    def heal(self, path: str, data: bytes, source: str) -> None:
        current, note = self._space.read(path), self._ledger.notes.get(path)
        unexpected = current is not None and not (note and note.doubt)
        if unexpected:
            self._halt(path, f"{source} differs from the replay", "took the logged content")
            self._doubt_copies(path)
        shrunk = unexpected and current is not None and len(data) < len(current) * 0.7
        before = self._space.snapshot() if shrunk else None
        self._space.write(path, data)
        if before is not None:
            self.losses.observe(self.index, before, f"{source} shows work undone, with no call")
        generated = note is not None and note.doubt is not None and bool(note.doubt.program)
        origin = note.origin if note and current is not None else "seen"
        self._ledger.changed(
            path, self.index, self.event, f"taken from {source}", origin, whole=True
        )
        self.scene.say("CHECK", self.index, f"healed {self.scene.name(path)} from {source}")
        if current is None and self.scene.inside(path):
            self._discovered(path, data, older=not generated and not (note and note.by))

    def _doubt_copies(self, path: str) -> None:
        """A file changed unseen, perhaps before a command copied it."""
        entry, note = self._space.entry(path), self._ledger.notes.get(path)
        for other, copy in list(self._ledger.notes.items()):
            later = note is not None and copy.event > note.event and not copy.exact
            if later and entry and entry.size and copy.reason == BY_COMMAND:
                if same(entry, self._space.entry(other)):
                    reason = f"it is a copy of {self.scene.name(path)}, which changed unseen"
                    self._ledger.doubt(other, Doubt(self.index, reason))

    def _discovered(self, path: str, data: bytes, *, older: bool) -> None:
        state = self.scene.state
        if data.startswith(b"#!"):
            if posixpath.splitext(path)[1] in ("", ".sh", ".bash", ".zsh"):
                self._space.write(path, data, 0o755)
            reason = "it is a script, and the logs do not show whether it was executable"
            self._ledger.doubt(path, Doubt(self.index, reason, lasting=True))
        state.inherited = True
        if older and not state.inherited_tips and (entry := self._space.entry(path)):
            state.originals.setdefault(path, entry)

    def _doubt_the_unshown(self, path: str, text: str, *, new: bool) -> None:
        if "REDACTED" in text and not new:
            self._ledger.doubt(path, Doubt(self.index, "its only current copy is redacted"))
        elif new and "\n" in text and self.scene.timeline.machine.platform == "windows":
            self.scene.remark(
                "Files that the logs only show, and did not make, have LF line endings here. "
                "On Windows they may have had CRLF, which the logs hide."
            )
            if crlf_share(self.scene):
                reason = "the logs show its text, but not whether its lines end in CRLF"
                self._ledger.doubt(path, Doubt(self.index, reason, lasting=True))

    def _splice(self, path: str, windows: Sequence[Window]) -> bool:
        """A notice shows every change since the file was last seen, so it can give the whole."""
        current, note = self._space.read(path), self._ledger.notes.get(path)
        if current is None or note is None or conversation(self.event) not in note.known_to:
            return False
        if note.doubt and not note.doubt.program:
            return False  # what the model last saw may not be what the replay holds
        text = lines.splice(decode(current), windows)
        if text is not None:
            self.whole(path, text, _SOURCES["notice"])
        return text is not None

    def _unseen_change(self, path: str) -> None:
        note = self._ledger.notes.get(path)
        if note and not note.missing and conversation(self.event) in note.known_to:
            self.refute(path, "the client noticed a change that it did not show in full")

    def _agrees(self, path: str, fits: Callable[[bytes | None], bool], source: str) -> bool:
        alternatives.weigh(self.scene, path, fits)
        agrees = fits(self._space.read(path))
        if self.scene.trace:
            verb = "agrees with" if agrees else "differs from"
            self.scene.say("CHECK", self.index, f"{self.scene.name(path)} {verb} {source}")
        return agrees

    def _trivial(self, path: str) -> bool:
        return not self.scene.inside(path) or disposable(self.scene.name(path))

    def _halt(self, path: str, reason: str, action: str) -> None:
        if self.scene.inside(path):
            self.scene.halt(self.index, f"{self.scene.name(path)}: {reason}", action, path)
