"""Replays a timeline batch by batch."""

import bisect
import posixpath
from collections.abc import Callable
from dataclasses import replace

import msgspec

from replaybox.core.errors import BadInputError
from replaybox.core.execution import Layout, OpenSandbox
from replaybox.core.tree import Content, Tree, subtree
from replaybox.git.disarm import disarm
from replaybox.logs import events
from replaybox.logs.timeline import Timeline
from replaybox.plan.plan import Decision, Plan
from replaybox.replay import baseline as baselines
from replaybox.replay import report
from replaybox.replay.bash import handcommits, preconditions
from replaybox.replay.bash.commands import Commands
from replaybox.replay.dryrun import chosen_events, classify_line, decision_row
from replaybox.replay.evidence.checker import Evidence
from replaybox.replay.filecalls import apply_file_call, is_redacted
from replaybox.replay.files import alternatives
from replaybox.replay.files.ledger import disposable
from replaybox.replay.files.workspace import Workspace, within
from replaybox.replay.loss.measure import Losses, worth_telling
from replaybox.replay.state.checkpoint import Doubt, Halt, Moment, State, decode, encode
from replaybox.replay.state.context import HaltedError, Scene
from replaybox.replay.state.journal import Journal
from replaybox.replay.state.options import Baseline, Options, Result, Saved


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
        saved: Saved | None = None,
        trace: Callable[[str], None] | None = None,
    ) -> None:
        chosen = chosen_events(timeline, options)
        _refuse_nothing(timeline, chosen, options)
        state = decode(saved.state, State) if saved else State(_first_root(timeline), chosen.start)
        space = Workspace(
            saved.tree if saved else {}, content, lambda: open_sandbox(_layout(timeline), content)
        )
        self._baseline = baseline
        self._journal = Journal()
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
        self._enter(Scene(timeline, plan, options, chosen, space, state, trace))

    def _enter(self, scene: Scene) -> None:
        self._scene = scene
        self._losses = Losses(scene)
        self._commands = Commands(scene, self._losses)

    @property
    def finished(self) -> bool:
        state = self._scene.state
        return bool(self._halt) or (state.started and state.position >= self._scene.events.stop)

    def advance(self, progress: Callable[[int, int], None]) -> Saved:
        """Replay to the end of the current batch, or to a halt."""
        scene = self._scene
        if not scene.state.started:
            scene.state.inherited = bool(scene.events.start) and self._baseline is None
            if self._baseline:
                baselines.start_from(scene, self._baseline)
            scene.state.started = True
            self._journal.record(scene, -1)
        start = scene.state.position
        end = min(self._batch_ends[bisect.bisect_right(self._batch_ends, start)], scene.events.stop)
        for index in range(start, end):
            if not self._step_or_halt(index):
                break
            progress(index + 1, scene.events.stop)
        else:
            self._losses.review()
        self._journal.flush(self._scene)
        state = self._scene.state
        return Saved(scene.space.snapshot(), encode(state), state.root, state.position)

    def result(self) -> Result:
        scene, halt = self._scene, self._halt
        loss = self._losses.choose()
        others = [c for c in worth_telling(scene.state.candidates) if c is not loss]
        end, final = scene.state.position, scene
        if loss:
            moment = decode(scene.space.content.get(loss.moment), Moment)
            end, halt, final = loss.event, None, self._view(moment.tree, moment.state)
            final.state.halts = [h for h in final.state.halts if h.event < end]
        elif halt and halt.path:
            final = self._view(scene.space.snapshot(), decode(encode(scene.state), State))
            final.ledger.doubt(halt.path, Doubt(halt.event, halt.reason))
        root = final.state.root
        tree, disabled = disarm(subtree(final.space.tree, root), scene.space.content)
        summary = report.outline(
            root, len(scene.timeline), range(scene.events.start, end), scene.options
        )
        summary |= report.findings(final, end)
        summary |= {
            "status": "halted" if halt else "complete",
            "halt": halt and {"event": halt.event, "reason": halt.reason},
            "loss": loss and report.describe_loss(scene, loss),
            "loss_candidates": [report.describe_loss(scene, other) for other in others],
            "damage": [
                {"log": d.log, "line": d.line, "reason": d.reason, "lost": d.lost}
                for d in scene.timeline.damage
            ],
            "disabled": disabled,
        }
        for name, entry in tree.items():
            if (
                entry.kind != "dir"
                and name not in summary["files"]
                and ".git" not in name.split("/")
            ):
                reason = "made while disabling git hooks"
                summary["files"][name] = {"verdict": "replayed", "reason": reason, "event": None}
        return Result(tree, summary)

    def close(self) -> None:
        self._scene.space.close()

    def _view(self, tree: Tree, state: State) -> Scene:
        return replace(self._scene, space=self._scene.space.view(tree), state=state)

    def _step_or_halt(self, index: int) -> bool:
        scene = self._scene
        # Only a command can halt after it has changed something.
        risky = scene.stops and scene.timeline.heads[index].kind is events.Bash
        before = (scene.space.snapshot(), encode(scene.state)) if risky else None
        try:
            self._step(index)
        except HaltedError as error:
            self._halt = error.halt
            if before:
                scene.space.restore(before[0])
                self._enter(replace(scene, state=decode(before[1], State)))
            return False
        for damage in self._damage.get(index, ()):
            assert damage.path is not None
            doubt = Doubt(index, f"a call on it was lost with {damage.log} line {damage.line}")
            path = scene.space.resolve(damage.path)
            scene.ledger.flag(path, doubt)
        scene.state.position = index + 1
        if join := scene.state.join:
            baselines.remember_versions(scene, join, index)
            if index + 1 == join.event:
                baselines.bring_in(scene, join)
        if scene.space.touched:
            self._journal.record(scene, index)
        return True

    def _step(self, index: int) -> None:
        scene = self._scene
        head, decision = scene.timeline.heads[index], scene.plan.decision(index)
        if scene.trace:
            scene.trace(classify_line(decision_row(scene.timeline, scene.plan, index)))
        if is_redacted(head.path):
            scene.remark("A file's name is redacted in the logs, so it was left out.")
            return
        event = scene.timeline[index]
        if head.path and event.status is not events.Status.DENIED:
            if len(scene.timeline.roots) > 1:
                preconditions.follow_root(scene, head.path)
            if "/.claude/worktrees/" in head.path and not isinstance(event, events.Absence):
                preconditions.ensure_worktree(scene, index, head.path)
        evidence = Evidence(scene, self._losses, index, event)
        match event:
            case events.Bash():
                self._commands.replay(evidence, event, decision)
            case events.Write() | events.Edit() | events.NotebookEdit():
                self._file_call(evidence, event, decision)
            case events.Prompt():
                handcommits.catch_up(evidence, self._commands, event)
            case _ if decision.action == "skip":
                pass
            case events.View():
                evidence.view(event)
            case events.Snapshot():
                evidence.snapshot(event)
            case events.Absence():
                evidence.vanished([scene.space.resolve(event.path)], "a failed call")
            case events.Listing():
                for path in event.paths:
                    if not disposable(scene.name(path)) and not is_redacted(path):
                        evidence.exists(scene.space.resolve(path), "a search")
            case events.Rewind():
                undo, scene.state.undo = scene.state.undo, {}
                reason = "the conversation was rewound, perhaps with its edits"
                alternatives.ask(scene, index, undo, reason)

    def _file_call(self, evidence: Evidence, call: events.FileCall, decision: Decision) -> None:
        scene, index = self._scene, evidence.index
        path = scene.space.resolve(call.path)
        if decision.effectful:
            doubt = Doubt(index, f"a change to it was skipped ({decision.reason})")
            scene.ledger.flag(path, doubt)
        elif decision.action == "execute":
            if index in self._rewound:
                if call.before:
                    evidence.whole(path, call.before, "the copy that an edit kept")
                scene.state.undo.setdefault(path, scene.space.entry(path))
            if decision.source == "override":
                call = msgspec.structs.replace(call, status=events.Status.OK)
            apply_file_call(evidence, call)


def _refuse_nothing(timeline: Timeline, chosen: range, options: Options) -> None:
    if not chosen and options.until_index is not None:
        raise BadInputError(
            "None of the model's decisions on these events is cached, so nothing is left to "
            "replay. Drop --skip-uncached-tail.",
            reason="NO_EVENTS",
        )
    if not chosen:
        first, last = (report.iso(timeline.heads[index].time) for index in (0, -1))
        raise BadInputError(
            f"No event lies inside the start and the cutoff. The logs hold events 0 to "
            f"{len(timeline) - 1}, from {first} to {last}.",
            reason="NO_EVENTS",
        )


def _first_root(timeline: Timeline) -> str:
    """The root at which the project was first worked on; of nested ones, the outermost."""
    roots = sorted(timeline.roots, key=len)
    used = (root for head in timeline.heads for root in roots if within(head.path, root))
    return next(used, roots[0])


def _layout(timeline: Timeline) -> Layout:
    folders = {
        head.path if head.kind is events.Bash else posixpath.dirname(head.path)
        for head in timeline.heads
        if head.path
    }
    outside = {f for f in folders if not any(within(f, root) for root in timeline.roots)}
    return Layout(timeline.machine.home, timeline.roots, tuple(sorted(outside)))
