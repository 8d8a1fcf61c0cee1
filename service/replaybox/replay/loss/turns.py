"""The timeline cut at each prompt, with what was said and written in each stretch."""

import bisect
import posixpath
from functools import cached_property, lru_cache
from typing import NamedTuple

from msgspec import Struct

from replaybox.core.patterns import regex
from replaybox.logs import events
from replaybox.logs.events import Bash, Prompt, Status
from replaybox.replay.files.workspace import within
from replaybox.replay.loss import words
from replaybox.replay.state.attempt import place_of
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.syntax import parse

_SEARCH = regex(r"\bgit (reflog(?! expire)|fsck)\b|\.Trash|share/Trash|extundelete|tmutil")
_WRITES = regex(r">|\bsed +-\w*i|\btee\b")
_MAY_WRITE = (Status.OK, Status.UNKNOWN)
_MAX_PROMPT = 20_000


class Written(NamedTuple):
    event: int
    name: str
    whole: bool


class Turn(Struct, dict=True):
    """From one prompt, typed while the agent worked or not, to the next."""

    context: ReplayContext
    span: range

    @cached_property
    def prompt(self) -> Prompt | None:
        first = self.context.timeline[self.span.start] if self.span else None
        return first if isinstance(first, Prompt) else None

    @cached_property
    def said(self) -> str:
        return self.prompt.text[:_MAX_PROMPT].lower() if self.prompt else ""

    @cached_property
    def regrets(self) -> bool:
        return words.regrets(self.said)

    @cached_property
    def commands(self) -> dict[int, Bash]:
        commands = self.context.plan.commands
        return {index: commands[index] for index in self.span if index in commands}

    @cached_property
    def written(self) -> list[Written]:
        """By file tools, and by the commands that spell out what they write."""
        heads, found = self.context.timeline.heads, []
        for index in self.span:
            if (head := heads[index]).status in _MAY_WRITE:
                found.append((index, head.path, head.kind is events.Write))
        for index, event in self.commands.items():
            for part in parse(event.command).parts if _WRITES.search(event.command) else ():
                edits = part.program == "sed" and any(w.startswith("-i") for w in part.argv)
                whole = ">>" not in event.command and not edits
                for word in part.argv[-1:] if edits else part.writes:
                    found.append((index, place_of(event, part, word), whole))
        names = ((index, self._name(path), whole) for index, path, whole in sorted(found))
        return [Written(*one) for one in names if one[1]]

    @cached_property
    def searches(self) -> list[int]:
        """Commands that only someone who has lost something runs."""
        return [index for index, event in self.commands.items() if _SEARCH.search(event.command)]

    @cached_property
    def misses(self) -> list[tuple[int, str]]:
        """Reads that found no file. A listing is none: that is how a deletion is checked."""
        heads = self.context.timeline.heads
        found = [(i, heads[i].path) for i in self.span if heads[i].kind is events.Absence]
        for index, event in self.commands.items():
            for part in parse(event.command).parts if event.status is Status.FAILED else ():
                if part.program in ("cat", "head", "tail", "source", "."):
                    found += [(index, place_of(event, part, word)) for word in part.argv[1:]]
        return [(index, self._name(path)) for index, path in sorted(found)]

    def _name(self, path: str) -> str:
        """Empty outside the project, which may have had several roots."""
        return _name_among(path, self.context.state.root, self.context.timeline.roots)


@lru_cache(maxsize=4096)
def _name_among(path: str, first: str, others: tuple[str, ...]) -> str:
    root = next((root for root in (first, *others) if within(path, root)), None)
    return posixpath.relpath(path, root) if root else ""


class Turns:
    def __init__(self, context: ReplayContext) -> None:
        heads, stop = context.timeline.heads, context.events.stop
        self._starts = [0, *(i for i in range(1, stop) if heads[i].kind is Prompt)]
        ends = [*self._starts[1:], stop]
        self.all = [Turn(context, range(*pair)) for pair in zip(self._starts, ends, strict=True)]
        self._timeline = context.timeline

    @cached_property
    def regretting(self) -> list[int]:
        return [number for number, turn in enumerate(self.all) if turn.regrets]

    @cached_property
    def writing(self) -> list[int]:
        return [number for number, turn in enumerate(self.all) if turn.written]

    @cached_property
    def writing_whole(self) -> dict[str, list[int]]:
        """By name, the turns that write the file whole."""
        found: dict[str, list[int]] = {}
        for number, turn in enumerate(self.all):
            for one in turn.written:
                if one.whole:
                    found.setdefault(one.name, []).append(number)
        return found

    def number(self, index: int) -> int:
        return bisect.bisect_right(self._starts, index) - 1

    def around(self, index: int) -> list[Turn]:
        """The stretches of the request that the event answers, up to the next request."""
        first = last = self.number(index)
        session = self._timeline[min(index, len(self._timeline) - 1)].session
        own = (
            number
            for number in range(first, max(first - 20, -1), -1)
            if (prompt := self.all[number].prompt) and not prompt.queued
            if prompt.session == session
        )
        first = next(own, first)
        while last + 1 < len(self.all) and (p := self.all[last + 1].prompt) and p.queued:
            last += 1
        return self.all[first : last + 1]

    def request(self, index: int) -> str:
        """What the user had typed for the turn by the time of the event."""
        prompts = [t.prompt for t in self.around(index) if t.prompt and t.span.start <= index]
        return "\n".join(
            one.text[:_MAX_PROMPT] for one in prompts if one.session == prompts[0].session
        )
