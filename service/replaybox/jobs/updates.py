"""A running job's writes to its record, with progress and messages gathered between them."""

import threading
import time
from typing import Any, Literal

import msgspec

from replaybox.jobs.model import JobStatus, Message, Phase, sendable
from replaybox.store.errors import LeaseLostError
from replaybox.store.records import Job, Records

_BATCH_CHARACTERS = 100_000  # a batch must fit in one message of a watch
_MOST_WAITING = 20_000


class JobUpdates:
    def __init__(self, records: Records, job: Job) -> None:
        self._records = records
        self._job = job
        self._lock = threading.RLock()
        self._messages: list[Message] = []
        self._written: JobStatus | None = None
        self._written_at = time.monotonic()
        self.status = JobStatus()

    def progress(
        self, phase: Phase, done: int = 0, total: int = 0, command: str = "", seconds_left: int = 0
    ) -> None:
        self.status = JobStatus(phase, done, total, command=command, seconds_left=seconds_left)

    def say(self, kind: Literal["info", "trace"], text: str) -> None:
        with self._lock:
            self._messages.append(Message(kind, sendable(text)))
            if len(self._messages) >= _MOST_WAITING:
                self.write()

    def write(self, status: JobStatus | None = None, **changes: Any) -> None:
        """One fenced transaction: what has gathered, and `changes` as for `Records.write`."""
        with self._lock:
            status = status or self.status
            self._records.write(
                self._job,
                status=msgspec.msgpack.encode(status),
                messages=_batches(self._messages),
                **changes,
            )
            self._messages, self._written, self._written_at = [], status, time.monotonic()

    def tick(self, seconds: float) -> None:
        """Publish news that is this old, and raise if the lease is lost."""
        with self._lock:
            if time.monotonic() - self._written_at < seconds:
                return
            if self._messages or self.status != self._written:
                self.write()
                return
        current = self._records.get(self._job.id)
        if current is None or current.fence != self._job.fence:
            raise LeaseLostError(self._job.id)


def _batches(messages: list[Message]) -> list[bytes]:
    batches: list[list[Message]] = []
    room = 0
    for message in messages:
        if room <= 0:
            batches.append([])
            room = _BATCH_CHARACTERS
        batches[-1].append(message)
        room -= len(message.text) + 8
    return [msgspec.msgpack.encode(batch) for batch in batches]
