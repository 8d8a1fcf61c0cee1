"""One run of a recovery: from its last checkpoint until it stops."""

import errno
import gc
import threading
import time
import traceback
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from replaybox.core.errors import BadInputError, LimitError, ReplayboxError, SandboxError
from replaybox.core.execution import WITHOUT_SANDBOX, Layout, Sandbox
from replaybox.core.login import Login
from replaybox.core.objects import bytes_of, text_of
from replaybox.core.tree import Content, Tree
from replaybox.jobs.advice import consult, with_advice
from replaybox.jobs.inputs import InputReader
from replaybox.jobs.model import Failure, Inputs, JobHalt, JobStatus, Phase, Recovery, sendable
from replaybox.jobs.updates import JobUpdates
from replaybox.replay.state.options import Options, Result, Saved
from replaybox.replay.state.report_format import Report
from replaybox.sandbox import Docker
from replaybox.sandbox.early import Early
from replaybox.settings import Settings
from replaybox.store.answers import Answers
from replaybox.store.contents import JobContent
from replaybox.store.errors import LeaseLostError, StoreError, despite_full_disk, disk_full
from replaybox.store.manifests import Manifests
from replaybox.store.records import Checkpoint, Job
from replaybox.store.states import Move, State
from replaybox.store.store import Store

if TYPE_CHECKING:
    from replaybox.logs.timeline import Timeline
    from replaybox.plan.llm.classifier import Advice
    from replaybox.plan.plan import Decision, Plan
    from replaybox.sandbox.toolbox import FetchingToolbox

Log = Callable[..., object]  # an event and its fields, never text from a log

_TICK_SECONDS = 0.2
_HOLDS_COMMANDS = 1 << 20  # bytes of logs, past which there is nearly always a command to run
_DOCKER_PATIENCE = 60.0  # seconds; a restart of the engine takes less
_PASSING = ("SANDBOX_FAILED", "NO_DOCKER", "STORE_UNAVAILABLE")  # another try may not meet these


