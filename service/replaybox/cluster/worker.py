"""Polls Temporal for work until it is told to stop."""

import asyncio
import signal
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from functools import partial

from temporalio.worker import Worker

from replaybox.cluster.holder import BEATS_PER_LEASE, Holder
from replaybox.cluster.temporal import cluster_queue, connect, unreachable
from replaybox.cluster.workflow import Recovery, holds_queue
from replaybox.jobs.service import Service

_HAND_BACK_SECONDS = 5


def own_queue(service: Service) -> str:
    return f"{cluster_queue(service.store)}-{service.store.presence.name}"


async def poll(service: Service, holder: Holder, tell: Callable[[str], object]) -> None:
    """Until SIGINT or SIGTERM. Running jobs then get time to end, and the rest are handed back."""
    settings, queue = service.settings, cluster_queue(service.store)
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(4 * settings.workers + 4))
    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, stop.set)
    # A paused worker swallows a task for each poll that it has open, which then costs a lease.
    worker = partial(
        Worker,
        await connect(settings),
        build_id="replaybox",  # the default hashes every module that is loaded
        max_concurrent_activity_task_polls=1,
        max_concurrent_workflow_task_polls=2,
        max_heartbeat_throttle_interval=timedelta(seconds=settings.lease_seconds / BEATS_PER_LEASE),
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=1),
    )
    holds = worker(
        task_queue=holds_queue(queue),
        activities=[holder.hold],
        max_concurrent_activities=settings.workers,
        graceful_shutdown_timeout=timedelta(seconds=settings.drain_seconds + _HAND_BACK_SECONDS),
    )
    others = [
        worker(task_queue=queue, workflows=[Recovery]),
        worker(task_queue=own_queue(service), activities=[holder.advance]),
    ]
    running = [asyncio.create_task(each.run()) for each in (holds, *others)]
    tell("working")
    stopping = asyncio.create_task(stop.wait())
    ended, _ = await asyncio.wait([stopping, *running], return_when="FIRST_COMPLETED")
    if stopping not in ended:
        error = ended.pop().exception()
        raise unreachable(settings, error or "it stopped answering") from error
    tell("stopping")
    draining = asyncio.create_task(holds.shutdown())
    await asyncio.wait([draining], timeout=settings.drain_seconds)
    await asyncio.to_thread(service.runner.close)  # each run then finds that its lease is gone
    # With Temporal away these would wait for it, and the jobs are safe in the store by now.
    closing = [asyncio.create_task(each.shutdown()) for each in others]
    await asyncio.wait([draining, *closing], timeout=2 * _HAND_BACK_SECONDS)
