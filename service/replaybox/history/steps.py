"""A replay as a person steps through it: what each step was, and what a run of them changed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from replaybox.core.errors import BadInputError
from replaybox.core.patches import file_patch
from replaybox.core.text import one_line
from replaybox.core.tree import Tree
from replaybox.history.versions import Versions
from replaybox.logs import events
from replaybox.logs.timeline import Timeline
from replaybox.replay.state.checkpoint import ReplayState

EVIDENCE = (events.View, events.Listing, events.Snapshot, events.Absence)
_FILES_AT_ONCE = 256


@dataclass(frozen=True, slots=True)
class Step:
    number: int
    time: float
    session: str
    tool: str
    summary: str
    status: str
    changed_files: int
    log: str
    line: int


class Steps:
    def __init__(
        self,
        timeline: Timeline,
        versions: Versions,
        state: ReplayState,
        report: dict[str, Any],
        load_result: Callable[[], Tree],
    ) -> None:
        self.load_result = load_result
        self.timeline, self.versions, self.state, self.report = timeline, versions, state, report
        self.numbers = range(report["events"]["first"], state.position)

    def __getitem__(self, number: int) -> Step:
        self.require(number)
        event, head = self.timeline[number], self.timeline.heads[number]
        changed = self.versions.by_event.get(number, [])
        summary = (
            one_line(_words(event), 200) or self._relative(head.path) or ", ".join(changed[:3])
        )
        tool, status = head.kind.__name__, event.status.value
        place = event.log, event.line
        return Step(number, head.time, event.session, tool, summary, status, len(changed), *place)

    def require(self, number: int) -> None:
        if number not in self.numbers:
            raise BadInputError(
                f"There is no step {number}. Choose one from {self.numbers.start} to "
                f"{self.numbers.stop - 1}.",
                reason="NO_SUCH_STEP",
            )

    def of(self, session: str) -> Iterator[Step]:
        """The steps of one session, or with none named, of all."""
        found = False
        for step in map(self.__getitem__, self.numbers):
            if session in ("", step.session):
                found = True
                yield step
        if session and not found:
            raise BadInputError(
                f"Session {session} has no step of its own in {self.state.root}. If it only "
                "continues another, name that one; if it worked elsewhere, give --source-root.",
                reason="NO_SUCH_SESSION",
            )

    def transcript(self, number: int) -> tuple[str, str]:
        """The step's command or prompt, and its output as logged."""
        event = self.timeline[number]
        return _words(event), event.output if isinstance(event, events.Bash) else ""

    def patch(self, first: int, last: int) -> Iterator[bytes]:
        changes = self.versions.changes(first, last)
        for start in range(0, len(changes), _FILES_AT_ONCE):
            some = changes[start : start + _FILES_AT_ONCE]
            data = self.versions.read_many([side for pair in some for side in pair])
            for old, new in some:
                yield file_patch(new.path, (old.mode, data[old]), (new.mode, data[new]))

    def authors(self, session: str, first: int, last: int) -> tuple[list[str], list[str]]:
        """The files that `session` changed up to `last`, and who else changed any from `first`."""
        touched, others = set(), set()
        for number, paths in self.versions.by_event.items():
            if 0 <= number <= last:
                if (author := self.timeline[number].session) == session:
                    touched.update(paths)
                elif number >= first:
                    others.add(author)
        return sorted(touched), sorted(others)

    def warnings(self, first: int, last: int) -> Iterator[str]:
        for halt in self.state.halts:
            if first <= halt.event <= last:
                yield f"Step {halt.event} did not go as logged: {halt.reason} ({halt.action})."
        for number, paths in self.versions.by_event.items():
            if first <= number <= last and self.timeline.heads[number].kind in EVIDENCE:
                for path in paths:
                    yield f"{path}: step {number} only revealed this change, made before it."
        for path in sorted(self.versions.by_path):
            version = self.versions.at(path, last)
            if version.doubt and version.event >= first:
                yield f"{path} is {'doubtful' if version.mode else 'unknown'}: {version.doubt}."

    def _relative(self, path: str) -> str:
        root = next((root for root in self.timeline.roots if path.startswith(f"{root}/")), None)
        return path[len(root) + 1 :] if root else path


def _words(event: events.Event) -> str:
    if isinstance(event, events.Bash):
        return event.asked or event.command
    if isinstance(event, events.Change):
        return event.command or event.tool
    return event.text if isinstance(event, events.Prompt) else ""
