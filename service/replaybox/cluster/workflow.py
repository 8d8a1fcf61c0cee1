"""A recovery as Temporal sees it. Temporal replays this code, so it must stay deterministic.

One turn gives the job to one worker. Its `hold` activity takes one of that worker's slots, keeps
the container and beats; `advance` activities then go to that worker's own queue. If either fails,
the next turn starts from the last checkpoint.
"""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

_LONGEST = timedelta(days=30)  # heartbeats, not this, find a dead worker
_ONCE = RetryPolicy(maximum_attempts=1)
_MOST_EVENTS = 20_000  # Temporal ends a history at 51,200, and a new one costs a fresh container
_PAUSE_SECONDS = 0.5


@dataclass(frozen=True)
class Order:
    job: str
    run: int
    lease_seconds: float


@dataclass(frozen=True)
class Turn:
    id: str
    job: str
    run: int


def holds_queue(cluster: str) -> str:
    return f"{cluster}-jobs"


@workflow.defn(name="recovery")
class Recovery:
    def __init__(self) -> None:
        self._queues: dict[str, str] = {}  # of the worker that took each turn

    @workflow.signal
    def held(self, turn: str, queue: str) -> None:
        self._queues[turn] = queue

    @workflow.run
    async def run(self, order: Order) -> None:
        while not await self._turn(order):
            if _too_long():
                workflow.continue_as_new(order)
            await workflow.sleep(_PAUSE_SECONDS)

    async def _turn(self, order: Order) -> bool:
        """Whether the job has stopped."""
        turn = Turn(workflow.uuid4().hex, order.job, order.run)
        lease = timedelta(seconds=order.lease_seconds)
        hold = workflow.start_activity(
            "hold",
            turn,
            task_queue=holds_queue(workflow.info().task_queue),
            start_to_close_timeout=_LONGEST,
            heartbeat_timeout=lease,
            retry_policy=_ONCE,
        )
        await workflow.wait_condition(lambda: turn.id in self._queues or hold.done())
        while not hold.done():
            batches = workflow.start_activity(
                "advance",
                turn.id,
                task_queue=self._queues[turn.id],
                schedule_to_start_timeout=lease,
                start_to_close_timeout=_LONGEST,
                heartbeat_timeout=lease,
                retry_policy=_ONCE,
            )
            await workflow.wait([hold, batches], return_when="FIRST_COMPLETED")
            if not batches.done():
                batches.cancel()
            elif batches.exception() or _too_long():
                hold.cancel()
            elif batches.result():
                continue
            await workflow.wait([hold, batches])
        return not hold.cancelled() and not hold.exception() and bool(hold.result())


def _too_long() -> bool:
    return workflow.info().get_current_history_length() > _MOST_EVENTS
