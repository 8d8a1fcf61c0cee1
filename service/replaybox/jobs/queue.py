"""Shares a few sandboxes between callers, so that none can starve the rest."""

import threading
from collections import Counter, deque
from collections.abc import Callable

from msgspec import Struct

from replaybox.core.errors import LimitError


class Ticket(Struct, eq=False):
    owner: str
    start: Callable[["Ticket"], object]  # called with the queue locked, so it must not block
    job: str = ""


def queue_full(most: int) -> LimitError:
    return LimitError(
        f"You already have {most} jobs waiting, which is the limit "
        "(REPLAYBOX_QUEUED_PER_CALLER). Let one start, or cancel one, and try again.",
        reason="QUEUE_FULL",
    )


class FairQueue:
    """A free slot goes to the caller with the fewest running, then to the least lately served."""

    def __init__(self, slots: int, running_per_caller: int, queued_per_caller: int) -> None:
        self._slots = slots
        self._most_running = running_per_caller
        self._most_queued = queued_per_caller
        self._changed = threading.Condition()
        self._waiting: dict[str, deque[Ticket]] = {}
        self._running: set[Ticket] = set()
        self._last_turn: dict[str, int] = {}
        self._turns = 0
        self.closed = False

    def require_room(self, owner: str) -> None:
        with self._changed:
            starts = len(self._running) < self._slots and self._busy()[owner] < self._most_running
            if not starts and len(self._waiting.get(owner, ())) >= self._most_queued:
                raise queue_full(self._most_queued)

    def enter(self, ticket: Ticket, *, first: bool = False) -> None:
        with self._changed:
            line = self._waiting.setdefault(ticket.owner, deque())
            line.insert(0 if first else len(line), ticket)
            self._dispatch()

    def leave(self, ticket: Ticket) -> None:
        """Give up the ticket's slot, or its place in line."""
        with self._changed:
            self._running.discard(ticket)
            if ticket in (line := self._waiting.get(ticket.owner, deque())):
                line.remove(ticket)
            self._dispatch()
            self._changed.notify_all()

    def waiting(self) -> list[Ticket]:
        with self._changed:
            return [ticket for line in self._waiting.values() for ticket in line]

    def counts(self) -> tuple[int, int]:
        with self._changed:
            return sum(map(len, self._waiting.values())), len(self._running)

    def close(self, seconds: float) -> None:
        """Start nothing more, and wait this long at most for the slots to be given up."""
        with self._changed:
            self.closed = True
            self._changed.wait_for(lambda: not self._running, seconds)

    def _busy(self) -> Counter[str]:
        return Counter(ticket.owner for ticket in self._running)

    def _dispatch(self) -> None:
        while not self.closed and len(self._running) < self._slots:
            busy = self._busy()
            ready = [
                (busy[owner], self._last_turn.get(owner, 0), arrival, owner)
                for arrival, (owner, line) in enumerate(self._waiting.items())
                if line and busy[owner] < self._most_running
            ]
            if not ready:
                return
            ticket = self._waiting[min(ready)[-1]].popleft()
            self._turns += 1
            self._last_turn[ticket.owner] = self._turns
            self._running.add(ticket)
            ticket.start(ticket)
