"""Measures restore points by what steps did, not by what they are called."""

import re
import zlib
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from replaybox.core.tree import Entry, Tree
from replaybox.git.repository import Repository, find_repository
from replaybox.replay.files.workspace import same, within
from replaybox.replay.loss import reaction
from replaybox.replay.loss.choice import MOST, NEARLY_ALL, is_notable
from replaybox.replay.state.checkpoint import Moment, RestorePoint
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.stored import decode, encode

MADE_UP = 0.8  # of the lost lines, back again
UNSEEN_LINES = 50  # taken for each file that the logs only name
_SCRATCH = re.compile(
    r"^(tmp|temp|scratch)/|^(test|tmp|temp|debug|scratch|try|check|verify|repro|demo)[^/]*$"
    r"|[-_.](old|tmp|temp|backup|copy)\b[^/]*$"
)


class RestorePoints:
    def __init__(self, context: ReplayContext) -> None:
        self._context = context
        self._lines: dict[str, frozenset[int]] = {}
        self._moments: dict[str, Tree] = {}

    def measure(
        self, index: int, before: Tree, reason: str, command: str = "", *, by_git: bool = False
    ) -> None:
        """Measure what went between `before` and now. The ledger must still describe `before`."""
        context = self._context
        overwrites = by_git or not command
        gone = self._gone(before, overwrites)
        if not gone and not self._dropped(before)[0]:
            return
        earlier = self._run_in_progress(before, by_command=bool(command))
        if earlier:
            before = self._tree_of(earlier)
            gone = self._gone(before, overwrites=True)

        old = self._repository(before)
        tips, commits = self._dropped(before)
        suspects = {context.name(path): self._of_entry(before[path]) for path in gone}
        for tip in tips:
            assert old is not None
            for name, (_, blob) in old.files(tip).items():
                if not context.is_disposable(f"{old.work}/{name}"):
                    suspects[name] = suspects.get(name, frozenset()) | self._of_blob(old, blob)
        names = {*suspects, *(self._in_repository(before, path) for path in gone)}
        kept = self._holdings(names, also=old.tips() if old else ())
        paths = sorted(name for name, held in suspects.items() if held - kept)
        lost = frozenset[int]().union(*suspects.values()) - kept
        total = len(self._of_tree(before) | lost)
        notes = context.ledger.records
        unseen = sum(note.missing and context.inside(path) for path, note in notes.items())
        everything = next(context.space.files(context.state.root), None) is None
        repository = bool(commits) and context.repository() is None
        # Clearing out committed files loses nothing yet, but may be how a loss begins.
        sweep = not by_git and len(gone) * 4 >= len(list(self._work(before))) and len(gone) > 1
        if not (lost or repository or sweep):
            return

        words = {word.strip("\"'").rpartition("/")[2] for word in command.split()}
        named = all(name.rpartition("/")[2] in words for name in paths or gone)
        point = RestorePoint(
            event=earlier.event if earlier else index,
            moment=earlier.moment if earlier else self._keep(before),
            reason=earlier.reason if earlier else reason,
            total=total,
            unseen=0 if everything else unseen * UNSEEN_LINES,
            paths=paths,
            lines=sorted(lost),
            commits=commits,
            repository=repository,
            swept=not named or repository or bool(earlier and earlier.swept),
            unlogged=earlier.unlogged if earlier else not command,
            asked=self._was_asked(index, paths, by_git, len(lost) / max(total, 1))
            and (earlier is None or earlier.asked),
            alarm=self._was_regretted(index, unlogged=not command)
            or bool(earlier and earlier.alarm),
        )
        if earlier:
            context.state.restore_points.pop()
        self.review(before)
        context.state.restore_points.append(point)

    def record_skipped_deletion(self, index: int, paths: list[str], reason: str) -> None:
        """A destructive command was not run, so only the reaction to it can show a loss."""
        context = self._context
        if paths and self._was_regretted(index, unlogged=False):
            tree = context.space.snapshot()
            lost = self._of_tree({path: tree[path] for path in paths})
            total, names = len(self._of_tree(tree)), sorted(map(context.name, paths))
            reason += ", which was not run here; at most"
            point = RestorePoint(index, self._keep(tree), reason, total, names, sorted(lost))
            context.state.restore_points.append(replace(point, alarm=True, supposed=True))

    def review(self, tree: Mapping[str, Entry] | None = None) -> None:
        """See which losses have been made up, and how much work has been done since."""
        waiting = [c for c in self._context.state.restore_points if not c.made_up and is_notable(c)]
        if not waiting:
            return
        tree = self._context.space.tree if tree is None else tree
        present = self._of_tree(tree)
        repository = self._repository(tree)
        for point in waiting:
            lost = set(point.lines)
            back = lost & (present | self._in_history(repository, point.paths, ()))
            history = point.repository and not self._has_history(repository, point)
            if point.supposed:
                point.later = max(point.later, len(present - lost) - point.total)
                continue
            point.made_up = len(back) >= MADE_UP * len(lost) and not history
            point.later = max(point.later, len(present) - (point.total - len(lost)))

    def _run_in_progress(self, before: Tree, *, by_command: bool) -> RestorePoint | None:
        """The last point, if nothing has been built since, so that this step is part of it."""
        if not self._context.state.restore_points:
            return None
        last = self._context.state.restore_points[-1]
        if by_command and (last.asked or not last.swept) and not last.alarm:
            return None
        if not by_command and not last.alarm and not last.unlogged:
            return None
        then = self._tree_of(last)
        if any(record.event > last.event for record in self._context.state.commits.made):
            return None
        for path in self._work(before):
            redone = self._context.name(path) in last.paths
            if not same(before[path], then.get(path)) and not (redone and not by_command):
                note = self._context.ledger.records.get(path)
                if note is None or note.event != last.event:
                    return None
        return last

    def _gone(self, before: Tree, overwrites: bool) -> list[str]:
        """Work files that were removed, gutted, or put back to something else."""
        now = self._context.space.tree
        changed = [
            path
            for path, entry in before.items()
            if (new := now.get(path)) is not entry
            and not same(entry, new)
            and (new is None or overwrites or new.size * 2 < entry.size)
        ]
        if not changed:
            return []
        wiped = next(self._context.space.files(self._context.state.root), None) is None
        return list(self._work({path: before[path] for path in changed}, generated=wiped))

    def _dropped(self, before: Tree) -> tuple[list[str], int]:
        """The tips that are no longer reachable, and how many commits went with them."""
        old, new = self._repository(before), self._context.repository()
        if old is None:
            return [], 0
        tips = new.tips() if new else []
        near = {p for tip in tips if new and (c := new.commit(tip)) for p in (tip, *c.parents)}
        if not (moved := [tip for tip in old.tips() if tip not in near]):
            return [], 0
        reachable = set(new.ancestry(tips)) if new else set()
        branches = set(old.tips(stashes=False)).intersection(moved)
        count = sum(1 for _ in old.ancestry(branches, reachable))
        return [tip for tip in moved if tip not in reachable], count

    def _work(self, tree: Mapping[str, Entry], *, generated: bool = False) -> Iterable[str]:
        context = self._context
        for path, entry in tree.items():
            if entry.kind == "file" and context.inside(path) and "/.git/" not in path + "/":
                origin = note.origin if (note := context.ledger.records.get(path)) else "seen"
                made = origin == "program" and not generated
                if origin == "tool" or not (made or context.is_disposable(path)):
                    yield path

    def _holdings(self, names: Iterable[str], also: Iterable[str]) -> frozenset[int]:
        repository, now = self._context.repository(), self._context.space.tree
        reachable = set(repository.ancestry(repository.tips())) if repository else set()
        history = self._in_history(repository, names, reachable.intersection(also))
        return self._of_tree(now, generated=True) | history

    def _in_history(
        self, repository: Repository | None, names: Iterable[str], also: Iterable[str]
    ) -> frozenset[int]:
        if repository is None:
            return frozenset()
        tips = {*repository.tips(), *also}
        found = (repository.lookup(t, f"{repository.work}/{n}") for n in names for t in tips)
        blobs = {item[1] for item in found if item}
        return frozenset[int]().union(*(self._of_blob(repository, blob) for blob in blobs))

    def _has_history(self, repository: Repository | None, point: RestorePoint) -> bool:
        old = self._repository(self._tree_of(point))
        return bool(
            repository
            and old
            and repository.commit(old.head())
            and repository.read(old.head() or "")
        )

    def _repository(self, tree: Mapping[str, Entry]) -> Repository | None:
        return find_repository(tree, self._context.objects, self._context.state.root)

    def _in_repository(self, tree: Tree, path: str) -> str:
        """A file's name in its own checkout, which may be a worktree inside the project."""
        repository = find_repository(tree, self._context.objects, path.rpartition("/")[0])
        return path[len(repository.work) + 1 :] if repository else self._context.name(path)

    def _of_tree(self, tree: Mapping[str, Entry], *, generated: bool = False) -> frozenset[int]:
        work = self._work(tree, generated=generated)
        return frozenset[int]().union(*(self._of_entry(tree[path]) for path in work))

    def _of_entry(self, entry: Entry) -> frozenset[int]:
        if entry.digest not in self._lines:
            self._lines[entry.digest] = _hash_lines(self._context.space.content.get(entry.digest))
        return self._lines[entry.digest]

    def _of_blob(self, repository: Repository, blob: str) -> frozenset[int]:
        if blob not in self._lines:
            self._lines[blob] = _hash_lines(repository.blob(blob) or b"")
        return self._lines[blob]

    def _keep(self, before: Tree) -> str:
        state = self._context.state
        tree = {path: entry for path, entry in before.items() if within(path, state.root)}
        moment = Moment(
            tree, replace(state, restore_points=[], baseline=replace(state.baseline, join=None))
        )
        return self._context.space.content.put(encode(moment))

    def _tree_of(self, point: RestorePoint) -> Tree:
        if point.moment not in self._moments:
            moment = decode(self._context.space.content.get(point.moment), Moment)
            self._moments = {point.moment: moment.tree}
        return self._moments[point.moment]

    def _was_asked(self, index: int, paths: list[str], by_git: bool, share: float) -> bool:
        if paths and not by_git and share < NEARLY_ALL and all(map(_SCRATCH.search, paths)):
            return True
        prompt = reaction.prompt_before(self._context.timeline, index)
        return reaction.asks_for(prompt, paths, by_git=by_git, most=share >= MOST)

    def _was_regretted(self, index: int, *, unlogged: bool) -> bool:
        timeline = self._context.timeline
        noticed = unlogged and reaction.is_alarmed(reaction.prompt_before(timeline, index))
        return noticed or reaction.is_regretted(timeline, index)


def _hash_lines(data: bytes) -> frozenset[int]:
    if len(data) > 1 << 20 or b"\0" in data[:8000]:
        return frozenset([zlib.crc32(data)])
    return frozenset(zlib.crc32(line) for line in map(bytes.strip, data.split(b"\n")) if line)
