"""The messages of ExecutionService.Work."""

import math
import threading
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import grpc

from replaybox.core.errors import BadInputError
from replaybox.core.objects import bytes_of, text_of
from replaybox.jobs.model import sendable
from replaybox.jobs.work import Work
from replaybox.v1 import execution_pb2 as pb

if TYPE_CHECKING:
    from replaybox.jobs.service import Service

_MOST_SECONDS = 7200  # a caller that stalls holds a place that others want
_KEPT_BYTES = 1 << 19  # of each end of a command's output


def serve_work(
    service: "Service", owner: str, steps: Iterator[pb.WorkRequest], context: grpc.ServicerContext
) -> Iterator[pb.WorkResponse]:
    watchdog = threading.Timer(_MOST_SECONDS, context.cancel)
    watchdog.daemon = True
    watchdog.start()
    try:
        with closing(Work(service, owner, context.is_active)) as work:
            # Callbacks run on gRPC's one polling thread, which must not wait for Docker.
            context.add_callback(lambda: threading.Thread(target=work.stop).start())
            for number, step in enumerate(steps):
                kind, end = step.WhichOneof("step"), pb.ExecutionEnd()
                if kind is None or (kind == "start") != (number == 0):
                    raise BadInputError("Send `start` first and once, and no empty message.")
                if kind == "start":
                    work.start(step.start.recovery_id, step.start.author, step.start.versions)
                elif kind == "command":
                    yield from _run(work, step.command, end)
                else:
                    yield from (pb.WorkResponse(tree=piece) for piece in work.tarball())
                yield from (pb.WorkResponse(notice=sendable(text)) for text in work.notices)
                work.notices.clear()
                end.root = bytes_of(work.root)
                yield pb.WorkResponse(end=end)
    finally:
        watchdog.cancel()


def _run(work: Work, command: pb.WorkCommand, end: pb.ExecutionEnd) -> Iterator[pb.WorkResponse]:
    if not command.argv or not command.argv[0] or any(b"\0" in word for word in command.argv):
        raise BadInputError("Give a command, with no NUL byte in it.")
    seconds = command.timeout.ToNanoseconds() / 1e9 if command.HasField("timeout") else math.inf
    if seconds <= 0:
        raise BadInputError("The timeout must be above zero. Leave it out for the default.")
    outcome = work.run(tuple(map(text_of, command.argv)), command.stdin, seconds, command.programs)
    output = outcome.output
    if (extra := len(output) - 2 * _KEPT_BYTES) > 0:
        gap = b"\n[%d bytes left out]\n" % extra
        output = output[:_KEPT_BYTES] + gap + output[-_KEPT_BYTES:]
    yield pb.WorkResponse(output=output)
    yield pb.WorkResponse(notes=outcome.notes)
    end.exit_code, end.limit, end.reason = outcome.exit_code, outcome.limit or "", outcome.reason
