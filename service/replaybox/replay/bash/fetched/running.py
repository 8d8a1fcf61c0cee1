"""Attempts a command again with fetched programs, and keeps them from what the logs determine."""

import copy
import dataclasses
import shlex
from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from replaybox.core.text import one_line
from replaybox.core.tools import Unavailable
from replaybox.core.tree import Entry
from replaybox.replay.bash.effects import Effects
from replaybox.replay.bash.fetched import formatters, interpreters, locks
from replaybox.replay.bash.fetched.later import speaks_against
from replaybox.replay.bash.fetched.offers import Offer, Script, Source
from replaybox.replay.state.attempt import Attempt, AttemptOptions, BashStep, StandinCall, Work
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.standins import StandinsState, ToolUse

_MAX_NAMED = 500
SOURCES: tuple[Source, ...] = (locks.offers, formatters.offers, interpreters.offers)


class Taken(msgspec.Struct):
    """An offer for one call, and what came of it."""

    call: StandinCall
    offer: Offer
    script: Script | None = None
    worked: bool = False
    refusal: str = ""  # why what the script lacked could not be fetched


class Fetching(msgspec.Struct):
    offers: list[Taken] = msgspec.field(default_factory=list)
    # Each file that fetched programs made a difference to, as stand-ins alone leave it.
    otherwise: dict[str, Entry | None] = msgspec.field(default_factory=dict)

    @property
    def is_real(self) -> bool:
        """Whether a fetched program ran as any other does, and not behind a stand-in."""
        return any(one.worked and one.offer.program for one in self.offers)

    def without_work(self, attempt: Attempt) -> Attempt:
        """The attempt with its working files as stand-ins would leave them."""
        if self.is_real or not self.otherwise:
            return attempt
        after = {p: e for p, e in (attempt.after | self.otherwise).items() if e}
        return replace(attempt, after=after)


def use_of(context: ReplayContext, tool: str) -> ToolUse:
    return context.state.standins.tools.setdefault(tool, ToolUse())


class Fetcher:
    """For one command, of which `plain` is an attempt with stand-ins alone."""

    def __init__(self, context: ReplayContext, step: BashStep, plain: Attempt) -> None:
        self._context, self._step, self._plain = context, step, plain
        self._doubted: set[str] | None = None
        self._offers = [
            Taken(call, offer)
            for call in dict.fromkeys(plain.unserved)
            for source in SOURCES
            for offer in source(context, step, call)
        ]
        self.unused = Fetching(self._offers)

    def options(self) -> AttemptOptions | None:
        """Fetch what could settle a file. None if nothing is to be run."""
        context, work, programs = self._context, [], {}
        for one in self._offers if context.toolbox else ():
            assert context.toolbox is not None
            offer = one.offer
            if not (offer.owns or offer.program or offer.scope.select(self._in_doubt())):
                continue
            script = one.offer.prepare(context.toolbox)
            if isinstance(script, Unavailable):
                use_of(context, one.offer.tool).problem = one_line(script.reason, 300)
            elif script and one.offer.program:
                one.script, programs[one.offer.program] = script, script.text
            elif script:
                one.script = script
                work.append(Work(one.call.cwd, one.call.key, self._text(offer, script)))
        if not (work or programs):
            return None
        return replace(self._plain.options, work=tuple(work), programs=programs)

    def supply(self, attempt: Attempt) -> bool:
        """Fetch what the scripts lacked. True if it is worth another attempt."""
        further, toolbox = False, self._context.toolbox
        for one in self._offers:
            if toolbox and one.script and one.offer.supply:
                answer = one.offer.supply(toolbox, attempt)
                further |= answer is True
                one.refusal = answer.reason if isinstance(answer, Unavailable) else one.refusal
        return further

    def determined(self, attempt: Attempt) -> tuple[str, ...]:
        """The files that the fetched programs changed, though the logs say what they held."""
        context, plain, event = self._context, self._plain, self._step.event
        if not attempt.options.work:
            return ()
        free = {path for one in self._offers for path in one.offer.owns}
        free |= {*event.stale, *(diff.path for diff in event.diffs or ())}
        held = [path for path in attempt.differences(plain) if path in plain.after]
        sure = {path for path in held if path not in free and path not in self._in_doubt()}
        versions = {p: (plain.after[p], attempt.after.get(p)) for p in held if p not in sure}
        return tuple(sorted(sure | speaks_against(context, self._step.index, attempt, versions)))

    def conclude(self, attempt: Attempt) -> Fetching:
        """`attempt` had the `options`, and is kept."""
        plain = self._plain
        otherwise = {path: plain.after.get(path) for path in attempt.differences(plain)}
        ends = {n.argv[0]: n.argv[1:] for n in attempt.notes if n.kind == "fetched"}
        number = 0
        for one in self._offers:
            if one.script is None:
                continue
            if one.offer.program:
                said = f"it does not end as logged at event {self._step.index}"
                one.worked = all(call.key != one.call.key for call in attempt.standins)
            else:
                status, said = (*ends.get(str(number), ()), "", "")[:2]
                number += 1
                if not status:
                    continue  # the command did not get that far
                said = f"it failed at event {self._step.index}: {said}"
                # A fixer also fails for what it cannot fix.
                one.worked = status == "0" or bool(one.offer.scope.select(otherwise))
            use = use_of(self._context, one.offer.tool)
            if one.worked:
                use.versions[one.script.version] = one.script.wanted
            else:
                use.problem = one_line(one.refusal or said, 300)
        return Fetching(self._offers, otherwise)

    def give_up(self, trouble: str) -> None:
        for one in self._offers:
            if one.script:
                problem = f"with it, event {self._step.index} does not end as logged: {trouble}"
                use_of(self._context, one.offer.tool).problem = one_line(problem, 300)

    def _text(self, offer: Offer, script: Script) -> str:
        if not script.narrow or self._plain.changed:  # then the files may be others at the call
            return script.text
        event = self._step.event
        free = {*self._in_doubt(), *event.stale, *(diff.path for diff in event.diffs or ())}
        files = offer.scope.select(sorted(path for path in free if path in self._plain.after))
        few = 0 < len(files) <= _MAX_NAMED
        return f"{script.narrow} {shlex.join(files)}" if few else script.text

    def _in_doubt(self) -> Iterable[str]:
        """What the plain attempt would put in doubt, as found on a copy of what is known."""
        if self._doubted is None:
            context, state, index = self._context, self._context.state, self._step.index
            state = msgspec.structs.replace(
                state,
                files=state.files.copy_records(),
                standins=msgspec.convert(msgspec.to_builtins(state.standins), StandinsState),
                commits=copy.copy(state.commits),
                remarks=[],
                advice=[],
            )
            space = context.space.view(self._plain.after)
            other = dataclasses.replace(context, space=space, state=state, trace=None)
            effects = Effects(other, self._step, self._plain)
            effects.undo_damage({})
            effects.enter({})
            self._doubted = {
                path
                for path, record in other.ledger.records.items()
                if any(doubt.event == index for doubt in record.doubts)
            }
        return self._doubted
