"""Keeps the restore points while the replay runs."""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from functools import cached_property

from replaybox.core.objects import object_id
from replaybox.core.patterns import regex
from replaybox.core.text import one_line
from replaybox.core.tree import Entry, Tree
from replaybox.logs import events
from replaybox.replay.files.record import Cause, FileRecord
from replaybox.replay.files.workspace import difference, same
from replaybox.replay.loss.judge import LARGE, Judged, judge, judge_all
from replaybox.replay.loss.reaction import read_reaction
from replaybox.replay.loss.signs import Step, measure_step, signs_of_edit, spoils
from replaybox.replay.loss.turns import Turns
from replaybox.replay.loss.upgrade import complete
from replaybox.replay.loss.work import NO_LINES, Work, is_working_file, kept_tips, reachable
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.points import NO_SIGN, RestorePoint, Sign

_DESTROYS = regex(
    r"\brm +(-\w*[rR]|[^;&|]*\*)|\bgit (reset --hard|clean|filter-|stash (drop|clear)|restore"
    r"|checkout (\S+ )?(-- |\.|-f))"
)
_STANDS_ALONE = Sign.EDIT | Sign.NAMED | Sign.ASKED | Sign.FRESH | Sign.SCRATCH


def _waits(point: RestorePoint) -> bool:
    return bool(point.absent or point.tips) and not point.has(Sign.MOVED)


