"""Opens a stopped recovery for reading: its report, its versions of each file, and its events."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cached_property
from typing import Any

import msgspec

from replaybox.core.tree import Tree
from replaybox.history.versions import Versions
from replaybox.jobs.inputs import InputReader
from replaybox.jobs.model import Inputs, Recovery
from replaybox.jobs.outputs import read_report, source_tree
from replaybox.jobs.service import Service
from replaybox.logs.limits import LogLimits
from replaybox.logs.timeline import Timeline
from replaybox.plan.foreign import read_trimmed
from replaybox.replay.state.checkpoint import ReplayState
from replaybox.replay.state.stored import decode
from replaybox.store.manifests import Manifests


class Past:
    """Each part is read when it is first asked for."""

    def __init__(self, service: Service, owner: str, prefix: str, stack: ExitStack) -> None:
        self._service, self._stack = service, stack
        self.recovery = service.recoveries.get(owner, prefix)
        source_tree(service.store, self.recovery, 0)  # refuses one that has no result
        self.content = stack.enter_context(closing(service.store.content(self.recovery.job.id)))

    @cached_property
    def report(self) -> dict[str, Any]:
        report: dict[str, Any] = json.loads(read_report(self._service.store, self.recovery))
        return report

    @cached_property
    def state(self) -> ReplayState:
        """As the replay ended, with no accident undone."""
        job = self.recovery.job
        last = self._service.store.records.checkpoint(job.id, job.checkpoints)
        assert last is not None
        return decode(self.content.get(last.state), ReplayState)

    def load_result(self) -> Tree:
        return Manifests(self.content).load(self.recovery.status.result)

    @cached_property
    def versions(self) -> Versions:
        return Versions(self.content, self.state)

    @cached_property
    def timeline(self) -> Timeline:
        return self._stack.enter_context(closing(timeline_of(self._service, self.recovery)))


def timeline_of(service: Service, recovery: Recovery, *, every_call: bool = False) -> Timeline:
    store, job, given = service.store, recovery.job, service.settings
    inputs = msgspec.msgpack.decode(store.records.inputs(job.id), type=Inputs)
    reader = InputReader(store.uploads, job.owner, inputs, lambda: None)
    return read_trimmed(
        reader.logs(),
        recovery.spec.roots,
        kinds=recovery.spec.counted_kinds(),
        spool_dir=given.home,
        limits=LogLimits(given.max_line_bytes, given.max_nesting, given.max_events),
        every_call=every_call,
        recorded=inputs.recorded(),
        cache=reader.cache(store.folder),
    )


@contextmanager
def open_past(service: Service, owner: str, prefix: str) -> Iterator[Past]:
    with ExitStack() as stack:
        yield Past(service, owner, prefix, stack)
