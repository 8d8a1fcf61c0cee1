"""Runs this process's jobs in fair turns, tries them again, and takes over orphaned ones."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec

from replaybox.core.errors import SandboxError
from replaybox.core.login import Login
from replaybox.core.metrics import Metrics
from replaybox.jobs import advice
from replaybox.jobs.health import Check
from replaybox.jobs.model import KIND, Failure, JobStatus, Spec
from replaybox.jobs.queue import FairQueue, Ticket
from replaybox.jobs.run import Log, Run, origin
from replaybox.sandbox import Docker
from replaybox.settings import Settings
from replaybox.store.errors import LeaseLostError, StoreError
from replaybox.store.records import Job, Records
from replaybox.store.states import Move, State
from replaybox.store.store import Store

_STOP_SECONDS = 10.0
POLL_SECONDS = 0.2


class Runner:
    def __init__(
        self,
        store: Store,
        docker: Docker,
        settings: Settings,
        log: Log,
        metrics: Metrics | None,
        *,
        served: bool,
        login: Login | None = None,
    ) -> None:
        self.served = served
        self.login = None if served else login
        self.holder = store.presence.name  # of a job that is queued here
        self._store = store
        self._records = store.records
        self._docker = docker
        self._settings = settings
        self._log = log
        self._metrics = metrics
        self._queue = FairQueue(
            settings.workers, settings.running_per_caller, settings.queued_per_caller
        )
        self._admitting = threading.Lock()
        self._lock = threading.Lock()
        self._runs: dict[Run, str] = {}
        self._dropped: set[tuple[str, int]] = set()  # by id and fence
        self._closed = False

    def admit(self, spec: Spec) -> None:
        """Refuse at once what no run could do."""
        if spec.image:
            self._docker.require_toolchain(spec.image)
        if spec.fetch_tools and not spec.dry_run:
            self._docker.require_fetching()
        if spec.classifier:
            advice.require(spec.classifier, self.login)

    @contextmanager
    def admission(self, owner: str) -> Iterator[None]:
        """Holds room in the queue for one job, which the block submits; or raises `LimitError`."""
        with self._admitting:
            self._queue.require_room(owner)
            yield

    def submit(self, job: Job, *, first: bool = False) -> None:
        def start(ticket: Ticket) -> None:
            # A daemon, so that an image build that is deaf to `stop` cannot hold up the exit.
            threading.Thread(target=self._work, args=(job, ticket), daemon=True).start()

        self._queue.enter(Ticket(job.owner, start, job.id), first=first)

    @contextmanager
    def slot(self, owner: str, wanted: Callable[[], bool] = lambda: True) -> Iterator[None]:
        """Wait in turn for the right to one sandbox, while it is `wanted`."""
        granted = threading.Event()
        ticket = Ticket(owner, lambda _: granted.set())
        with self._admitting:
            self._queue.require_room(owner)
            self._queue.enter(ticket)
        try:
            while not granted.wait(POLL_SECONDS):
                self._require_wanted(wanted)
            yield
        finally:
            self._queue.leave(ticket)

    def _require_wanted(self, wanted: Callable[[], bool]) -> None:
        if self._queue.closed or not wanted():
            raise SandboxError(
                "The call or the server stopped before a sandbox was free. Try again.",
                reason="STOPPING",
            )

    def counts(self) -> tuple[int, int]:
        """How many are queued, and how many running."""
        return self._queue.counts()

    def checks(self) -> list[Check]:
        """Of what this runner needs besides Docker and the store."""
        return []

    def attends(self, job: Job) -> bool:
        """Whether anyone is left to move this queued or running job on."""
        return (job.id, job.fence) not in self._dropped and self._store.presence.alive(job.holder)

    def adopt(self) -> None:
        """Take over every job that has lost its process."""
        for job in self._records.unfinished(KIND):
            if job.state == State.INTERRUPTED or not self.attends(job):
                self.rescue(job)

    def rescue(self, job: Job) -> None:
        """A server takes the unattended job over. Any other process leaves it to its user."""
        # Counted, or a job that kills its server would do so for ever.
        attempts = job.attempts + (job.state == State.RUNNING)
        with suppress(LeaseLostError):
            if not self.served:
                self._records.write(job, move=Move.INTERRUPT, attempts=attempts)
            elif attempts >= self._settings.max_attempts:
                abandon(self._records, job, attempts, self._log, self._metrics)
            elif not self._queue.closed:
                holder = self._store.presence.name
                taken = self._records.write(
                    job, move=Move.REQUEUE, holder=holder, attempts=attempts
                )
                self._log("job adopted", job=job.id, attempts=attempts)
                if self._metrics and job.state == State.RUNNING:
                    self._metrics.job_retried()
                self.submit(taken)

    def stop(self, job: str | None = None) -> None:
        """End this job's run, or every run, and remove its container."""
        for ticket in self._queue.waiting():
            if ticket.job == job:
                self._queue.leave(ticket)
        with self._lock:
            runs = [run for run, running in self._runs.items() if job in (None, running)]
        for run in runs:
            run.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for run in runs:
            run.ended.wait(deadline - time.monotonic())

    def close(self, seconds: float = 0) -> None:
        """Give running jobs this long to end, then hand back the rest and leave no container."""
        self._queue.close(seconds)
        with self._lock:
            self._closed = True
        # A server's jobs stay queued, so that their watchers wait for the next server.
        move = Move.REQUEUE if self.served else Move.INTERRUPT
        try:
            for job in self._records.held_by(self._store.presence.name):
                if job.state != move.target:
                    with suppress(LeaseLostError):
                        self._records.write(job, move=move)
        except StoreError as error:
            # Whoever looks next finds the holder gone, and sees to the jobs then.
            self._log("jobs left active", reason=error.reason)
        self.stop()

    def _work(self, job: Job, ticket: Ticket) -> None:
        try:
            with self._lock:
                if self._closed:
                    return
                job = self._records.write(job, move=Move.START)
                run = Run(self._store, self._docker, self._settings, job, self._log, self.login)
                self._runs[run] = job.id
            self._execute(job, run)
        except LeaseLostError:
            pass  # it was cancelled
        except Exception as error:
            # Not even its failure could be recorded, as on a full disk.
            self._dropped.add((job.id, job.fence))
            self._log("job dropped", job=job.id, where=origin(error))
        finally:
            self._queue.leave(ticket)

    def _execute(self, job: Job, run: Run) -> None:
        self._log("job started", job=job.id, run=job.run)
        began = time.monotonic()
        try:
            while (state := run.advance()) == State.RUNNING:
                pass
        finally:
            with self._lock:
                del self._runs[run]
        if state is None and not self._closed:
            state = State.CANCELLED
        if state == State.QUEUED:
            again = self._records.get(job.id)
            if again and again.fence == job.fence + 1:
                self.submit(again, first=True)
            if self._metrics:
                self._metrics.job_retried()
        elif state and self._metrics:
            self._metrics.job_ended(state.value, time.monotonic() - began)


def abandon(records: Records, job: Job, attempts: int, log: Log, metrics: Metrics | None) -> None:
    message = (
        f"The server stopped {attempts} times while it ran the same batch of this job. "
        "Look in the server's log for the cause, such as too little memory, then resume."
    )
    status = JobStatus(failure=Failure("TOO_MANY_ATTEMPTS", message, bad_input=False))
    records.write(job, move=Move.FAIL, status=msgspec.msgpack.encode(status))
    log("job failed", job=job.id, reason="TOO_MANY_ATTEMPTS")
    if metrics:
        metrics.job_ended(State.FAILED.value, 0.0)