class RestorePoints:
    def __init__(self, context: ReplayContext) -> None:
        self._context, self._points = context, context.state.restore_points
        self.work = Work(context)
        context.alternatives.on_flip = self._rewound
        for point in self._points:
            complete(self.work, point)
        # These two may hold more than is still so.
        self._repairs = {point.repairs_from for point in self._points}
        self._absent = set[int]().union(*(n for one in self._points for n in one.absent.values()))

    @cached_property
    def turns(self) -> Turns:
        return Turns(self._context)

    def judged(self) -> list[Judged]:
        points = sorted((one for one in self._points if one.is_loss), key=lambda one: one.event)
        found = judge_all(self.turns, points)
        return [one for one in found if not one.point.has(Sign.EDIT) or self._keeps_edit(one)]

    def before_event(self, index: int) -> None:
        if not self._points:
            return
        if self._context.timeline.heads[index].kind is events.Prompt:
            self.review(index)
        if index not in self._repairs:
            return
        if waiting := [point for point in self._points if point.repairs_from == index]:
            moment = self.work.keep(self._context.space.snapshot())
            for point in waiting:
                point.before_repairs = moment

    def watches_edit(self, index: int, path: str, old: bytes, new: bytes) -> bool:
        """A quick test, which spares nearly every edit from being measured."""
        options = self._context.options
        if options.list_edits or index in (options.undo or ()) or index in (options.keep or ()):
            return True
        if (len(new) * 3 < len(old) and old.count(b"\n") >= LARGE) or spoils(old, new):
            return True
        turns, later = self.turns.all, self.turns.number(index) + 1
        if later == len(turns) or (turns[later].written and not turns[later].regrets):
            return False
        return "/.git/" in path or bool(signs_of_edit(old, new))

    def watches_heal(self, index: int, path: str, old: bytes, new: bytes) -> Sign | None:
        """How to measure a change that only evidence shows; None if that is not worth it."""
        context = self._context
        if context.ledger.doubts(path):
            blamed = self.blame([path], context.ledger.records)
            destroys = blamed is not None and _DESTROYS.search(self._command(blamed))
            return Sign.RESET if destroys else None
        repository = context.repository(posixpath.dirname(path))
        committed = repository.lookup(repository.head(), path) if repository else None
        if committed and committed[1] == object_id(b"blob", new):
            return Sign.RESET
        regretted = self.turns.all[self.turns.number(index)].regrets
        return Sign.EDIT if regretted or len(new) < 0.7 * len(old) else None

    def measure(
        self, index: int, before: Tree, reason: str, command: str = "", signs: Sign = NO_SIGN
    ) -> None:
        """Measure what went between `before` and now. The ledger must still describe `before`."""
        step = self._step(index, before, reason, command, signs)
        if step.after or step.tips:
            self.add(step, index)

    def measure_unseen(self, index: int, before: Tree, source: str, signs: Sign = NO_SIGN) -> None:
        """As `measure`, for what evidence shows. A step that was not run may have done it."""
        step = self._step(index, before, f"{source}, with no call", "", signs | Sign.UNSEEN)
        if (blamed := self.blame(step.after, self._context.ledger.records)) is not None:
            self.lay_at(step, blamed)
        self.add(step, index)

    def blame(self, paths: Collection[str], records: Mapping[str, FileRecord]) -> int | None:
        """The step that was not reproduced, and that likeliest changed these files."""
        causes = (Cause.SKIPPED, Cause.STAND_IN, Cause.REGENERATED)
        each = [
            {doubt.event for doubt in records[path].doubts if doubt.cause in causes}
            for path in paths
            if path in records
        ]
        found = sorted(set[int]().union(*each), reverse=True)
        destructive = (index for index in found if _DESTROYS.search(self._command(index)))
        common = (index for index in found if all(index in one for one in each))
        return next(destructive, next(common, None))

    def lay_at(self, step: Step, index: int) -> None:
        if not (command := self._command(index)):
            return
        step.event, step.command = index, command
        step.reason = f"`{one_line(command[:400], 80)}`, which was not reproduced"
        if _DESTROYS.search(command):
            step.signs = Sign.RESET if re.search(r"\bgit\b", command) else NO_SIGN
        elif re.search(r"\bmv\b", command):
            step.signs |= Sign.ELSEWHERE

    def add(self, step: Step, index: int, *, joins: bool = True) -> None:
        """Record the step, which event `index` made or showed, if it took anything."""
        if (point := measure_step(self.work, self.turns, step)) is None:
            return
        earlier = self._run_in_progress(step, point, index) if joins else None
        if earlier and (whole := measure_step(self.work, self.turns, self._joined(earlier, step))):
            self._points.remove(earlier)
            point, whole.moment = whole, earlier.moment
        point.last = index
        if point.is_loss:
            judged = judge(point, read_reaction(self.turns, point))
            if point.has(Sign.EDIT) and not self._keeps_edit(judged):
                return
            if judged.reaction.looking:
                point.repairs_from = max(judged.reaction.looking[0].start, index + 1)
        elif point.has(_STANDS_ALONE | Sign.UNSEEN):
            return
        if joins:
            self.review(index, step.before)
        needless = point.has(Sign.EDIT) and not (judged.accident or self._is_chosen(point))
        point.moment = point.moment or ("" if needless else self.work.keep(step.before))
        self._points[:] = [*(one for one in self._points if one.is_loss), point]
        self._repairs.add(point.repairs_from)
        self._absent.update(*point.absent.values())

    def review(self, index: int, tree: Mapping[str, Entry] | None = None) -> None:
        """Strike off the lines and commits that the turn before event `index` brought back."""
        context = self._context
        if not any(map(_waits, self._points)):
            return
        since = self.turns.all[self.turns.number(max(index - 1, 0))].span.start
        changed = [
            path
            for path in context.ledger.dated_from(since)
            if context.inside(path)
            if self.work.counts(path, context.ledger.records[path], generated=True)
        ]
        self.strike_off(filter(_waits, self._points), tree, changed)

    def strike_off(
        self,
        waiting: Iterable[RestorePoint],
        tree: Mapping[str, Entry] | None,
        paths: Iterable[str],
    ) -> None:
        """`tree` is None for the project as it is now."""
        work, present = self.work, set[int]()
        for path in paths:
            lines = work.held_lines(path) if tree is None else work.lines(tree.get(path))
            present |= self._absent.intersection(lines)
        if not present and not any(point.tips for point in self._points):
            return
        points = list(waiting)
        tree = self._context.space.tree if tree is None else tree
        repository = self.work.repository(tree) if any(point.tips for point in points) else None
        kept = reachable(repository)
        for point in points:
            back = kept.intersection(point.tips.values())
            point.tips = {ref: tip for ref, tip in point.tips.items() if tip not in back}
            for name, lines in list(point.absent.items()):
                held = work.in_commits(repository, back, name) if repository and back else NO_LINES
                if held or not present.isdisjoint(lines):
                    point.absent[name] = [n for n in lines if n not in present and n not in held]
                if not point.absent[name]:
                    del point.absent[name]

    def _step(self, index: int, before: Tree, reason: str, command: str, signs: Sign) -> Step:
        context = self._context
        changes = difference(before, context.space.tree)
        after = {
            path: new if is_working_file(path, new) else None
            for path, new in changes.items()
            if context.inside(path) and not same(old := before.get(path), new)
            if is_working_file(path, old) or is_working_file(path, new)
        }
        step = Step(index, reason, before, context.ledger.records, after, command, signs)
        if any("/.git/" in path for path in changes):
            self._find_dropped(step)
        elif repository := context.repository():
            step.holders = [repository.head() or ""]
        return step

    def _find_dropped(self, step: Step) -> None:
        step.source, now = self.work.repository(step.before), self._context.repository()
        old, new = kept_tips(step.source), kept_tips(now).values()
        step.holders = list(old.values())
        near = {p for tip in new if now and (c := now.commit(tip)) for p in (tip, *c.parents)}
        if moved := {ref: tip for ref, tip in old.items() if tip not in near}:
            kept = reachable(now)
            step.tips = {ref: tip for ref, tip in moved.items() if tip not in kept}

    def _run_in_progress(self, step: Step, point: RestorePoint, index: int) -> RestorePoint | None:
        """The last point, if this step goes on with it."""
        if not self._points or not (last := self._points[-1]).moment:
            return None
        unseen = index != step.event or point.has(Sign.UNSEEN)
        same_step = last.event == step.event and unseen
        if not same_step:
            if last.has(_STANDS_ALONE) or last.has(Sign.UNSEEN) != point.has(Sign.UNSEEN):
                return None
            if point.has(Sign.EDIT | Sign.NAMED) and not unseen:
                return None
            if self.turns.around(last.last)[0] is not self.turns.around(index)[0]:
                return None
        if any(last.event <= one.event < index for one in self._context.state.commits.made):
            return None
        left = {**self.work.moment(last.moment).tree, **self._after_of(last)}
        watched = step.after if unseen else {*self.work.files(step.before), *step.after}
        return last if all(same(step.before.get(p), left.get(p)) for p in watched) else None

    def _joined(self, earlier: RestorePoint, step: Step) -> Step:
        moment, unseen = self.work.moment(earlier.moment), step.signs & Sign.UNSEEN
        commands = dict.fromkeys(filter(None, (earlier.command, step.command)))
        signs = (earlier.signs | step.signs) & Sign.RESET | unseen | step.signs & Sign.ELSEWHERE
        signs |= earlier.signs & step.signs & Sign.BY_HAND
        after = self._after_of(earlier) | step.after
        after = {path: new for path, new in after.items() if not same(new, moment.tree.get(path))}
        outside = {p: e for p, e in step.before.items() if not self._context.inside(p)}
        records = moment.state.files.known
        before, command = outside | moment.tree, "\n".join(commands)
        reason = earlier.reason
        if not unseen and earlier.event != step.event:
            reason = f"{reason.partition(' and then ')[0]} and then {step.reason}"
        whole = Step(earlier.event, reason, before, records, after, command, signs)
        self._find_dropped(whole)
        return whole

    def _after_of(self, point: RestorePoint) -> dict[str, Entry | None]:
        return {self.work.path(name): entry for name, entry in point.after.items()}

    def _keeps_edit(self, judged: Judged) -> bool:
        wanted = self._context.options.list_edits or self._is_chosen(judged.point)
        return bool(wanted) or judged.accident or judged.is_large

    def _is_chosen(self, point: RestorePoint) -> bool:
        options = self._context.options
        return point.event in (*(options.undo or ()), *(options.keep or ()))

    def _command(self, index: int) -> str:
        event = self._context.timeline[index] if index >= 0 else None
        return event.command if isinstance(event, events.Bash | events.Change) else ""

    def _rewound(self, event: int, before: Tree) -> None:
        """Evidence has just shown that the step at `event` set files back."""
        if self._context.timeline.heads[event].kind is events.Rewind:
            index = self._context.state.position
            step = self._step(event, before, "a rewind", "/rewind", Sign.UNSEEN | Sign.RESET)
            self.add(step, index)
