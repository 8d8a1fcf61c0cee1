"""One run of a recovery: from its last checkpoint until it stops."""

import json
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from replaybox.core.errors import BadInputError, LimitError, ReplayboxError
from replaybox.core.execution import Layout, Sandbox
from replaybox.core.tree import Content, Tree
from replaybox.jobs.inputs import InputReader
from replaybox.jobs.journal import Journal
from replaybox.jobs.model import Failure, Halt, Inputs, Phase, Recovery, sendable
from replaybox.replay.options import Result, Saved
from replaybox.sandbox import Docker
from replaybox.store.contents import JobContent
from replaybox.store.errors import LeaseLostError, StoreError
from replaybox.store.manifests import Manifests, to_bytes, to_path
from replaybox.store.records import Checkpoint, Job
from replaybox.store.states import Move
from replaybox.store.store import Store

if TYPE_CHECKING:
    from replaybox.logs.timeline import Timeline
    from replaybox.plan.plan import Plan

Log = Callable[..., object]  # an event and its fields, never text from a log

_TICK_SECONDS = 0.2


class Run:
    def __init__(self, store: Store, docker: Docker, spool: Path, job: Job, log: Log) -> None:
        """`job` has just been started, so it is this run's lease."""
        self._store = store
        self._docker = docker
        self._spool = spool
        self._job = job
        self._log = log
        self._spec = Recovery.of(job).spec
        self._journal = Journal(store.records, job)
        self._sandbox: Sandbox | None = None
        self._stopped = threading.Event()
        self.ended = threading.Event()

    def execute(self) -> None:
        threading.Thread(target=self._monitor, name=f"monitor-{self._job.id}", daemon=True).start()
        try:
            with closing(self._store.content(self._job.id)) as content:
                self._recover(content)
        except LeaseLostError:
            pass
        except Exception as error:
            # After `stop`, errors come from closing the sandbox under a command.
            if not self._stopped.is_set():
                self._fail(error)
        finally:
            self.ended.set()

    def stop(self) -> None:
        """End the work soon, from any thread. The record is the caller's to change."""
        self._stopped.set()
        self._close_sandbox()

    def _close_sandbox(self) -> None:
        if self._sandbox:
            self._sandbox.close()

    def _check(self) -> None:
        if self._stopped.is_set():
            raise LeaseLostError(self._job.id)

    def _monitor(self) -> None:
        while not self.ended.wait(_TICK_SECONDS):
            try:
                self._journal.tick(_TICK_SECONDS)
            except LeaseLostError:
                self.stop()
                return
            except StoreError:
                continue  # the run's own next write meets this too, and reports it

    def _recover(self, content: JobContent) -> None:
        # Imported here, so that commands which only look at jobs start quickly.
        from replaybox.logs.timeline import read_timeline

        self._journal.progress(Phase.READING)
        inputs = msgspec.msgpack.decode(self._store.records.inputs(self._job.id), type=Inputs)
        reader = InputReader(self._store.uploads, self._job.owner, inputs, self._check)
        timeline = read_timeline(reader.logs(), self._spec.roots, spool_dir=self._spool)
        with closing(timeline):
            self._check()
            plan = self._plan(timeline)
            if self._spec.dry_run:
                from replaybox.replay.dryrun import dry_run

                report, tree = dry_run(timeline, plan, self._spec.options, self._trace), None
            else:
                result = self._replay(timeline, plan, reader, content)
                report, tree = result.report, result.tree
        self._finish(content, report, tree)

    def _plan(self, timeline: "Timeline") -> "Plan":
        from replaybox.plan.plan import Overrides, make_plan

        self._journal.progress(Phase.PLANNING, 0, len(timeline))
        forced = self._spec.overrides | self._spec.untried
        overrides = Overrides(
            skip=frozenset(event for event, override in forced.items() if not override.execute),
            execute={event: rule.command for event, rule in forced.items() if rule.execute},
        )
        accepted = self._spec.overrides
        try:
            plan = make_plan(timeline, overrides, no_bash=self._spec.no_bash)
            accepted = forced
        finally:
            if self._spec.untried:
                self._spec = msgspec.structs.replace(self._spec, overrides=accepted, untried={})
                self._journal.write(spec=msgspec.msgpack.encode(self._spec))
        return plan

    def _replay(
        self, timeline: "Timeline", plan: "Plan", reader: InputReader, content: JobContent
    ) -> Result:
        from replaybox.replay.engine import Replay

        manifests = Manifests(content)
        number = self._job.checkpoints
        last = self._store.records.checkpoint(self._job.id, number)
        saved = last and Saved(
            manifests.load(last.manifest),
            content.get(last.state),
            to_path(last.root),
            last.next_event,
        )
        self._progress(last.next_event if last else 0, len(timeline))
        with ExitStack() as stack:
            stack.callback(self._close_sandbox)
            replay = Replay(
                timeline,
                plan,
                self._spec.options,
                content,
                self._open_sandbox,
                baseline=reader.baseline(content),
                saved=saved,
                trace=self._trace if self._spec.debug else None,
            )
            stack.callback(replay.close)
            while not replay.finished:
                saved = replay.advance(self._progress)
                self._check()  # a batch that was cut short must not be kept
                number += 1
                checkpoint = Checkpoint(
                    number,
                    saved.next_event,
                    manifests.save(saved.tree),
                    content.put(saved.state),
                    to_bytes(saved.root),
                    time.time_ns(),
                )
                self._journal.write(pack=content.seal(), checkpoint=checkpoint)
            status = self._journal.status
            self._journal.progress(Phase.FINISHING, status.done, status.total)
            return replay.result()

    def _progress(self, done: int, total: int) -> None:
        self._check()
        self._journal.progress(Phase.REPLAYING, done, total)

    def _trace(self, line: str) -> None:
        self._check()
        self._journal.say("trace", line)

    def _building(self, line: str) -> None:
        self._check()
        self._journal.progress(Phase.BUILDING_IMAGE)
        self._journal.say("info", line)

    def _open_sandbox(self, layout: Layout, content: Content) -> Sandbox:
        before = self._journal.status
        self._docker.check()
        self._docker.sweep()
        image = self._docker.image(self._building, self._spec.image)
        self._check()
        self._journal.status = before
        self._sandbox = self._docker.open(layout, content, image=image, job=self._job.id)
        self._check()
        return self._sandbox

    def _finish(self, content: JobContent, report: dict[str, Any], tree: Tree | None) -> None:
        self._check()
        halt = report["halt"] if report["status"] == "halted" else None
        status = msgspec.structs.replace(
            self._journal.status,
            halt=halt and Halt(halt["event"], sendable(halt["reason"])),
            # The standard encoder, since it can escape the surrogates in a path that is not UTF-8.
            report=content.put(json.dumps({**report, "id": self._job.id}).encode()),
            result="" if tree is None else Manifests(content).save(tree),
        )
        move = {"complete": Move.FINISH, "halted": Move.HALT}[report["status"]]
        self._journal.write(status, move=move, pack=content.seal())
        self._log("job stopped", job=self._job.id, state=move.target.value)

    def _fail(self, error: Exception) -> None:
        failure = describe(error)
        self._log("job failed", job=self._job.id, reason=failure.reason, where=origin(error))
        status = msgspec.structs.replace(self._journal.status, failure=failure)
        with suppress(LeaseLostError):
            self._journal.write(status, move=Move.FAIL)


def describe(error: Exception) -> Failure:
    if isinstance(error, ReplayboxError):
        bad_input = isinstance(error, BadInputError | LimitError)
        return Failure(error.reason, sendable(str(error)), bad_input)
    message = f"replaybox met a bug, which is worth reporting: {origin(error)}: {error}"
    return Failure("INTERNAL", sendable(message, 1000), bad_input=False)


def origin(error: Exception) -> str:
    """The kind and place of an error, without its text, which may quote a log."""
    frames = traceback.extract_tb(error.__traceback__)[-3:]
    places = " < ".join(f"{Path(frame.filename).name}:{frame.lineno}" for frame in frames[::-1])
    return f"{type(error).__name__} at {places}"
