"""Weighs a sighting: the tree takes what it shows, unless something better speaks against it."""

import posixpath

from replaybox.core.objects import object_id
from replaybox.core.patterns import regex
from replaybox.core.secret_names import is_secret_file
from replaybox.logs.events import Absence, Bash, Edit, Write
from replaybox.logs.relations import CLIENT_WORKTREE
from replaybox.replay.evidence.healer import Healer
from replaybox.replay.evidence.lookahead import next_shown
from replaybox.replay.files.disposable import is_ignored
from replaybox.replay.files.record import BYTES, Cause, Confirmed, Doubt, FileRecord
from replaybox.replay.files.workspace import within
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.loss.work import kept_tips
from replaybox.replay.spelling import Speller
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.options import Sighting
from replaybox.replay.state.points import Sign
from replaybox.replay.whole_trees import WholeTree

_MAKES_FOLDER = regex(r"\b(mkdir|clone|new|init|create\S*)\b")


class Sightings:
    """Acts just before one event, or after the last."""

    def __init__(
        self, context: ReplayContext, points: RestorePoints, index: int, *, has_baseline: bool
    ) -> None:
        self._has_baseline = has_baseline
        self._context, self._points, self._index = context, points, index
        self._space, self._ledger = context.space, context.ledger

    def due(self) -> list[Sighting]:
        """Of those from before the logs, only each path's last."""
        found = self._context.sightings.placed.get(self._index, [])
        old = {one.path: one for one in found if self._is_old(one)}
        new = [one for one in found if not self._is_old(one)]
        if not old or self._logs_make_root():
            return new
        return sorted([*old.values(), *new], key=lambda one: one.time)

    def place(self, one: Sighting) -> str | None:
        """The file that it shows; None if the project has no place for it."""
        context, space = self._context, self._space
        if (path := self._in_project(one.path)) is None:
            return None
        path = space.resolve(Speller(context).respell(path))
        if not context.inside(path) or "/.git/" in f"{path.lower()}/" or space.kind(path) == "dir":
            return None
        folders = (path[:at] for at, letter in enumerate(path) if letter == "/")
        if any(space.kind(folder) == "file" for folder in folders):
            return None
        if (worktree := CLIENT_WORKTREE.match(path)) and worktree[0] != context.state.root:
            if not space.kind(worktree[0]):
                return None
        known = space.kind(path) or path in self._ledger.records
        return path if known or not context.is_disposable(path) else None

    def _in_project(self, path: str) -> str | None:
        context = self._context
        if context.inside(path):
            return path
        root = next((root for root in context.timeline.roots if within(path, root)), None)
        earlier = context.timeline.heads[: self._index]
        if root is None or any(within(head.path, root) for head in earlier):
            return None  # a copy that the work has left behind
        return context.state.root + path[len(root) :]

    def weigh_tree(self, one: Sighting) -> None:
        def baseline_is_later(path: str) -> bool:
            return self._has_baseline and self._baseline_is_later(one, path, None)

        if self._in_project(one.path) == self._context.state.root:
            WholeTree(self._context, self._points, self._index, one, baseline_is_later).weigh()

    def changes(self, one: Sighting, path: str) -> bool:
        entry = self._space.entry(path)
        return one.digest != (entry.digest if entry else "") and not self._is_old(one)

    def weigh(self, one: Sighting, path: str) -> None:
        context, space = self._context, self._space
        # It stands in for the event that a healer acts for, and belongs to no conversation.
        moment = Absence(time=one.time, ended=one.time, session="", log="", line=0, path=path)
        healer = Healer(context, self._points, self._index, moment, expected=True)
        data, held = space.content.get(one.digest) if one.digest else None, space.read(path)
        if data != held and self._baseline_is_later(one, path, data):
            return
        if healer.is_overtaken(path):
            if data != held:
                reason = f"{one.source} differs, from while a step was changing it"
                self._ledger.flag(path, healer.doubt(Cause.UNDECIDED, reason))
            return
        if data is None:
            healer.remove([path], one.source)
            return
        if self._is_old(one):
            if data != held:
                self._take_old(one, path, data, healer)
            return
        context.alternatives.weigh(path, lambda other: other == data)
        if data != (held := space.read(path)):
            doubtful = held is None and self._baseline_goes_on(one, path)
            signs = Sign.RESET if held and self._is_stale(one, path, data) else None
            healer.heal(path, data, one.source, signs=signs)
            self._credit(one)
            if doubtful:
                reason = f"it is from {one.source}, and a later baseline lacks it"
                self._ledger.doubt(path, healer.doubt(Cause.OUTDATED, reason))
                return
        self._ledger.tell(
            path, Confirmed(BYTES, exact=f"it matches {one.source}", event=self._index)
        )
        if one.executable is not None:
            healer.set_mode(path, executable=one.executable)

    def _credit(self, one: Sighting) -> None:
        self._context.remark(f"Changes that no logged call made were taken from {one.source}.")

    def _is_old(self, one: Sighting) -> bool:
        return one.tree is None and one.time < self._context.timeline.heads[0].time

    def _take_old(self, one: Sighting, path: str, data: bytes, healer: Healer) -> None:
        """Anything may have become of the file between then and the first event."""
        context = self._context
        shown = next_shown(context, -1, {}, context.state.root).get(path, (None, 0))[0]
        if shown is not None and shown.splitlines() != data.splitlines():
            return
        healer.heal(path, data, one.source)
        self._credit(one)
        # Git may hold any other file, or it may be long gone: its removal alone is no loss.
        event = self._index if self._is_private(path) else -1
        self._ledger.changed(path, FileRecord(event, f"taken from {one.source}", "seen"), BYTES)
        reason = f"it is from {one.source} before the logs begin, and may have changed or gone"
        self._ledger.doubt(path, Doubt(self._index, Cause.OUTDATED, reason))

    def _is_private(self, path: str) -> bool:
        root, name = self._context.state.root, self._context.name(path)
        return is_secret_file(name) or is_ignored(name, lambda n: self._space.read(f"{root}/{n}"))

    def _logs_make_root(self) -> bool:
        """What was in the project's place before then was another project."""
        timeline, root = self._context.timeline, self._context.state.root
        for index, head in enumerate(timeline.heads):
            if within(head.path, root):
                break
            if head.kind is Bash and isinstance(event := timeline[index], Bash):
                named = posixpath.basename(root) in event.command
                if named and _MAKES_FOLDER.search(event.command):
                    return True
        return False

    def _is_stale(self, one: Sighting, path: str, data: bytes) -> bool:
        """Whether a buffer that had not followed the logged work was saved over it."""
        context, record = self._context, self._ledger.records.get(path)
        if record is None or not record.by:
            return False
        if any(
            (other.path, other.digest) == (one.path, one.digest) and other.time < record.ended
            for found in context.sightings.placed.values()
            for other in found
        ):
            return True
        heads, text = context.timeline.heads[: self._index], data.decode(errors="replace")
        calls = (context.timeline[at] for at, head in enumerate(heads) if head.path == path)
        return any(
            call.before == text or (isinstance(call, Write) and call.content == text)
            for call in calls
            if isinstance(call, Write | Edit)
        )

    def _baseline_is_later(self, one: Sighting, path: str, data: bytes | None) -> bool:
        """Whether the baseline got its version of the file, or lost the file, after this time."""
        context, record, entry = (
            self._context,
            self._ledger.records.get(path),
            self._space.entry(path),
        )
        repository = context.repository(posixpath.dirname(path))
        untouched = record is None or (record.event < 0 and record.origin == "baseline")
        committed = None
        if repository and context.state.baseline.tips:
            name = repository.head()
            committed = repository.lookup(name, path)
            while (commit := repository.commit(name)) and commit.committer.time > one.time:
                name = commit.parents[0] if commit.parents else None
                # A commit that the replay rebuilt may have a later date than the true one.
                if commit.committer.time > self._reached():
                    if repository.lookup(name, path) != committed:
                        return True
            if untouched and data is not None:
                items = (repository.lookup(tip, path) for tip in kept_tips(repository).values())
                if any(item and item[1] == object_id(b"blob", data) for item in items):
                    return True  # it belongs to another branch
        if not (untouched and record and entry):
            return False
        # A fresh clone's files are all new, so only what git does not hold is dated by its time.
        as_committed = committed and committed[1] == context.objects.blob_id(entry)
        return not as_committed and entry.mtime_ns / 1e9 > one.time

    def _reached(self) -> float:
        return self._context.timeline[self._index - 1].ended + 1 if self._index else 0.0

    def _baseline_goes_on(self, one: Sighting, path: str) -> bool:
        """Whether it has work from after this time, and yet not the new file."""
        if (repository := self._context.repository()) is None:
            kept = (p for p, record in self._ledger.records.items() if record.origin == "baseline")
            unchanged = (self._space.entry(p) for p in kept if self._ledger.records[p].event < 0)
            return any(entry and entry.mtime_ns / 1e9 > one.time for entry in unchanged)
        head = repository.commit(repository.head())
        later = head is not None and head.committer.time > max(one.time, self._reached())
        return later and not self._is_private(path)
