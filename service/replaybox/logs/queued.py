"""Words that the user typed while the agent worked. Up to four records hold each message."""

import re
from collections.abc import Callable

from replaybox.logs.entries import LogEntry

# The client queues its own notices and the user's slash commands too.
NO_MESSAGE = re.compile(r'\s*(?:$|<[a-z][\w-]*[ >]|\{"task_id"|/[\w:-]+(?:\s|$))')


class Queue:
    """Gives each message one entry, at the time when it was typed."""

    def __init__(self, add: Callable[[str], LogEntry]) -> None:
        self._add = add
        self._waiting: list[tuple[str, LogEntry]] = []
        self._taken: list[tuple[str, LogEntry]] = []

    def operate(self, operation: str, text: str) -> None:
        if operation == "enqueue" and not NO_MESSAGE.match(text):
            self._waiting.append((text.strip(), self._add(text)))
        elif operation == "remove" and self._waiting:
            named = (n for n, (said, _) in enumerate(self._waiting) if said == text.strip())
            if (at := next(named, None if text else 0)) is not None:
                self._taken.append(self._waiting.pop(at))
        elif operation == "popAll":  # the user took them back, to edit them
            for _, entry in self._waiting:
                entry.kind = "other"
            self._waiting.clear()

    def deliver(self, text: str, key: str | None) -> None:
        """The agent was shown the message. A fork copies only this record, so it gives the key."""
        if NO_MESSAGE.match(text):
            return
        entry = self._pop(text.strip()) or self._add(text)
        entry.key = key or entry.key

    def begin_turn(self, prompt: str) -> None:
        """Messages that waited until the agent was done became this prompt."""
        lines = f"\n{prompt.strip()}\n"
        for said, entry in (*self._taken, *self._waiting):
            if f"\n{said}\n" in lines:
                entry.kind = "other"
        self._waiting = [pair for pair in self._waiting if pair[1].kind != "other"]
        self._taken.clear()

    def _pop(self, text: str) -> LogEntry | None:
        for messages in (self._taken, self._waiting):
            for at, (said, _) in enumerate(messages):
                if said == text:
                    return messages.pop(at)[1]
        return None
