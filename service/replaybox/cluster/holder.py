"""A worker's activities. Only ids and reasons leave them, since Temporal keeps what it is told."""

import asyncio
import time
from collections.abc import Awaitable
from contextlib import suppress
from typing import TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError

from replaybox.cluster.dispatch import Dispatcher
from replaybox.cluster.workflow import Recovery, Turn
from replaybox.core.metrics import Metrics
from replaybox.jobs.run import Log, Run, describe, origin
from replaybox.jobs.runner import abandon
from replaybox.jobs.service import Service
from replaybox.store.errors import LeaseLostError
from replaybox.store.states import ACTIVE, Move, State

T = TypeVar("T")

BEATS_PER_LEASE = 5
_SLICE_SECONDS = 1.0  # quick batches share an activity, which costs round trips and six events


class Holder:
    def __init__(self, service: Service, queue: str, log: Log, metrics: Metrics) -> None:
        """`queue` is the one that only this worker serves."""
        assert isinstance(service.runner, Dispatcher)
        self._service, self._queue, self._log, self._metrics = service, queue, log, metrics
        self._dispatcher = service.runner
        self._records = service.store.records
        self._runs: dict[str, Run] = {}  # by turn

    def counts(self) -> tuple[int, int]:
        return 0, len(self._runs)

    @activity.defn
    async def hold(self, turn: Turn) -> bool:
        """Keep the job, and its container, on this worker. Returns whether it has stopped."""
        return await self._beating(self._hold(turn))

    @activity.defn
    async def advance(self, turn: str) -> bool:
        """Run one or more batches. Returns whether any are left for this turn."""
        return await self._beating(asyncio.to_thread(self._advance, turn))

    async def _hold(self, turn: Turn) -> bool:
        began = time.monotonic()
        claiming = asyncio.ensure_future(asyncio.to_thread(self._claim, turn))
        try:
            if run := await asyncio.shield(claiming):
                info = activity.info()
                workflow = activity.client().get_workflow_handle(info.workflow_id or "")
                await workflow.signal(Recovery.held, args=[turn.id, self._queue])
                await asyncio.to_thread(run.ended.wait)
        finally:
            # A worker that wakes past its lease is cancelled just as its run ends by itself.
            await asyncio.shield(self._let_go(claiming, turn))
        return await asyncio.to_thread(self._settle, turn, began if run else None)

    async def _let_go(self, claiming: Awaitable[Run | None], turn: Turn) -> None:
        if await claiming:
            await asyncio.to_thread(self._release, turn)

    def _claim(self, turn: Turn) -> Run | None:
        """Raising the fence shuts out whoever had the job before, dead or only paused."""
        service = self._service
        job = self._records.get(turn.job)
        if job is None or job.run != turn.run or job.state not in ACTIVE:
            return None
        service.docker.check()  # without it, leave the job to another worker
        with suppress(LeaseLostError):
            if job.state == State.RUNNING:
                attempts = job.attempts + 1
                if attempts >= service.settings.max_attempts:
                    abandon(self._records, job, attempts, self._log, self._metrics)
                    return None
                job = self._records.write(job, move=Move.REQUEUE, attempts=attempts)
                self._log("job adopted", job=job.id, attempts=attempts)
                self._metrics.job_retried()
            job = self._records.write(job, move=Move.START, holder=service.store.presence.name)
            self._log("job started", job=job.id, run=job.run, checkpoint=job.checkpoints)
            run = Run(service.store, service.docker, service.settings, job, self._log)
            self._runs[turn.id] = run
            return run
        return None

    def _advance(self, turn: str) -> bool:
        deadline = time.monotonic() + _SLICE_SECONDS
        while (run := self._runs.get(turn)) and (state := run.advance()):
            if state == State.QUEUED:
                self._metrics.job_retried()
            if state != State.RUNNING or time.monotonic() > deadline:
                return state == State.RUNNING
        return False

    def _release(self, turn: Turn) -> None:
        run = self._runs.pop(turn.id)
        while not run.ended.is_set():
            run.stop()
            run.ended.wait(0.2)
        self._log("job released", job=turn.job)

    def _settle(self, turn: Turn, began: float | None) -> bool:
        job = self._records.get(turn.job)
        if job and job.run == turn.run and job.state in ACTIVE:
            return False
        if job:
            self._dispatcher.dispatch(job.owner)  # its seat is free
            if (
                began
                and job.state not in ACTIVE
                and job.holder == self._service.store.presence.name
            ):
                self._metrics.job_ended(job.state.value, time.monotonic() - began)
        return True

    async def _beating(self, work: Awaitable[T]) -> T:
        task = asyncio.ensure_future(work)
        try:
            while not task.done():
                activity.heartbeat()
                pause = self._service.settings.lease_seconds / BEATS_PER_LEASE
                await asyncio.wait([task], timeout=pause)
            return task.result()
        except asyncio.CancelledError:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            raise
        except Exception as error:
            reason = describe(error).reason
            self._log("activity failed", reason=reason, where=origin(error))
        raise ApplicationError(reason)  # out here, so that the error's text is not chained to it
