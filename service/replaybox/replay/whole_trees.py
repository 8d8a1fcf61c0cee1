"""Weighs a sighting of the whole project: the tree becomes what it shows, `.git` included."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from itertools import compress
from operator import is_not

from replaybox.core.tree import Entry, Tree
from replaybox.logs.events import Bash
from replaybox.replay.bash.effects import runs_programs
from replaybox.replay.commits import recorded
from replaybox.replay.files.disposable import is_ignored
from replaybox.replay.files.record import (
    EVERYTHING,
    Cause,
    Confirmed,
    Doubt,
    FileRecord,
    Origin,
)
from replaybox.replay.files.workspace import same, within
from replaybox.replay.loss.between import measure_between, strike_off_taken
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.loss.work import is_working_file
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.options import Sighting
from replaybox.replay.state.sightings import Shown
from replaybox.shell.syntax import parse


class WholeTree:
    """Acts just before one event, or after the last."""

    def __init__(
        self,
        context: ReplayContext,
        points: RestorePoints,
        index: int,
        one: Sighting,
        baseline_is_later: Callable[[str], bool],
    ) -> None:
        assert one.tree is not None
        self._context, self._points, self._index = context, points, index
        self._space, self._ledger, self._root = context.space, context.ledger, context.state.root
        self._one, self._tree, self._baseline_is_later = one, one.tree, baseline_is_later
        self._shown: Shown = context.sightings.shown(one, self._root)
        self._in_flux = {f"{self._root}/{name}" for name in one.tree.in_flux}
        self._takes_git = self._shows_git()

    def weigh(self) -> None:
        context, space = self._context, self._space
        before, unheard = space.snapshot(), set(space.touched)
        removed = self._remove(before)
        held, taken = space.tree, list[str]()
        shown = self._shown.entries
        others = compress(shown, map(is_not, map(held.get, shown), shown.values()))
        for path in sorted(others):
            new, old = self._shown.entries[path], held.get(path)
            if same(old, new):
                space.place(path, new)  # for its time, which `make` compares with that of others
                if path not in unheard:
                    space.touched.discard(path)
            elif not self._is_outdone(path):
                space.place(path, new)
                taken.append(path)
        if taken or removed:
            space.rewritten = True
            strike_off_taken(self._points, taken)
            if self._index or context.state.commits.recorded is not None:
                measure_between(self._points, self._index, self._one, before, [*removed, *taken])
        for path in removed:
            self._ledger.forget(path)
        self._enter(before, taken)
        moved = any("/.git/" in f"{path}/" for path in (*taken, *removed))
        if self._takes_git and (moved or context.state.commits.recorded is None):
            recorded.adopt(context, self._points.work.repository(before))
        if lost := self._lost_of_git():
            context.remark(
                f"The snapshots lack {context.name(min(lost))}, so the history may not be whole. "
                "Check it with `git fsck`.",
                asks=True,
            )
        if self._tree.calm:
            context.state.files.predates_logs = False

    def _shows_git(self) -> bool:
        """A repository is taken whole or not at all."""
        context, time = self._context, self._one.time
        git = f"{self._root}/.git"
        if git in self._shown.unseen or any("/.git/" in f"{path}/" for path in self._in_flux):
            return False
        gone = (name for name, new in self._tree.changes.items() if new is None)
        if not self._tree.calm and any(within(name, ".git") for name in gone):
            return False
        if self._lost_of_git() and context.repository() and context.state.commits.recorded is None:
            return False
        for made in context.state.commits.made[-1:]:
            if 0 <= made.event < self._index and context.timeline[made.event].ended > time:
                return False
        survivor = None if context.state.baseline.checkout else context.survivor()
        if survivor and (repository := context.repository()):
            tips = (tip for tip in repository.tips() if survivor.repository.has(tip))
            return all(c.committer.time <= time for c in map(repository.commit, tips) if c)
        return True

    def _lost_of_git(self) -> list[str]:
        git = f"{self._root}/.git"
        return [path for path, lost in self._shown.unseen.items() if lost and within(path, git)]

    def _is_outdone(self, path: str) -> bool:
        """Whether the replay has a later state of it than was sighted."""
        if f"{path}/".startswith(f"{self._root}/.git/"):
            return not self._takes_git
        record = self._ledger.records.get(path)
        if path in self._in_flux or (record and record.ended > self._one.time):
            return True
        return not self._context.state.baseline.checkout and self._baseline_is_later(path)

    def _remove(self, before: Tree) -> list[str]:
        context, prefix, changes = self._context, f"{self._root}/", self._tree.changes
        absent = before.keys() - self._shown.entries.keys()
        absent |= self._ledger.records.keys() - self._shown.entries.keys()
        going, needed = list[str](), set[str]()
        for path in sorted(path for path in absent if path.startswith(prefix)):
            if (outdone := self._is_outdone(path)) or self._is_hidden(path):
                needed.update(self._folders(path) if path in before else ())
                record = self._ledger.records.get(path)
                if record and record.exact and not outdone and context.name(path) in changes:
                    reason = f"{self._one.source} leaves it out, so it may have changed"
                    self._ledger.doubt(path, Doubt(self._index, Cause.OUTDATED, reason))
            elif self._tree.calm or (self._takes_git and path.startswith(f"{prefix}.git/")):
                going.append(path)
            elif is_working_file(path, before.get(path)):
                reason = f"{self._one.source} lacks it, from while a step was at work"
                self._ledger.doubt(path, Doubt(self._index, Cause.UNDECIDED, reason))
        going = [path for path in going if path not in needed]
        for path in going:
            if context.space.kind(path):
                context.space.place(path, None)
            self._ledger.touched.add(path)
        return going

    def _is_hidden(self, path: str) -> bool:
        """Whether the sighting may lack it though it was there."""
        context, shown = self._context, self._shown
        if any(place in shown.unseen for place in (path, *self._folders(path))):
            return True
        name = context.name(path)
        if name in self._tree.changes or "/.git/" in f"{path}/":
            return False
        return is_ignored(name, lambda file: self._space.read(f"{self._root}/{file}"))

    def _folders(self, path: str) -> Iterator[str]:
        while len(path := posixpath.dirname(path)) > len(self._root):
            yield path

    def _enter(self, before: Mapping[str, Entry], taken: list[str]) -> None:
        ledger, source, records = self._ledger, self._one.source, self._ledger.records
        for path in taken:
            new = self._shown.entries[path]
            if not is_working_file(path, new):
                ledger.forget(path)
                continue
            origin = self._origin(path, new, before)
            ended = min(new.mtime_ns / 1e9, self._one.time)
            record = FileRecord(self._index - 1, f"taken from {source}", origin, ended, exact=True)
            ledger.changed(path, record, EVERYTHING)
        if taken:
            self._context.remark("Files and commits were taken from replaybox's snapshots.")
        unsure = [path for path, record in records.items() if record.doubts or not record.exact]
        for path in unsure:
            entry = self._shown.entries.get(path)
            if entry and self._space.entry(path) is entry and not self._is_outdone(path):
                event = records[path].event
                ledger.tell(path, Confirmed(EVERYTHING, (), f"it matches {source}", event))
                if entry.kind == "dir":
                    ledger.forget(path)
        for path, lost in self._shown.unseen.items():
            if lost and self._context.name(path) in self._tree.changes and "/.git/" not in path:
                reason = f"it was there, and {source} had to leave it out"
                ledger.flag(path, Doubt(max(self._index - 1, 0), Cause.NOT_HELD, reason))

    def _origin(self, path: str, new: Entry, before: Mapping[str, Entry]) -> Origin:
        """What a program wrote is not counted as somebody's work."""
        old, timeline = self._ledger.records.get(path), self._context.timeline
        if old and path in before:
            return "seen" if old.origin == "baseline" else old.origin
        for at in range(self._index - 1, max(self._index - 4, -1), -1):
            if timeline.heads[at].kind is Bash and timeline.heads[at].time <= new.mtime_ns / 1e9:
                event = timeline[at]
                if isinstance(event, Bash) and new.mtime_ns / 1e9 <= event.ended:
                    return "program" if runs_programs(parse(event.command)) else "command"
        return "seen"