class Run:
    def __init__(
        self,
        store: Store,
        docker: Docker,
        settings: Settings,
        job: Job,
        log: Log,
        login: Login | None = None,
    ) -> None:
        """`job` has just been started, so it is this run's lease."""
        self._store = store
        self._docker = docker
        self._settings = settings
        self._job = job
        self._log = log
        self._login = login
        self._spec = Recovery.of(job).spec
        self._updates = JobUpdates(store.records, job)
        self._sandbox: Sandbox | None = None
        self._early: Early | None = None
        self._toolbox: FetchingToolbox | None = None
        self._docker_stayed_away = False
        self._stopped = threading.Event()
        self._advancing = threading.Lock()
        self._states = self._recover()
        self.ended = threading.Event()
        threading.Thread(target=self._monitor, name=f"monitor-{job.id}", daemon=True).start()

    def advance(self) -> State | None:
        """Run one batch, and return the job's state: running while there is more, and queued if
        it is to be tried again. None if the run was stopped. The container stays between calls.
        """
        with self._advancing:
            if self.ended.is_set():
                return None
            state = None
            try:
                state = next(self._states)
            except LeaseLostError:
                pass
            except Exception as error:
                # After `stop`, errors come from closing the sandbox under a command.
                state = None if self._stopped.is_set() else self._give_up(error)
            finally:
                if state != State.RUNNING:
                    self._end()
            return state

    def stop(self) -> None:
        """End the work soon, from any thread. The record is the caller's to change."""
        self._stopped.set()
        if self._toolbox:
            self._toolbox.fetcher.interrupt()
        self._close_sandbox()
        if self._advancing.acquire(blocking=False):  # between batches, nothing else would notice
            try:
                self._end()
            finally:
                self._advancing.release()

    def _end(self) -> None:
        try:
            self._states.close()
        finally:
            if self._early:
                self._early.close()
            self.ended.set()
        if self._job.served:
            gc.collect()  # a replay's parts refer to each other, and the command collects seldom

    def _close_sandbox(self) -> None:
        if self._sandbox:
            self._sandbox.close()

    def _check(self) -> None:
        if self._stopped.is_set():
            raise LeaseLostError(self._job.id)

    def _monitor(self) -> None:
        while not self.ended.wait(_TICK_SECONDS):
            try:
                self._updates.tick(_TICK_SECONDS)
            except LeaseLostError:
                self.stop()  # and again, until that comes between two batches
            except StoreError:
                continue  # the run's own next write meets this too, and reports it

    def _recover(self) -> Generator[State, None, None]:
        with closing(self._store.content(self._job.id)) as content:
            report, tree = yield from self._produce(content)
            yield self._finish(content, report, tree)

    def _produce(self, content: JobContent) -> Generator[State, None, tuple[Report, Tree | None]]:
        # Imported here, so that commands which only look at jobs start quickly.
        from replaybox.logs.limits import LogLimits
        from replaybox.plan.foreign import read_trimmed

        self._updates.progress(Phase.READING)
        inputs = msgspec.msgpack.decode(self._store.records.inputs(self._job.id), type=Inputs)
        if roots := self._spec.roots:
            if sum(size for log in inputs.logs for _, size in log.chunks) > _HOLDS_COMMANDS:
                self._start_early(Layout(roots[0], tuple(roots)))
        reader = InputReader(self._store.uploads, self._job.owner, inputs, self._check)
        given = self._settings
        limits = LogLimits(given.max_line_bytes, given.max_nesting, given.max_events)
        timeline = read_trimmed(
            reader.logs(),
            self._spec.roots,
            kinds=self._spec.counted_kinds(),
            spool_dir=given.home,
            limits=limits,
            recorded=inputs.recorded(),
            cache=reader.cache(self._store.folder),
        )
        with closing(timeline):
            self._check()
            advice, options = self._consult(timeline), self._spec.options
            plan = self._plan(timeline, advice.decisions if advice else {})
            if advice and advice.uncached_from is not None:
                options = msgspec.structs.replace(options, until_index=advice.uncached_from)
            if self._spec.dry_run:
                from replaybox.replay.dryrun import dry_run

                report, tree = dry_run(timeline, plan, options, self._trace), None
            else:
                result = yield from self._replay(timeline, plan, options, reader, content)
                report, tree = result.report, result.tree
        if advice:
            report = with_advice(report, advice, self._settings.model)
        if gaps := self._spec.log_gaps:
            notes, asking = [*gaps, *report.notes], [*gaps, *report.advice]
            report = msgspec.structs.replace(report, notes=notes, advice=asking)
        return report, tree

    def _consult(self, timeline: "Timeline") -> "Advice | None":
        if (wanted := self._spec.classifier) is None:
            return None
        from replaybox.replay.dryrun import chosen_events

        def progress(done: int, total: int) -> None:
            self._check()
            self._updates.progress(Phase.CLASSIFYING, done, total)

        job, end = self._job, chosen_events(timeline, self._spec.options).stop
        answers = Answers(self._store.database, job.owner, job.id, own_only=wanted.refresh)
        say = partial(self._updates.say, "info")
        return consult(timeline, wanted, self._settings, self._login, answers, end, progress, say)

    def _plan(self, timeline: "Timeline", advice: "Mapping[int, Decision]") -> "Plan":
        from replaybox.plan.plan import Overrides, make_plan

        self._updates.progress(Phase.PLANNING, 0, len(timeline))
        forced = self._spec.overrides | self._spec.untried
        overrides = Overrides(
            skip=frozenset(event for event, override in forced.items() if not override.execute),
            execute={event: rule.command for event, rule in forced.items() if rule.execute},
        )
        accepted = self._spec.overrides
        try:
            plan = make_plan(timeline, overrides, no_bash=self._spec.no_bash, advice=advice)
            accepted = forced
        finally:
            if self._spec.untried:
                self._spec = msgspec.structs.replace(self._spec, overrides=accepted, untried={})
                self._updates.write(spec=msgspec.msgpack.encode(self._spec))
        return plan

    def _replay(
        self,
        timeline: "Timeline",
        plan: "Plan",
        options: Options,
        reader: InputReader,
        content: JobContent,
    ) -> Generator[State, None, Result]:
        from replaybox.jobs.pace import Pace
        from replaybox.replay.engine import Replay, layout_of

        manifests = Manifests(content)
        number = self._job.checkpoints
        last = self._store.records.checkpoint(self._job.id, number)
        saved = last and Saved(
            manifests.load(last.manifest),
            content.get(last.state),
            text_of(last.root),
            last.next_event,
        )
        start = last.next_event if last else 0
        pace = Pace(plan, start)
        if plan.runs_commands and not self._early:
            runs = (at for at, one in plan.decided.items() if one.action == "execute")
            if any(at >= start for at in runs):
                self._start_early(layout_of(timeline))

        def progress(done: int, total: int) -> None:
            if pace.is_news(done, total):
                self._check()
                command = pace.command(done) if done < total else ""
                left = pace.seconds_left(done, total)
                self._updates.progress(Phase.REPLAYING, done, total, command, left)

        progress(start, len(timeline))
        with ExitStack() as stack:
            stack.callback(self._close_sandbox)
            if self._spec.fetch_tools:
                say = partial(self._updates.say, "info")
                self._toolbox = self._docker.toolbox(say, self._job.id)
                stack.callback(self._toolbox.fetcher.close)
            baseline = reader.baseline(content)
            # What is unpacked or checked out of it is much the same in every job that has it.
            content.sharing = baseline is not None and not last
            replay = Replay(
                timeline,
                plan,
                options,
                content,
                self._open_sandbox,
                baseline=baseline,
                sightings=reader.sightings(content),
                saved=saved,
                trace=self._trace if self._spec.debug else None,
                toolbox=self._toolbox,
            )
            stack.callback(replay.close)
            while not replay.finished:
                saved = replay.advance(progress)
                self._check()  # a batch that was cut short must not be kept
                self._require_within_limits(saved.tree)
                self._store.quota.require_room(self._job.owner)
                content.sharing = False
                number += 1
                checkpoint = Checkpoint(
                    number,
                    saved.next_event,
                    manifests.save(saved.tree),
                    content.put(saved.state),
                    bytes_of(saved.root),
                    time.time_ns(),
                )
                self._commit(content, checkpoint=checkpoint)
                if not replay.finished:
                    yield State.RUNNING
            status = self._updates.status
            self._updates.progress(Phase.FINISHING, status.done, status.total)
            return replay.result()

    def _require_within_limits(self, tree: Tree) -> None:
        files = sum(entry.kind != "dir" for entry in tree.values())
        size = sum(entry.size for entry in tree.values())
        for what, count, most, setting in (
            ("files", files, self._settings.max_files, "MAX_FILES"),
            ("bytes", size, self._settings.max_tree_bytes, "MAX_TREE_BYTES"),
        ):
            if count > most:
                raise LimitError(
                    f"The replay has made a tree of {count:,} {what}, and the limit is {most:,}. "
                    f"Raise REPLAYBOX_{setting} where the service runs, or skip the step."
                )

    def _commit(self, content: JobContent, status: JobStatus | None = None, **changes: Any) -> None:
        pack = content.seal()
        try:
            self._updates.write(status, pack=pack, **changes)
        except (LeaseLostError, StoreError) as error:
            # After any other fault, the rows may have landed.
            if pack and (isinstance(error, LeaseLostError) or error.reason == "DISK_FULL"):
                self._store.packs.delete(pack.name)
            raise

    def _trace(self, line: str) -> None:
        self._check()
        self._updates.say("trace", line)

    def _building(self, line: str) -> None:
        self._check()
        self._updates.progress(Phase.BUILDING_IMAGE)
        self._updates.say("info", line)

    def _start_early(self, layout: Layout) -> None:
        spec = self._spec
        if not (spec.no_bash or spec.dry_run or spec.image):
            tools = bool(spec.fetch_tools)
            self._early = self._docker.start_early(layout, self._job.id, tools=tools)

    def _open_sandbox(self, layout: Layout, content: Content) -> Sandbox:
        before = self._updates.status
        try:
            self._await_docker()
            self._docker.sweep()
            image = self._docker.image(self._building, self._spec.image)
            self._check()
            self._updates.status = before
            job, tools = self._job.id, bool(self._toolbox)
            self._sandbox = self._docker.open(
                layout, content, image=image, job=job, tools=tools, early=self._early
            )
        except SandboxError as error:
            raise SandboxError(f"{error}\n{WITHOUT_SANDBOX}", reason=error.reason) from error
        self._check()
        return self._sandbox

    def _await_docker(self) -> None:
        # Someone at a terminal whose Docker was never there wants to hear so at once.
        patience = _DOCKER_PATIENCE if self._job.served or self._docker.reached else 0
        deadline, told = time.monotonic() + patience, False
        while True:
            try:
                self._docker.check()
            except SandboxError:
                if time.monotonic() >= deadline:
                    self._docker_stayed_away = True
                    raise
            else:
                return
            if not told:
                told = True
                self._updates.say("info", f"Waiting up to {patience:g} s for Docker to answer")
            self._stopped.wait(0.5)
            self._check()

    def _finish(self, content: JobContent, report: Report, tree: Tree | None) -> State:
        self._check()
        halt = report.halt
        status = msgspec.structs.replace(
            self._updates.status,
            fetch_failed=bool(self._toolbox and self._toolbox.fetcher.failed),
            halt=halt and JobHalt(halt.event, sendable(halt.reason)),
            report=content.put(msgspec.structs.replace(report, id=self._job.id).encode()),
            result="" if tree is None else Manifests(content).save(tree),
        )
        move = Move.HALT if halt else Move.FINISH
        self._commit(content, status, move=move)
        self._log("job stopped", job=self._job.id, state=move.target.value)
        return move.target

    def _give_up(self, error: Exception) -> State:
        """Queue the job again if that may help and is still allowed, or else fail it."""
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            error = disk_full(self._settings.home)  # met by the log reader's spool
        failure = describe(error)
        attempts = (self._store.records.get(self._job.id) or self._job).attempts + 1
        passing = failure.reason in _PASSING and not self._docker_stayed_away
        if passing and attempts < self._settings.max_attempts:
            self._log("job retried", job=self._job.id, reason=failure.reason, attempts=attempts)
            lost = "store" if isinstance(error, StoreError) else "sandbox"
            self._updates.say("info", f"The {lost} was lost. Going on from the last checkpoint")
            self._updates.write(move=Move.REQUEUE, attempts=attempts)
            return State.QUEUED
        self._log("job failed", job=self._job.id, reason=failure.reason, where=origin(error))
        status = msgspec.structs.replace(self._updates.status, failure=failure)
        despite_full_disk(lambda: self._updates.write(status, move=Move.FAIL))
        return State.FAILED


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
