"""Words that the user typed while the agent worked. Up to four records hold each message."""

from collections.abc import Callable

import msgspec

from replaybox.core.patterns import regex
from replaybox.logs.entries import LogEntry

# The client queues its own notices and the user's slash commands too.
NO_MESSAGE = regex(r'\s*(?:$|<[a-z][\w-]*[ >]|\{"task_id"|/[\w:-]+(?:\s|$))')


class Queue(msgspec.Struct, gc=False):
    """Gives each message one entry, at the time when it was typed.

    `add` makes a message's entry, and returns its place among the log's `entries`.
    """

    _waiting: list[tuple[str, int]] = []
    _taken: list[tuple[str, int]] = []

    def operate(
        self, operation: str, text: str, entries: list[LogEntry], add: Callable[[str], int]
    ) -> None:
        if operation == "enqueue" and not NO_MESSAGE.match(text):
            self._waiting.append((text.strip(), add(text)))
        elif operation == "remove" and self._waiting:
            named = (n for n, (said, _) in enumerate(self._waiting) if said == text.strip())
            if (at := next(named, None if text else 0)) is not None:
                self._taken.append(self._waiting.pop(at))
        elif operation == "popAll":  # the user took them back, to edit them
            for _, place in self._waiting:
                entries[place].kind = "other"
            self._waiting.clear()

    def deliver(
        self, text: str, key: str | None, entries: list[LogEntry], add: Callable[[str], int]
    ) -> None:
        """The agent was shown the message. A fork copies only this record, so it gives the key."""
        if NO_MESSAGE.match(text):
            return
        place = self._pop(text.strip())
        entry = entries[add(text) if place is None else place]
        entry.key = key or entry.key

    def begin_turn(self, prompt: str, entries: list[LogEntry]) -> None:
        """Messages that waited until the agent was done became this prompt."""
        lines = f"\n{prompt.strip()}\n"
        for said, place in (*self._taken, *self._waiting):
            if f"\n{said}\n" in lines:
                entries[place].kind = "other"
        self._waiting = [pair for pair in self._waiting if entries[pair[1]].kind != "other"]
        self._taken.clear()

    def _pop(self, text: str) -> int | None:
        for messages in (self._taken, self._waiting):
            for at, (said, _) in enumerate(messages):
                if said == text:
                    return messages.pop(at)[1]
        return None
