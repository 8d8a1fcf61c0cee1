"""A cluster's stand-in for the runner: it hands recoveries to Temporal and runs none itself."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress

from replaybox.cluster.temporal import Temporal, cluster_queue
from replaybox.core.login import Login
from replaybox.core.metrics import Metrics
from replaybox.jobs.health import Check
from replaybox.jobs.model import KIND
from replaybox.jobs.queue import queue_full
from replaybox.jobs.run import Log
from replaybox.jobs.runner import POLL_SECONDS, Runner
from replaybox.sandbox import Docker
from replaybox.settings import Settings
from replaybox.store.errors import LeaseLostError, StoreError
from replaybox.store.postgres import Postgres
from replaybox.store.records import Job
from replaybox.store.seats import UNSEATED, Seats
from replaybox.store.states import Move, State
from replaybox.store.store import Store


class Dispatcher(Runner):
    """The database is the truth, and workflows are started from it, again if need be.

    Only a job with a seat gets a workflow, so one caller cannot fill Temporal's queue.
    """

    def __init__(
        self,
        store: Store,
        docker: Docker,
        settings: Settings,
        log: Log,
        metrics: Metrics | None,
        *,
        served: bool,
        login: Login | None = None,  # of no use: jobs run on other machines
    ) -> None:
        super().__init__(store, docker, settings, log, metrics, served=True)
        assert isinstance(store.database, Postgres)
        self.holder = UNSEATED
        self._seats = Seats(store.database, settings.running_per_caller)
        self._temporal = Temporal(settings, cluster_queue(store), log)
        self._commands_waiting: list[str] = []  # their owners
        self._counts = 0, 0
        self._reminded = 0.0

    @contextmanager
    def admission(self, owner: str) -> Iterator[None]:
        # One thread at a time, since the block needs a second connection from the pool.
        with self._admitting, self._seats.counting(owner) as waiting:
            if waiting + self._commands_waiting.count(owner) >= self._settings.queued_per_caller:
                raise queue_full(self._settings.queued_per_caller)
            yield

    def submit(self, job: Job, *, first: bool = False) -> None:
        self.dispatch(job.owner)

    def dispatch(self, owner: str) -> None:
        with suppress(StoreError):  # `adopt` comes round again
            for job, run in self._seats.fill(owner):
                self._temporal.start(job, run)

    @contextmanager
    def slot(self, owner: str, wanted: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """A command streams to its caller, so it runs on the server that was called."""

        def wait() -> None:
            time.sleep(POLL_SECONDS)
            self._require_wanted(wanted)

        with ExitStack() as stack:
            with self.admission(owner):
                self._commands_waiting.append(owner)
            try:
                stack.callback(self.dispatch, owner)
                stack.enter_context(self._seats.borrowed(owner, wait))
            finally:
                self._commands_waiting.remove(owner)
            stack.enter_context(super().slot(owner, wanted))
            yield

    def counts(self) -> tuple[int, int]:
        """Of the whole cluster."""
        return self._counts

    def checks(self) -> list[Check]:
        return self._temporal.checks()

    def attends(self, job: Job) -> bool:
        return True

    def adopt(self) -> None:
        """Make up for a server that died between two steps, or a Temporal that lost its data."""
        unfinished = self._records.unfinished(KIND)
        running = sum(job.state == State.RUNNING for job in unfinished)
        self._counts = len(unfinished) - running, running
        for job in unfinished:
            if job.state == State.INTERRUPTED:  # in a store that was copied here
                with suppress(LeaseLostError):
                    self._records.write(job, move=Move.REQUEUE, holder=UNSEATED)
        for owner in {job.owner for job in unfinished if job.holder == UNSEATED}:
            self.dispatch(owner)
        quiet_since = time.time() - self._settings.lease_seconds
        if self._reminded < quiet_since:
            self._reminded = time.time()
            for job in unfinished:
                if job.holder != UNSEATED and job.updated / 1e9 < quiet_since:
                    self._temporal.start(job.id, job.run)

    def close(self, seconds: float = 0) -> None:
        super().close(seconds)
        self._temporal.flush()
