"""Replays a timeline batch by batch."""

import bisect
import dataclasses
import posixpath
import shlex
from collections.abc import Callable, Sequence

import msgspec

from replaybox.core.errors import BadInputError
from replaybox.core.execution import Layout, OpenSandbox
from replaybox.core.tools import Toolbox
from replaybox.core.tree import Content, subtree
from replaybox.git.disarm import disarm
from replaybox.logs import events
from replaybox.logs.timeline import Timeline
from replaybox.plan.plan import Decision, Plan
from replaybox.replay import baseline as baselines
from replaybox.replay import checkout, ending, lfs, report
from replaybox.replay.bash import filters, handcommits, roots
from replaybox.replay.bash.commands import Commands
from replaybox.replay.changes import apply_change
from replaybox.replay.dryrun import chosen_events, classify_line, decision_row
from replaybox.replay.evidence import surviving
from replaybox.replay.evidence.checker import Checker
from replaybox.replay.filecalls import apply_file_call
from replaybox.replay.files.lines import is_redacted_name
from replaybox.replay.files.record import Cause, Contradicted, Doubt
from replaybox.replay.files.workspace import Workspace, within
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.redaction import distrusting
from replaybox.replay.sightings import Sightings
from replaybox.replay.spelling import respell_event
from replaybox.replay.state.checkpoint import Halt, ReplayState
from replaybox.replay.state.context import HaltedError, ReplayContext
from replaybox.replay.state.journal import FileJournal
from replaybox.replay.state.options import Baseline, Options, Result, Saved, Sighting
from replaybox.replay.state.report_format import iso
from replaybox.replay.state.sightings import schedule
from replaybox.replay.state.stored import decode, encode


