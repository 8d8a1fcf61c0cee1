"""The way to Temporal, also from threads."""

import asyncio
import logging
import threading
from concurrent.futures import Future, wait
from datetime import timedelta
from functools import cache

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import RPCError

from replaybox.cluster.workflow import Order, Recovery
from replaybox.core.errors import ReplayboxError
from replaybox.jobs.health import Check
from replaybox.jobs.run import Log
from replaybox.settings import Settings
from replaybox.store.store import Store

_CALL_SECONDS = 3.0


@cache
def _quiet_runtime() -> Runtime:
    """The SDK's own lines are not JSON. What matters of them is logged where it is caught."""
    logging.getLogger("temporalio").addHandler(logging.NullHandler())
    return Runtime(telemetry=TelemetryConfig(logging=None))


def cluster_queue(store: Store) -> str:
    """Named after the store, so that several clusters can share a namespace."""
    return f"replaybox-{store.identity()}"


async def connect(settings: Settings, *, lazy: bool = False) -> Client:
    """The namespace, TLS and an API key come from Temporal's own TEMPORAL_* variables."""
    try:
        config = ClientConfig.load_client_connect_config(disable_file=True)
        config["target_host"] = settings.temporal
        return await Client.connect(**config, lazy=lazy, runtime=_quiet_runtime())
    except RuntimeError as error:
        raise unreachable(settings, error) from error


def unreachable(settings: Settings, cause: object) -> ReplayboxError:
    return ReplayboxError(
        f"Cannot reach Temporal at {settings.temporal}: {str(cause)[:200] or 'no answer'}. Check "
        "that it is running, and check REPLAYBOX_TEMPORAL and TEMPORAL_NAMESPACE.",
        reason="NO_TEMPORAL",
    )


class Temporal:
    """Starts workflows without waiting, so that an outage of Temporal holds up no call."""

    def __init__(self, settings: Settings, queue: str, log: Log) -> None:
        self._settings, self._queue, self._log = settings, queue, log
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, name="temporal", daemon=True).start()
        connecting = asyncio.run_coroutine_threadsafe(connect(settings, lazy=True), self._loop)
        self._client = connecting.result()
        self._starting: dict[Order, Future[None]] = {}

    def start(self, job: str, run: int) -> None:
        """Does nothing if that run's workflow is open already."""
        order = Order(job, run, self._settings.lease_seconds)
        starting = asyncio.run_coroutine_threadsafe(self._start(order), self._loop)
        self._starting[order] = starting
        starting.add_done_callback(lambda _: self._starting.pop(order, None))

    def checks(self) -> list[Check]:
        """Only warnings: meanwhile jobs wait, and all other calls work."""
        asking = asyncio.run_coroutine_threadsafe(self._workers(), self._loop)
        try:
            count = asking.result()
        except (RPCError, RuntimeError, TimeoutError) as error:
            return [Check("temporal", "warning", str(unreachable(self._settings, error)))]
        if not count:
            return [Check("temporal", "warning", "no worker has called; run `replaybox worker`")]
        return [Check("temporal", "ok", f"workers seen in the last five minutes: {count}")]

    def flush(self) -> None:
        wait(list(self._starting.values()), _CALL_SECONDS)

    async def _start(self, order: Order) -> None:
        try:
            await self._client.start_workflow(
                Recovery.run,
                order,
                id=f"{self._queue}-{order.job}-{order.run}",
                task_queue=self._queue,
                id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
                task_timeout=timedelta(seconds=min(order.lease_seconds, 10)),
            )
        except (RPCError, RuntimeError):
            self._log("workflow not started", job=order.job, reason="NO_TEMPORAL")

    async def _workers(self) -> int:
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self._queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        async with asyncio.timeout(_CALL_SECONDS):
            return len((await self._client.workflow_service.describe_task_queue(request)).pollers)
