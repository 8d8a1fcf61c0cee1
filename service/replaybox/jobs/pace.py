"""Tells which command a replay is at, and how long the rest may take."""

import bisect
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from replaybox.core.text import one_line
from replaybox.jobs.model import sendable
from replaybox.logs.events import Bash

if TYPE_CHECKING:
    from replaybox.plan.plan import Plan

_COMMAND_WEIGHT = 20  # a command costs about as much as this many other events
_BETWEEN_NEWS = 0.02  # seconds
_WARM_UP = 2.0  # seconds before the pace says anything


class Pace:
    def __init__(self, plan: "Plan", start: int, now: Callable[[], float] = time.monotonic) -> None:
        self._plan, self._now, self._began = plan, now, now()
        heads = plan.timeline.heads
        self._commands = sorted(
            index
            for index, decision in plan.decided.items()
            if decision.action == "execute" and heads[index].kind is Bash
        )
        self._start = self._work_before(start)
        # Each checkpoint, and each side of a command.
        self._stops = {batch.stop for batch in plan.batches}
        self._stops.update(self._commands, (index + 1 for index in self._commands))
        self._due = self._began

    def is_news(self, done: int, total: int) -> bool:
        """Most events take less time than telling of them would."""
        if done in self._stops or done == total or self._now() >= self._due:
            self._due = self._now() + _BETWEEN_NEWS
            return True
        return False

    def command(self, index: int) -> str:
        """The start of what this event runs; empty if it runs nothing."""
        decision = self._plan.decided.get(index)
        event = self._plan.timeline[index] if decision and decision.action == "execute" else None
        if decision is None or not isinstance(event, Bash):
            return ""
        line = one_line((decision.command or event.command)[:400], 80)
        return sendable("".join(letter if letter.isprintable() else "?" for letter in line))

    def seconds_left(self, done: int, total: int) -> int:
        """0 while it is too early to tell."""
        spent, work = self._now() - self._began, self._work_before(done)
        if spent < _WARM_UP or work <= self._start or done >= total:
            return 0
        return max(1, round(spent * (self._work_before(total) - work) / (work - self._start)))

    def _work_before(self, index: int) -> int:
        return index + _COMMAND_WEIGHT * bisect.bisect_left(self._commands, index)
