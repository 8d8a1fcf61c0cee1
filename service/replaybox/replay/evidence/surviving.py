"""Weighs what a surviving repository shows of the project, each sight at its time.

Its commits, snapshots and index say what was staged, which need not be all that a file held. So
each is merged with the working file, and never takes back a change that it merely lacks.
"""

import dataclasses
import math
import re

from msgspec import Struct, structs

from replaybox.core.patterns import regex
from replaybox.core.tree import Entry
from replaybox.git.merge import merge_file
from replaybox.git.repository import SUBMODULE, RefChange
from replaybox.git.salvage import is_safe
from replaybox.git.trees import Files
from replaybox.logs.events import Bash, Prompt
from replaybox.replay.commits import making, originals
from replaybox.replay.evidence import standing
from replaybox.replay.evidence.checker import Checker
from replaybox.replay.files.record import (
    BYTES,
    EVERYTHING,
    NOTHING,
    Cause,
    Confirmed,
    Doubt,
    FileRecord,
)
from replaybox.replay.files.workspace import within
from replaybox.replay.loss.dropped import measure_dropped, mention_nameless, offer_loose_ends
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.state.commits import ReplayedCommit
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.survivor import Snapshot, Survivor

_MAKES = regex(r"commit|cherry-pick|revert")
_FILTERED = (b"version https://git-lfs", b"\0GITCRYPT")  # not what the working file holds


class _Sight(Struct, frozen=True):
    source: str
    time: float
    shown: Files
    base: Files  # what the replay had in its place
    by_call: bool = False  # the event made it, and may have gone on to change files


def before_event(context: ReplayContext, points: RestorePoints, index: int) -> None:
    """Take in what was committed or snapshotted since the last event."""
    if survivor := context.survivor():
        time = context.timeline.heads[index].time
        _Weigher(Checker(context, points, index, Prompt.at(time)), points, survivor).catch_up(time)


def adopt_commits(checker: Checker, points: RestorePoints) -> None:
    """Put the originals in place of the commits that the event made."""
    if survivor := checker.context.survivor():
        _Weigher(checker, points, survivor).adopt()


def after_event(context: ReplayContext, points: RestorePoints, index: int) -> None:
    """After the last one, take in the rest. The logs are over, so none of it is a halt."""
    survivor, options = context.survivor(), context.options
    if survivor is None or index + 1 != context.events.stop:
        return
    whole = index + 1 == len(context.timeline)
    if context.state.baseline.at_revision or options.strict or not (whole or options.cutoff):
        return
    lenient = dataclasses.replace(context, options=structs.replace(options, stop_on_halt=False))
    lenient.ledger, halts = context.ledger, list(context.state.halts)
    checker = Checker(lenient, points, index, context.timeline[index])
    weigher = _Weigher(checker, points, survivor, after=True)
    weigher.catch_up(options.cutoff or math.inf)
    if whole and options.cutoff is None:
        weigher.check_index()
        if not context.state.baseline.checkout:
            offer_loose_ends(points.work, survivor)
        mention_nameless(context, survivor)
    context.state.halts[:] = halts


