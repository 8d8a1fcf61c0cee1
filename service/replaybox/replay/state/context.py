"""What every part of a replay works on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from replaybox.git.repository import ObjectCache, Repository, find_repository
from replaybox.logs.timeline import Timeline
from replaybox.plan.plan import Plan
from replaybox.replay.files.ledger import Ledger
from replaybox.replay.files.workspace import Workspace, within
from replaybox.replay.state.checkpoint import Halt, State
from replaybox.replay.state.clues import Clues, gather
from replaybox.replay.state.options import Options


class HaltedError(Exception):
    def __init__(self, halt: Halt) -> None:
        super().__init__(halt.reason)
        self.halt = halt


@dataclass
class Scene:
    timeline: Timeline
    plan: Plan
    options: Options
    events: range  # those inside the start and the cutoff
    space: Workspace
    state: State
    trace: Callable[[str], None] | None

    def __post_init__(self) -> None:
        self.ledger = Ledger(self.state, self.space)
        self.objects = ObjectCache(self.space.content)

    @cached_property
    def clues(self) -> Clues:
        return gather(self.timeline)

    @property
    def stops(self) -> bool:
        return (self.options.strict or self.options.stop_on_halt) and self.state.join is None

    def inside(self, path: str) -> bool:
        return within(path, self.state.root)

    def name(self, path: str) -> str:
        """The path as the report shows it."""
        return path[len(self.state.root) + 1 :] or "." if self.inside(path) else path

    def repository(self, folder: str | None = None) -> Repository | None:
        return find_repository(self.space.tree, self.objects, folder or self.state.root)

    def halt(self, index: int, reason: str, action: str, path: str = "") -> None:
        """Stop here if the user asked for that; else record what was done instead."""
        if self.stops:
            raise HaltedError(Halt(index, reason, "stopped", path))
        self.state.halts.append(Halt(index, reason, action, path))

    def remark(self, text: str) -> None:
        if text not in self.state.remarks:
            self.state.remarks.append(text)

    def say(self, word: str, index: int, text: str) -> None:
        if self.trace:
            self.trace(f"{word} {index} {text}")
