"""Merges what accidents took into the last tree."""

import posixpath
from collections.abc import Mapping
from typing import Literal, TypeAlias

from msgspec import Struct, field
from msgspec.structs import replace

from replaybox.core.tree import Entry
from replaybox.git.merge import merge_file
from replaybox.replay.commits.making import entry_in
from replaybox.replay.files.record import EVERYTHING, Cause, Doubt, FileRecord
from replaybox.replay.files.workspace import same
from replaybox.replay.loss import history
from replaybox.replay.loss.judge import Judged
from replaybox.replay.loss.work import Work, is_gutted
from replaybox.replay.state.checkpoint import Moment
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.points import RestorePoint, Sign
from replaybox.replay.state.report_format import UndoneFile, UndoneRef

Action: TypeAlias = Literal["restored", "merged", "conflict", "reverted", "removed"]
_REPAIRS_WITHIN = 1800  # seconds


class Undone(Struct):
    files: dict[str, UndoneFile] = field(default_factory=dict)
    refs: list[UndoneRef] = field(default_factory=list)
    repairs: dict[int, list[str]] = field(default_factory=dict)  # that gave way, by point
    events: set[int] = field(default_factory=set)  # the points that changed something
    offered: set[int] = field(default_factory=set)  # those of which a repair stands
    exactly_before: RestorePoint | None = None  # nothing but repairs follows this one


def without_step(record: FileRecord, point: RestorePoint) -> FileRecord:
    """A step that is undone leaves no doubt behind."""
    steps = range(point.event, point.last + 1)
    own = (Cause.SKIPPED, Cause.STAND_IN, Cause.REGENERATED, Cause.UNDECIDED)
    left = (d for d in record.doubts if d.event not in steps or d.cause not in own or d.again)
    return replace(record, doubts=tuple(left))


def repairs_of(work: Work, judged: Judged) -> set[str]:
    """The paths that were written only in order to make up for the loss."""
    context, looking = work.context, judged.reaction.looking
    if not judged.point.before_repairs:
        return set()
    heads = context.timeline.heads
    typed = {heads[i].path for span in looking for i in span if heads[i].status is not None}
    made = {
        path
        for path, record in context.ledger.records.items()
        if record.by_command and any(heads[s.start].time <= record.ended for s in looking)
        if any(record.event in span for span in looking)
    }
    return set(filter(context.inside, typed | made))