class Replay:
    def __init__(
        self,
        timeline: Timeline,
        plan: Plan,
        options: Options,
        content: Content,
        open_sandbox: OpenSandbox,
        *,
        baseline: Baseline | None = None,
        sightings: Sequence[Sighting] = (),
        saved: Saved | None = None,
        trace: Callable[[str], None] | None = None,
        toolbox: Toolbox | None = None,
    ) -> None:
        chosen = chosen_events(timeline, options)
        _refuse_nothing(timeline, chosen, options)
        state = (
            decode(saved.state, ReplayState)
            if saved
            else ReplayState(_first_root(timeline), chosen.start)
        )
        space = Workspace(
            saved.tree if saved else {}, content, lambda: open_sandbox(layout_of(timeline), content)
        )
        self._baseline = baseline
        self._journal = FileJournal()
        self._halt: Halt | None = None
        self._batch_ends = [batch.stop for batch in plan.batches]
        self._rewound = {
            abandoned: index
            for index, head in enumerate(timeline.heads)
            if head.kind is events.Rewind and isinstance(rewind := timeline[index], events.Rewind)
            for abandoned in rewind.abandoned
        }
        self._damage: dict[int, list[events.Damage]] = {}
        for damage in timeline.damage:
            if damage.lost and damage.path:
                after = (
                    i for i, head in enumerate(timeline.heads) if head.time > (damage.time or 0)
                )
                self._damage.setdefault(next(after, len(timeline)) - 1, []).append(damage)
        self._enter(ReplayContext(timeline, plan, options, chosen, space, state, trace, toolbox))
        self._context.sightings = schedule(timeline, plan, sightings, chosen, options.cutoff)
        if baseline and baseline.verbatim:  # it has what came of them
            self._context.sightings.placed.pop(chosen.start, None)

    def _enter(self, context: ReplayContext) -> None:
        self._context = context
        self._points = RestorePoints(context)
        self._commands = Commands(context, self._points)

    @property
    def finished(self) -> bool:
        state = self._context.state
        return bool(self._halt) or (state.started and state.position >= self._context.events.stop)

    def advance(self, progress: Callable[[int, int], None]) -> Saved:
        """Replay to the end of the current batch, or to a halt."""
        context = self._context
        if not context.state.started:
            context.state.files.predates_logs = (
                bool(context.events.start) and self._baseline is None
            )
            if self._baseline and context.options.from_checkout:
                checkout.start_from(context, self._points.work, self._baseline.tree or {})
            elif self._baseline:
                baselines.start_from(context, self._baseline)
            lfs.doubt_pointers(context)
            _note_namesakes(context)
            context.state.started = True
            self._journal.record(context, -1)
        start = context.state.position
        end = min(
            self._batch_ends[bisect.bisect_right(self._batch_ends, start)], context.events.stop
        )
        for index in range(start, end):
            if not self._step_or_halt(index):
                break
            progress(index + 1, context.events.stop)
        if self.finished and not self._halt:
            self._take_sightings(context.events.stop)
        self._journal.flush(self._context)
        state = self._context.state
        return Saved(context.space.snapshot(), encode(state), state.root, state.position)

    def result(self) -> Result:
        ended, halt = ending.conclude(self._context), self._halt
        final = lfs.without_pointers(ended.context)
        if ended.end < self._context.state.position:
            halt = None
        elif halt and halt.path:
            final = ending.copy_of(final)
            final.ledger.tell(
                halt.path, Contradicted(Doubt(halt.event, Cause.CONTRADICTED, halt.reason))
            )
        tree, disabled = disarm(subtree(final.space.tree, final.state.root), final.space.content)
        found = report.describe_result(final, ended.end, tree, disabled, halt)
        return Result(tree, report.add_restore_points(found, ended))

    def close(self) -> None:
        self._context.space.close()

    def _step_or_halt(self, index: int) -> bool:
        context = self._context
        self._take_sightings(index)
        self._points.before_event(index)
        # Only a command can halt after it has changed something.
        risky = context.timeline.heads[index].kind is events.Bash and context.stops
        before = (context.space.snapshot(), encode(context.state)) if risky else None
        try:
            if context.timeline.redacted:
                with distrusting(context, index):
                    self._step(index)
            else:
                self._step(index)
        except HaltedError as error:
            self._halt = error.halt
            if before:
                context.space.restore(before[0])
                self._enter(dataclasses.replace(context, state=decode(before[1], ReplayState)))
            return False
        for damage in self._damage.get(index, ()):
            assert damage.path is not None
            reason = f"a call on it was lost with {damage.log} line {damage.line}"
            path = context.space.resolve(damage.path)
            context.ledger.flag(path, Doubt(index, Cause.DAMAGED_LOG, reason))
        context.state.position = index + 1
        baselines.follow(context, self._points, index)
        surviving.after_event(context, self._points, index)
        if context.space.touched or context.ledger.touched:
            self._journal.record(context, index)
        return True

    def _take_sightings(self, index: int) -> None:
        """Those just before this event, or after the last."""
        context, join = self._context, self._context.state.baseline.join
        if index not in context.sightings.placed or context.state.sighted >= index:
            return
        sightings = Sightings(context, self._points, index, has_baseline=bool(self._baseline))
        since = context.timeline.heads[max(index - 1, 0)].time
        # The history has only logged steps, so what follows the last one goes with it.
        step = min(index, context.events.stop - 1)
        for one in sightings.due():
            if one.tree is not None:
                sightings.weigh_tree(one)
                if join:
                    baselines.remember_versions(context, join, index - 1)
                self._journal.record(context, step, one)
                continue
            if (path := sightings.place(one)) is None:
                continue
            if sightings.changes(one, path) and index < context.events.stop:
                moment = events.Prompt.at(one.time)
                checker = Checker(context, self._points, index, moment)
                handcommits.catch_up(checker, self._commands, moment, since)
                since = one.time
            if join:
                baselines.remember_versions(context, join, index)
            sightings.weigh(one, path)
            self._journal.record(context, step, one)
        if join:
            baselines.remember_versions(context, join, index)
        context.state.sighted = index

    def _step(self, index: int) -> None:
        context = self._context
        head, decision = context.timeline.heads[index], context.plan.decision(index)
        if context.trace:
            context.trace(classify_line(decision_row(context.timeline, context.plan, index)))
        if is_redacted_name(head.path):
            context.remark("A file's name is redacted in the logs, so it was left out.")
            return
        event = context.event(index)
        if head.path and event.status is not events.Status.DENIED:
            if len(context.timeline.roots) > 1:
                roots.follow_root(context, head.path, head.time)
            if "/.claude/worktrees/" in head.path and not isinstance(event, events.Absence):
                roots.ensure_worktree(context, index, head.path)
        surviving.before_event(context, self._points, index)
        event = respell_event(context, event)
        if isinstance(event, events.Bash):
            event, decision = filters.judge_filtered(event, decision)
        checker = Checker(context, self._points, index, event)
        match event:
            case events.View() | events.Listing() if decision.action != "skip":
                checker.check_event()
            case events.Bash():
                self._commands.replay(checker, event, decision)
            case events.Write() | events.Edit() | events.NotebookEdit():
                self._file_call(checker, event, decision)
            case events.Change():
                apply_change(context, self._points, index, event, decision)
            case events.Prompt():
                handcommits.catch_up(checker, self._commands, event)
            case _ if decision.action == "skip":
                pass
            case events.Rewind():
                files = context.state.files
                before, files.rewound = files.rewound, {}
                reason = "the conversation was rewound, perhaps with its edits"
                context.alternatives.open(index, before, reason)
            case _:
                checker.check_event()
        surviving.adopt_commits(checker, self._points)

    def _file_call(self, checker: Checker, call: events.FileCall, decision: Decision) -> None:
        context, index = self._context, checker.index
        path = context.space.resolve(call.path)
        if decision.effectful:
            reason = f"a change to it was skipped ({decision.reason})"
            context.ledger.flag(path, Doubt(index, Cause.SKIPPED, reason))
        elif decision.action == "execute":
            checker.check_event()
            if index in self._rewound:
                context.state.files.rewound.setdefault(path, context.space.entry(path))
            if decision.source == "override":
                call = msgspec.structs.replace(call, status=events.Status.OK)
            apply_file_call(checker, self._points, call)


