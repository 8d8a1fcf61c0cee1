"""What every part of a replay works on."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from replaybox.core.execution import STANDINS, Command, Outcome
from replaybox.core.tools import Toolbox
from replaybox.git.repository import ObjectCache, Repository, find_repository
from replaybox.logs.events import Event
from replaybox.logs.timeline import Timeline
from replaybox.plan.plan import Plan
from replaybox.replay.files.alternatives import Alternatives
from replaybox.replay.files.disposable import is_disposable
from replaybox.replay.files.known import KnownFiles
from replaybox.replay.files.ledger import Ledger
from replaybox.replay.files.record import Verdict
from replaybox.replay.files.workspace import Workspace, within
from replaybox.replay.state.checkpoint import Halt, Moment, ReplayState
from replaybox.replay.state.clues import Clues, gather
from replaybox.replay.state.image import Image
from replaybox.replay.state.options import Options
from replaybox.replay.state.sightings import Schedule
from replaybox.replay.state.stored import decode
from replaybox.replay.state.survivor import Survivor


class HaltedError(Exception):
    def __init__(self, halt: Halt) -> None:
        super().__init__(halt.reason)
        self.halt = halt


@dataclass
class ReplayContext:
    timeline: Timeline
    plan: Plan
    options: Options
    events: range  # those inside the start and the cutoff
    space: Workspace
    state: ReplayState
    trace: Callable[[str], None] | None
    toolbox: Toolbox | None = None  # with --fetch-tools
    sightings: Schedule = field(default_factory=Schedule, kw_only=True)

    def __post_init__(self) -> None:
        self.ledger = Ledger(self.state.files, self.space.entry)
        self.alternatives = Alternatives(self.state.files.alternatives, self.space, self.ledger)
        self.image = Image(self.space)
        self.objects = ObjectCache(self.space.content)
        self._survivor: Survivor | None = None
        self._known = KnownFiles(self.space, self.ledger)
        self._last: tuple[int, Event] | None = None

    def event(self, index: int) -> Event:
        """As the timeline has it. Several parts ask for the one that is being replayed."""
        if self._last is None or self._last[0] != index:
            self._last = index, self.timeline[index]
        return self._last[1]

    def known_files(self) -> KnownFiles:
        self._known.catch_up(self.state.root)
        return self._known

    def take_touched(self) -> set[str]:
        """The paths whose files or doubts changed since the last call."""
        touched = self.space.touched | self.ledger.touched
        self._known.note(touched)
        self.space.touched.clear()
        self.ledger.touched.clear()
        return touched

    @cached_property
    def clues(self) -> Clues:
        return gather(self.timeline)

    @property
    def stops(self) -> bool:
        wanted = self.options.strict or self.options.stop_on_halt
        return wanted and self.state.baseline.join is None

    def inside(self, path: str) -> bool:
        return within(path, self.state.root)

    def name(self, path: str) -> str:
        """The path as the report shows it."""
        return path[len(self.state.root) + 1 :] or "." if self.inside(path) else path

    def is_disposable(self, path: str) -> bool:
        root = self.state.root
        return is_disposable(self.name(path), lambda name: self.space.read(f"{root}/{name}"))

    def verdict(self, path: str, end: int) -> Verdict | None:
        held, older = self.space.kind(path) in ("file", "link"), self.state.has_unknown_past
        return self.ledger.verdict(path, held=held, predates_logs=older, end=end)

    def repository(self, folder: str | None = None) -> Repository | None:
        return find_repository(self.space.tree, self.objects, folder or self.state.root)

    def survivor(self) -> Survivor | None:
        """The repository that survived, as it was given."""
        if self._survivor is None and self.state.baseline.survivor:
            moment = decode(self.space.content.get(self.state.baseline.survivor), Moment)
            self._survivor = Survivor(moment.tree, moment.state.root, self.objects)
        return self._survivor

    def checkout_of(self, folder: str) -> str:
        """The top of the working tree that holds the folder."""
        repository = self.repository(folder)
        return repository.work if repository else self.state.root

    def run_tool(self, cwd: str, script: str, *words: str) -> Outcome:
        """Run the replay's own shell script, with the real git."""
        env = {"GIT_CONFIG_SYSTEM": f"{STANDINS}/gitconfig"}
        return self.space.run(Command(("/bin/sh", "-ec", script, "sh", *words), cwd, 600, env))

    def halt(self, index: int, reason: str, action: str, path: str = "") -> None:
        """Stop here if the user asked for that; else record what was done instead."""
        if self.stops:
            raise HaltedError(Halt(index, reason, "stopped", path))
        self.state.halts.append(Halt(index, reason, action, path))

    def remark(self, text: str, *, asks: bool = False) -> None:
        """Add a note to the report. One that `asks` the user to act is always in the summary."""
        if text not in self.state.remarks:
            self.state.remarks.append(text)
            self.state.advice += [text] if asks else []

    def say(self, word: str, index: int, text: str) -> None:
        if self.trace:
            self.trace(f"{word} {index} {text}")