class Undoing:
    """Changes the context's tree and ledger. `replay` is as the logs end."""

    def __init__(self, work: Work, replay: ReplayContext, *, in_checkout: bool) -> None:
        self._work, self._context = work, work.context
        self._replayed, self._last_records = replay.space.snapshot(), dict(replay.ledger.records)
        self._space, self._in_checkout = work.context.space, in_checkout
        self._last = self._space.snapshot()
        self.done = Undone()

    def undo(self, accidents: list[Judged], repairs: Mapping[int, set[str]]) -> None:
        for judged in accidents:
            self._take_out_repairs(judged.point, repairs.get(judged.point.event, set()))
        exact = not self._in_checkout
        for judged in reversed(accidents):
            forced = judged.point.event in (self._context.options.undo or ())
            moment = self._work.moment(judged.point.moment)
            self._merge_point(judged, moment, forced=forced)
            exact = exact and self._is_as_before(judged.point, moment)
            if exact:
                self.done.exactly_before = judged.point
                self.done.events.add(judged.point.event)
            refs = history.bring_back(self._work, judged.point, moment, in_place=self._in_checkout)
            self.done.refs += refs
            self.done.events.update(ref.event for ref in refs)
        for name in list(self.done.files):
            if same(self._space.entry(path := self._work.path(name)), self._last.get(path)):
                del self.done.files[name]

    def _take_out_repairs(self, point: RestorePoint, paths: set[str]) -> None:
        moment = self._work.moment(point.before_repairs) if paths else None
        for path in sorted(paths):
            assert moment is not None
            ours, earlier = self._space.entry(path), moment.tree.get(path)
            if same(ours, self._replayed.get(path)) and not same(ours, earlier):
                action: Action = "reverted" if earlier else "removed"
                self._put(point, path, earlier, moment.state.files.known.get(path), action)
                self.done.repairs.setdefault(point.event, []).append(self._context.name(path))

    def _merge_point(self, judged: Judged, moment: Moment, *, forced: bool) -> None:
        point, work, records = judged.point, self._work, moment.state.files.known
        back = point.lost.keys() - judged.lacking
        sides = {n: (new, moment.tree.get(work.path(n))) for n, new in point.after.items()}
        # A stash comes back as a stash if the whole state before does.
        stashes = self._in_checkout or not self._is_as_before(point, moment, but=point.after)
        tips = history.work_of_tips(work, point, moment, stashes, branches=self._in_checkout)
        sides = tips | sides
        # Removals first, since a file may have taken the place of a folder.
        for name, (base, theirs) in sorted(sides.items(), key=lambda item: item[1][1] is not None):
            path = work.path(name)
            ours = self._space.entry(path)
            record = records.get(path) if name in point.after else None
            record = record and without_step(record, point)
            if same(ours, theirs):
                continue
            if same(ours, base):
                self._put(point, path, theirs, record, "restored" if theirs else "removed")
            elif theirs and name not in back:
                self._merge_changed(judged, moment, path, base, theirs, record, forced=forced)
        folders = {posixpath.dirname(work.path(n)) for n, new in point.after.items() if not new}
        for path, record in records.items():
            if record.missing and posixpath.dirname(path) in folders:
                if path not in self._context.ledger.records and not self._space.kind(path):
                    self._context.ledger.changed(path, record, EVERYTHING)

    def _merge_changed(
        self,
        judged: Judged,
        moment: Moment,
        path: str,
        base: Entry | None,
        theirs: Entry,
        record: FileRecord | None,
        *,
        forced: bool,
    ) -> None:
        """The file has changed again since the accident."""
        point, name = judged.point, self._context.name(path)
        ours = self._space.entry(path)
        if ours is None:
            if renamed := self._renamed(base, moment):
                self._merge(point, renamed, base, theirs, record)
            elif forced or (base and is_gutted(theirs, base)):
                self._put(point, path, theirs, record, "restored")
            return
        if base is None and (committed := self._checked_out_again(moment, path, ours)):
            gained = self._work.lines(theirs) - self._work.lines(committed)
            if len(gained & self._work.lines(ours)) * 2 < len(gained):
                self._merge(point, path, committed, theirs, record)
            return
        if name not in point.lost and base is None:
            return  # git held it, and it is back
        repaired = judged.reaction.rewritten.get(name)
        if repaired is None and base is None and (later := self._last_records.get(path)):
            repaired = max(later.event, point.last)
        if repaired is None or not same(ours, self._replayed.get(path)):
            self._merge(point, path, base, theirs, record)
        elif not (judged.reaction.was_gone_on_from(repaired) or self._is_later_work(point, path)):
            self._put(point, path, theirs, record, "reverted")
            self.done.repairs.setdefault(point.event, []).append(name)
        elif forced:
            self._merge(point, path, base, theirs, record)
        else:
            self.done.offered.add(point.event)

    def _is_later_work(self, point: RestorePoint, path: str) -> bool:
        """Of a file that only snapshots show, time alone can tell that it is no repair."""
        record, heads = self._last_records.get(path), self._context.timeline.heads
        if record is None or record.by or self._context.state.commits.recorded is None:
            return False
        lost_at = point.time or heads[min(point.event, len(heads) - 1)].time
        return record.ended > lost_at + _REPAIRS_WITHIN

    def _checked_out_again(self, moment: Moment, path: str, ours: Entry) -> Entry | None:
        """The committed version, if the file as it is now grew from that."""
        old = self._work.repository(moment.tree, posixpath.dirname(path))
        committed = entry_in(self._context, old, old.lookup(old.head(), path)) if old else None
        lines = self._work.lines(committed)
        return committed if len(lines & self._work.lines(ours)) * 5 > len(lines) * 4 else None

    def _renamed(self, base: Entry | None, moment: Moment) -> str | None:
        lines, tree = self._work.lines(base), self._space.tree
        new = (path for path in self._work.files(tree) if path not in moment.tree)
        like = [p for p in new if len(lines & self._work.lines(tree[p])) * 5 > len(lines) * 4]
        return like[0] if len(like) == 1 else None

    def _merge(
        self,
        point: RestorePoint,
        path: str,
        base: Entry | None,
        theirs: Entry,
        record: FileRecord | None,
    ) -> None:
        space, ours = self._space, self._space.entry(path)
        assert ours is not None
        texts = [space.bytes_of(entry) or b"" for entry in (base, ours, theirs)]
        merged = merge_file(*texts) if ours.kind == theirs.kind == "file" else None
        if merged is None:
            path, entry = f"{path}.before-{point.event}", theirs
            why = "it cannot be merged with the file that has its name now"
            if same(space.entry(path), theirs):
                return
        else:
            mode = theirs.mode if base and base.mode == ours.mode else ours.mode
            digest = space.content.put(merged.data)
            entry = Entry("file", mode, ours.mtime_ns, len(merged.data), digest)
            why = (
                "later work changed the same lines, so both sides are in it"
                if merged.conflict
                else ""
            )
            if same(entry, ours):
                return
        reason = f"later work, merged with what event {point.event} took"
        doubts = record.doubts if record else ()
        doubts += (Doubt(point.event, Cause.CONFLICT, why),) if why else ()
        later = self._context.ledger.records.get(path)
        doubts += later.doubts if later else ()
        made = FileRecord(point.event, reason, "tool", later.ended if later else 0, doubts=doubts)
        self._put(point, path, entry, made, "conflict" if why else "merged")

    def _put(
        self,
        point: RestorePoint,
        path: str,
        entry: Entry | None,
        record: FileRecord | None,
        action: Action,
    ) -> None:
        context, name = self._context, self._context.name(path)
        folders = (path[:at] for at, letter in enumerate(path) if letter == "/" and at)
        if entry and any(self._space.kind(folder) in ("file", "link") for folder in folders):
            context.remark(
                f"{name} could not be put back, since a file has the name of its folder now. "
                f"Recover with --cutoff {point.event} to get it.",
                asks=True,
            )
            return
        later = context.ledger.records.get(path)
        self._space.place(path, entry)
        context.ledger.forget(path)
        if entry or (record and record.missing):
            reason = f"as it was before event {point.event}"
            context.ledger.changed(
                path, record or FileRecord(point.event, reason, "tool"), EVERYTHING
            )
        # Steps that the replay could not follow may have changed it since.
        for doubt in later.doubts if later and entry and action == "restored" else ():
            if doubt.event > point.last:
                context.ledger.doubt(path, doubt)
        earlier = self.done.files.get(name)
        if earlier and action in ("restored", "merged") and earlier.action != "removed":
            action = earlier.action if earlier.action != "restored" else action
        self.done.files[name] = UndoneFile(name, point.event, action)
        self.done.events.add(point.event)

    def _is_as_before(
        self, point: RestorePoint, moment: Moment, but: Mapping[str, object] | None = None
    ) -> bool:
        """Whether no file differs from the moment, as far as the replay knows or suspects."""
        work, tree, records = self._work, self._space.tree, self._context.ledger.records
        for path in {*work.files(tree), *work.files(moment.tree)}:
            if not same(tree.get(path), moment.tree.get(path)):
                if self._context.name(path) not in (but or ()):
                    if work.counts(path, records.get(path), generated=True):
                        return False
        unknown = {Cause.SKIPPED, Cause.STAND_IN, Cause.REGENERATED}
        unknown |= {Cause.UNDECIDED, Cause.DAMAGED_LOG}
        return not any(
            doubt.event > point.last and doubt.cause in unknown
            for path, record in records.items()
            if self._context.inside(path) and not point.has(Sign.EMPTIED)
            for doubt in record.doubts
        )
