"""What is known about each file, from which its verdict follows."""

import re

from msgspec.structs import replace

from replaybox.logs.events import Base
from replaybox.replay.files.workspace import Workspace, within
from replaybox.replay.state.checkpoint import Doubt, Note, Origin, Sketch, State

BY_COMMAND = "made by a command that ended as logged"

# Caches, dependencies and build output: nobody's work, and not worth a line in the report.
_DISPOSABLE = re.compile(
    r"(^|/)(node_modules|__pycache__|\.venv|venv|\.tox|\.cache|\.next|\.nuxt|\.turbo|\.gradle"
    r"|\.(mypy|pytest|ruff)_cache|[^/]+\.egg-info|dist|build|_build|target|coverage|\.DS_Store"
    r"|\.git|\.jj)(/|$)|\.(pyc|o|class|log|tmp|bak|orig|swp)$"
)


def disposable(relative_path: str) -> bool:
    return _DISPOSABLE.search(relative_path) is not None


def conversation(event: Base) -> str:
    return event.session + event.agent


class Ledger:
    def __init__(self, state: State, space: Workspace) -> None:
        self._state, self._space = state, space
        self.notes = state.notes

    def doubt_of(self, path: str) -> Doubt | None:
        note = self.notes.get(path)
        return note.doubt if note else None

    def is_missing(self, path: str) -> bool:
        note = self.notes.get(path)
        return note is not None and note.missing

    def changed(
        self, path: str, index: int, event: Base, reason: str, origin: Origin, *, whole: bool
    ) -> Note:
        """Record a change. One that does not set the `whole` text leaves earlier doubts."""
        note = Note(index, reason, origin, event.ended, conversation(event))
        if old := self.notes.get(path):
            if not whole:
                note.appended = old.appended
            if old.doubt and (old.doubt.lasting or not whole):
                note.doubt = old.doubt
        self.notes[path] = note
        if self._state.questions:
            self._close_questions(path)
        if note.doubt:
            self._taint(path, note.doubt)
        return note

    def doubt(self, path: str, doubt: Doubt) -> None:
        """A step that was not reproduced may have changed the file."""
        note = self.notes.setdefault(path, Note(doubt.event, "", "seen"))
        note.exact, note.sketch = False, None
        self._space.touched.add(path)
        if not note.missing:
            lasting = doubt.lasting or (note.doubt is not None and note.doubt.lasting)
            note.doubt = replace(doubt, lasting=lasting)
            self._taint(path, note.doubt)

    def confirm(self, path: str, exact: str = "", index: int = -1) -> None:
        """The whole text is as the replay has it; with a reason in `exact`, so are the bytes."""
        note = self.notes.get(path)
        if note is None:
            return
        note.appended, note.sketch, note.foresight = False, None, -1
        if note.doubt and not note.doubt.lasting:
            self.lift(path)
        if exact:
            note.exact, note.reason, note.event = True, exact, index

    def lift(self, path: str) -> None:
        self.notes[path].doubt = None
        self._space.touched.add(path)
        self._close_questions(path)
        if entry := self._space.entry(path):
            self._state.tainted.pop(entry.digest, None)

    def lacks(self, path: str, doubt: Doubt) -> Sketch:
        """The file exists, and the replay does not hold it."""
        note = self.notes.get(path)
        if note is None or not note.missing:
            note = Note(doubt.event, doubt.reason, "seen", missing=True, doubt=doubt)
            self.notes[path] = note
            self._space.touched.add(path)
            self._state.inherited |= within(path, self._state.root) and not doubt.program
        note.sketch = note.sketch or Sketch()
        return note.sketch

    def flag(self, path: str, doubt: Doubt) -> None:
        """Doubt the file if the replay holds it; else it is missing."""
        if self._space.kind(path):
            self.doubt(path, doubt)
        else:
            self.lacks(path, doubt)

    def forget(self, path: str) -> None:
        if self.notes.pop(path, None):
            self._space.touched.add(path)
        self._close_questions(path)

    def under(self, folder: str) -> list[str]:
        return [path for path in self.notes if within(path, folder)]

    def move(self, old: str, new: str) -> None:
        for path in self.under(old):
            self.notes[new + path[len(old) :]] = self.notes.pop(path)

    def _taint(self, path: str, doubt: Doubt) -> None:
        entry = self._space.entry(path)
        if entry and entry.size:
            self._state.tainted[entry.digest] = doubt

    def _close_questions(self, path: str) -> None:
        for question in self._state.questions:
            question.other.pop(path, None)
        self._state.questions[:] = [q for q in self._state.questions if q.other]