class _Weigher:
    def __init__(
        self, checker: Checker, points: RestorePoints, survivor: Survivor, *, after: bool = False
    ) -> None:
        self._checker, self._points, self._survivor = checker, points, survivor
        self._context, self._index = checker.context, checker.index + after
        self._space, self._ledger = checker.context.space, checker.context.ledger
        self._between = False  # what is weighed lies between events

    def adopt(self) -> None:
        context, survivor = self._context, self._survivor
        gitdir = f"{context.state.root}/.git"
        waiting = [
            one
            for one in context.state.commits.made
            if one.event == self._index and one.gitdir == gitdir
            if not (one.proven or one.survived or one.id == context.state.commits.base)
        ]
        if not waiting or (repository := context.repository()) is None:
            return
        before, old = self._space.snapshot(), repository.commit(repository.head())
        head = next((one for one in waiting if one.id == repository.head()), None)
        base = making.files_of(context, repository.head())
        earlier = making.files_of(context, old.parents[0]) if old and old.parents else {}
        for record in waiting:
            if name := originals.find(context, survivor, record):
                originals.adopt(context, survivor, record, name)
        if not any(record.survived for record in waiting):
            return
        records, source = dict(self._ledger.records), "the surviving repository"
        if head and head.survived:
            name = head.true_id or head.id
            true, shown = survivor.repository.commit(name), making.files_of(context, name)
            assert true is not None
            source = f"commit {name[:7]} of the surviving repository"
            held = making.files_of(context, head.id)
            shown = held | shown
            # What only the replay committed is still in the tree: ignored, unstaged or undone.
            for own in [n for n, item in base.items() if item != shown.get(n) == earlier.get(n)]:
                if own in shown and not head.unlogged:
                    self._refute(own, f"{source} lacks its changes, which may have been undone")
                shown[own] = base[own]
            self._take(_Sight(source, true.committer.time, shown, base, not head.unlogged))
            if held != base:
                making.reset_index(context)
        measure_dropped(self._points, self._index, before, records, source)

    def catch_up(self, until: float) -> None:
        context, survivor = self._context, self._survivor
        state = context.state.baseline
        if state.at_revision or context.options.strict:
            return
        # Git drops the fraction of a second, so only the next whole one is surely later.
        since, until = state.seen_until or context.timeline.heads[0].time, until - 1
        if until != math.inf:
            state.seen_until = max(since, until)
        due: list[RefChange | Snapshot] = [s for s in survivor.snapshots if since < s.time <= until]
        if state.join or state.checkout:  # otherwise the baseline's branches have them
            due += [one for one in survivor.moves if since < one.time <= until]
        for one in sorted(due, key=lambda one: one.time):
            # What it heals dates from then, so that other sources can tell which is later.
            self._checker = Checker(context, self._points, self._checker.index, Prompt.at(one.time))
            self._between = True
            if isinstance(one, Snapshot):
                self._take_snapshot(one)
            elif _MAKES.match(one.action) and not self._is_logged(one.time):
                self._take_commit(one)

    def check_index(self) -> None:
        """It has each file's id, so it can vouch for one even when the objects are gone."""
        context, repository = self._context, self._survivor.repository
        source, committed = "the surviving index", repository.files(repository.head())
        for name, staged in self._survivor.index.items():
            path, item = f"{context.state.root}/{name}", (staged.mode, staged.id)
            record, entry = self._ledger.records.get(path), self._space.entry(path)
            # What is as committed may come from a clone or a reset, which says nothing of edits.
            if committed.get(name) == item and repository.has(staged.id):
                continue
            if record and record.ended > staged.time + 1:
                continue
            if making.item_of(context, entry) == item:
                if record and record.doubts and not self._later_doubts(path, staged.time):
                    exact = f"it matches {source}"
                    self._ledger.tell(path, Confirmed(EVERYTHING, (), exact, self._checker.index))
            elif context.state.baseline.checkout:  # a baseline's files came from its index already
                ours = context.repository()
                if not (ours and standing.staged(self._space, ours, path) == staged.id):
                    base = {name: committed[name]} if name in committed else {}
                    self._take_file(_Sight(source, staged.time + 1, {name: item}, base), name)

    def _is_logged(self, time: int) -> bool:
        context = self._context
        for at in context.clues.commands:
            if int(context.timeline.heads[at].time) <= time:
                if time - context.timeline.heads[at].time < 3600:
                    event = context.timeline[at]
                    if isinstance(event, Bash) and time <= event.ended:
                        return True
        return False

    def _take_commit(self, move: RefChange) -> None:
        """A commit that was made by hand."""
        context, survivor = self._context, self._survivor
        repository, commit = context.repository(), survivor.repository.commit(move.new)
        if not (repository and commit) or (repository.head() or "0" * 40) != move.old:
            return
        printed = (line.id for lines in context.clues.printed.values() for line in lines)
        if any(map(move.new.startswith, printed)):
            return
        number = survivor.moves.index(move)
        reset = next((m for m in survivor.moves[number:] if m.action.startswith("reset:")), None)
        if move.new in survivor.dropped and reset and not self._is_logged(reset.time):
            return  # it was taken back by hand too
        originals.lend_objects(context, survivor)
        repository = making.project(context)
        if not originals.is_whole(repository, (move.new,), set(repository.ancestry([move.old]))):
            return
        ref, switches = repository.branch() or "HEAD", survivor.moves[:number]
        last = next((m for m in reversed(switches) if m.action.startswith("checkout:")), None)
        if last and (other := f"refs/heads/{last.action.split()[-1]}") != ref:
            if not any(one.new == move.new for one in survivor.repository.reflog(ref)):
                if repository.refs().get(other, move.old) != move.old or not is_safe(other):
                    return
                making.point(context, other, move.old)
                making.point(context, "HEAD", f"ref: {(ref := other)}")
        source = f"commit {move.new[:7]} of the surviving repository"
        shown, base = making.files_of(context, move.new), making.files_of(context, move.old)
        self._take(_Sight(source, move.time + 1, shown, base))
        making.advance(context, ref, move.new)
        record = ReplayedCommit(move.new, repository.gitdir, self._checker.index, commit.subject)
        record.proven = record.tree_proven = record.unlogged = record.survived = True
        record.logged = move.new[:7] if move.new[:7] in context.clues.ids else ""
        context.state.commits.made.append(record)

    def _take_snapshot(self, snapshot: Snapshot) -> None:
        context, theirs = self._context, self._survivor.repository
        repository = context.repository()
        name = repository.head() if repository else None
        head = repository.commit(name) if repository else None
        names = {name or "", *(head.parents if head and context.state.commits.open else ())}
        names |= {one.true_id for one in context.state.commits.made if one.id in names}
        base = theirs.commit(snapshot.base)
        if snapshot.base not in names and not (base and head and base.tree == head.tree):
            return
        sight = _Sight(
            snapshot.source,
            snapshot.time,
            theirs.files(snapshot.id),
            theirs.files(snapshot.previous),
        )
        for name in _changed(sight):
            if not (name.startswith((".entire/metadata/", ".jj")) or self._outlived(name)):
                self._take_file(sight, name)

    def _outlived(self, name: str) -> bool:
        """Whether the tree has the baseline's own working file, which is later than its `.git`."""
        state, survivor = self._context.state.baseline, self._survivor
        return not (state.join or state.checkout) and f"{survivor.root}/{name}" in survivor.tree

    def _take(self, sight: _Sight) -> None:
        for name in _changed(sight):
            self._take_file(sight, name)

    def _take_file(self, sight: _Sight, name: str) -> None:
        context, path = self._context, f"{self._context.state.root}/{name}"
        new, old = sight.shown.get(name), sight.base.get(name)
        record, entry = self._ledger.records.get(path), self._space.entry(path)
        if not is_safe(name) or SUBMODULE in (new and new[0], old and old[0]):
            return
        if record and (self._between or record.event < self._index):
            if record.ended > sight.time + sight.by_call:
                return
        above = (path[:at] for at, letter in enumerate(path) if letter == "/" and at)
        if any(self._space.kind(folder) in ("file", "link") for folder in above):
            return
        if entry and entry.kind == "dir":
            return
        held, later = self._space.read(path), self._later_doubts(path, sight.time)
        data, was = self._blob(new), self._blob(old)
        if held and b"\r\n" in held and context.clues.autocrlf and b"\0" not in held:
            data, was = (d and re.sub(rb"\r?\n", b"\r\n", d) for d in (data, was))
        unchanged = making.item_of(context, entry) == old or (held is not None and held == was)
        if new is None:
            if unchanged and entry:
                self._space.place(path, None)
            if unchanged or entry is None:
                self._ledger.forget(path)
        elif entry is None and old and not self._ledger.is_missing(path):
            return  # it has been removed since
        elif data is None:
            if making.item_of(context, entry) != new:
                self._refute(name, f"{sight.source} shows other content, which is lost")
        elif new[0] == making.LINK or data.startswith(_FILTERED):
            if entry is None or (unchanged and new[0] == making.LINK):
                self._place(sight, path, new, data)
        elif held is None or unchanged or held == data or self._supersedes(sight, name, was, data):
            if entry and entry.kind == "link":
                self._space.place(path, None)
            self._checker.contents.check_bytes(path, data, sight.source)
            self._checker.healer.set_mode(path, executable=bool(new[0] & 0o100))
            for doubt in later:
                self._ledger.doubt(path, doubt)

    def _supersedes(self, sight: _Sight, name: str, was: bytes | None, data: bytes) -> bool:
        """Whether the sight has all the file's own changes. If not, settle what can be."""
        context, path = self._context, f"{self._context.state.root}/{name}"
        held, repository = self._space.read(path) or b"", context.repository()
        if repository and standing.staged(self._space, repository, path) == sight.shown[name][1]:
            return False  # a logged call staged that, and the file has changed since
        merged = merge_file(was or b"", held, data)
        if merged and not merged.conflict:
            if merged.data not in (held, data):
                reason = f"{sight.source} has other changes to it, which were merged in"
                self._checker.healer.heal(path, merged.data, sight.source, NOTHING)
                self._refute(name, reason)
            return merged.data == data
        if sight.by_call:
            self._refute(name, f"{sight.source} has other changes to the same lines")
        return not sight.by_call

    def _later_doubts(self, path: str, time: float) -> list[Doubt]:
        """Steps that may have changed the file after it was sighted."""
        context, heads = self._context, self._context.timeline.heads
        staged = any(at == self._index and within(path, p) for at, p in context.state.commits.adds)
        return [
            doubt
            for doubt in self._ledger.doubts(path, BYTES)
            if doubt.cause in (Cause.SKIPPED, Cause.STAND_IN, Cause.DAMAGED_LOG)
            if 0 <= doubt.event < len(heads)
            if (not staged if doubt.event == self._index else heads[doubt.event].time > time + 1)
        ]

    def _blob(self, item: tuple[int, str] | None) -> bytes | None:
        if item is None:
            return None
        data, ours = self._survivor.repository.blob(item[1]), self._context.repository()
        return ours.blob(item[1]) if data is None and ours else data

    def _place(self, sight: _Sight, path: str, item: tuple[int, str], data: bytes) -> None:
        if item[0] == making.LINK:
            self._space.place(
                path, Entry("link", 0o777, target=data.decode(errors="surrogateescape"))
            )
        else:
            self._space.write(path, data, item[0] & 0o777)
        record = FileRecord(self._checker.index, f"taken from {sight.source}", "baseline")
        self._ledger.changed(path, record, EVERYTHING)
        if data.startswith(_FILTERED[1]):
            self._refute(self._context.name(path), "the repository holds it only encrypted")

    def _refute(self, name: str, reason: str) -> None:
        doubt = self._checker.healer.doubt(Cause.CONTRADICTED, reason)
        self._ledger.flag(f"{self._context.state.root}/{name}", doubt)


def _changed(sight: _Sight) -> list[str]:
    """Removals come first, since a folder may take the place of a file."""
    names = {name for name, _ in sight.shown.items() ^ sight.base.items()}
    return sorted(names, key=lambda name: (name in sight.shown, name))
