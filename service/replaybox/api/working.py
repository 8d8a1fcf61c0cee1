"""Hosting a worker, with the same log, metrics and readiness as a server."""

import asyncio
from contextlib import ExitStack, closing

from replaybox.api.listening import parse_address
from replaybox.api.monitoring import Monitor, json_log
from replaybox.core.errors import BadInputError, ReplayboxError, needs_extra
from replaybox.jobs.service import Service
from replaybox.settings import Settings


def work(settings: Settings) -> None:
    """Run recoveries until SIGINT or SIGTERM."""
    if not settings.temporal:
        raise BadInputError(
            "A worker belongs to a cluster. Set REPLAYBOX_DATABASE_URL, REPLAYBOX_BLOBS_URL and "
            "REPLAYBOX_TEMPORAL, as docs/operations.md shows. On one machine, `replaybox serve` "
            "runs the jobs itself."
        )
    with needs_extra("cluster", "A worker"):
        from replaybox.cluster.dispatch import Dispatcher
        from replaybox.cluster.holder import Holder
        from replaybox.cluster.worker import own_queue, poll
    log = json_log()
    monitor = Monitor(log)
    with ExitStack() as stack:
        if settings.metrics_listen:
            exposed = monitor.exposed(parse_address(settings.metrics_listen))
            log("metrics", address=str(stack.enter_context(exposed)))
        service = Service(settings, log, monitor, embedded=False, runner=Dispatcher, upkeep=False)
        stack.enter_context(closing(service))
        for check in service.checks():
            if check.status == "failed":  # or it would fail the jobs that others could run
                raise ReplayboxError(check.detail)
        holder = Holder(service, own_queue(service), log, monitor)
        stack.enter_context(monitor.watching(service, holder.counts, lambda _: None))
        name = service.store.presence.name
        asyncio.run(poll(service, holder, lambda event: log(event, worker=name)))