def _refuse_nothing(timeline: Timeline, chosen: range, options: Options) -> None:
    if not chosen and options.until_index is not None:
        raise BadInputError(
            "None of the model's decisions on these events is cached, so nothing is left to "
            "replay. Drop --skip-uncached-tail.",
            reason="NO_EVENTS",
        )
    if not chosen:
        first, last = (iso(timeline.heads[index].time) for index in (0, -1))
        raise BadInputError(
            f"No event lies inside the start and the cutoff. The logs hold events 0 to "
            f"{len(timeline) - 1}, from {first} to {last}.",
            reason="NO_EVENTS",
        )


def _note_namesakes(context: ReplayContext) -> None:
    for other in context.timeline.namesakes:
        context.remark(
            f"The logs also hold work on {other.root}, which may be this project: {other.sign}. "
            f"If it is, recover again and add --source-root {shlex.quote(other.root)}",
            asks=True,
        )


def _first_root(timeline: Timeline) -> str:
    """The root at which the project was first worked on; of nested ones, the outermost."""
    roots = sorted(timeline.roots, key=len)
    used = (root for head in timeline.heads for root in roots if within(head.path, root))
    return next(used, roots[0])


def layout_of(timeline: Timeline) -> Layout:
    folders = {
        head.path if head.kind in (events.Bash, events.Change) else posixpath.dirname(head.path)
        for head in timeline.heads
        if head.path
    }
    outside = {f for f in folders if not any(within(f, root) for root in timeline.roots)}
    return Layout(timeline.machine.home, timeline.roots, tuple(sorted(outside)))
