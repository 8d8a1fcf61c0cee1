"""Measures what went between the replay's tree and a sighting of the whole project.

No call explains it, and there may be no logs to say what followed. So the later sightings are
asked: what new work follows is somebody's own change, unless most of the project went.
"""

from collections.abc import Sequence

from replaybox.core.patterns import regex
from replaybox.core.tree import Entry, Tree
from replaybox.git.repository import Repository
from replaybox.replay.files.workspace import same
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.loss.signs import Step
from replaybox.replay.loss.work import STASH, is_gutted, is_working_file, kept_tips, reachable
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.options import Sighting
from replaybox.replay.state.points import Sign

_REFS = regex(r"/\.git(/HEAD|/packed-refs|/refs/.*|/logs/refs/stash)?$")


def measure_between(
    points: RestorePoints, index: int, one: Sighting, before: Tree, paths: Sequence[str]
) -> None:
    """The tree has taken the sighting in these paths, and the ledger still describes `before`."""
    work, context = points.work, points.work.context
    tree, records = context.space.tree, context.ledger.records
    after = {
        path: new if is_working_file(path, new) else None
        for path in paths
        if not same(old := before.get(path), new := tree.get(path))
        if is_working_file(path, old) or is_working_file(path, new)
    }
    old_repository, now = work.repository(before), context.repository()
    tips = _dropped(context, old_repository, now) if any(map(_REFS.search, paths)) else {}

    def is_old(entry: Entry) -> bool:
        return bool(old_repository and old_repository.has(context.objects.blob_id(entry)))

    held = {path: before[path] for path in after if is_working_file(path, before.get(path))}
    removed = [path for path in held if after[path] is None]
    changed = {path: new for path, new in after.items() if new and path in held}
    set_back = [
        path
        for path, new in changed.items()
        if now and new.digest != held[path].digest and now.holds(now.head(), path, new)
        if is_old(new)
    ]
    gutted = [path for path, new in changed.items() if is_gutted(held[path], new)]
    if not (removed or set_back or gutted or tips or context.options.list_edits):
        return  # ordinary edits, which are most of all and would take long to measure

    reason = f"{one.source} shows work gone, with no call"
    signs = Sign.UNSEEN | Sign.DATED | (Sign.RESET if set_back or tips else Sign(0))
    step = Step(index, reason, before, records, after, "", signs, tips, old_repository)
    step.holders = list(kept_tips(old_repository).values())
    if (blamed := points.blame([*removed, *set_back, *gutted], records)) is not None:
        points.lay_at(step, blamed)
    if not step.command:
        step.time = one.time
        fresh = (p for p, new in after.items() if new and p not in gutted and not is_old(new))
        works = any(not context.is_disposable(path) for path in fresh)
        # What the present commit lacks went with a commit, or with a switch of branches.
        swept = [p for p in (*removed, *gutted) if not _is_committed_away(old_repository, now, p)]
        swept = [path for path in swept if not context.is_disposable(path)]
        step.sweeps = len(swept) > 1
        files = (path for path in work.files(before) if not context.is_disposable(path))
        arrived = sum(path not in held for path in after)
        if step.sweeps and (len(swept) - arrived) * 2 > sum(1 for _ in files):
            step.signs |= Sign.EMPTIED
        elif now or not tips:
            if works or context.sightings.shows_work_after(one, context.is_disposable):
                step.signs |= Sign.BY_HAND
                step.sweeps = False
    points.add(step, index, joins=False)


def strike_off_taken(points: RestorePoints, paths: Sequence[str]) -> None:
    """What came back and was then changed is no longer lost, though the last tree lacks it."""
    context = points.work.context
    names, moved = set(map(context.name, paths)), any(map(_REFS.search, paths))
    waiting = [
        point
        for point in context.state.restore_points
        if (point.tips and moved) or not names.isdisjoint(point.absent)
    ]
    if waiting:
        tree = context.space.tree
        points.strike_off(waiting, tree, (p for p in paths if is_working_file(p, tree.get(p))))


def _is_committed_away(old: Repository | None, now: Repository | None, path: str) -> bool:
    if old is None or now is None:
        return False
    return old.lookup(old.head(), path) != now.lookup(now.head(), path)


def _dropped(
    context: ReplayContext, old: Repository | None, now: Repository | None
) -> dict[str, str]:
    """By ref. A commit that the replay only rebuilt or guessed at gives way to its original."""
    if old is None:
        return {}
    ours, theirs = kept_tips(old), kept_tips(now)
    near = {
        p for tip in theirs.values() if now and (c := now.commit(tip)) for p in (tip, *c.parents)
    }
    if not (moved := {ref: tip for ref, tip in ours.items() if tip not in near}):
        return {}
    kept, state = reachable(now), context.state.commits
    subjects = {commit.subject for name in kept if now and (commit := now.commit(name))}
    real = set(old.ancestry(state.recorded or ()))
    guessed = {state.base, *(one.id for one in state.made if one.unlogged and not one.proven)}

    def is_lost(ref: str, name: str) -> bool:
        commit = old.commit(name)
        if name in real or now is None or commit is None:
            return True
        if ref.startswith(STASH):
            return len(now.stashes()) < len(old.stashes())
        return name not in guessed and commit.subject not in subjects

    return {
        ref: tip
        for ref, tip in moved.items()
        if any(is_lost(ref, name) for name in old.ancestry([tip], kept))
    }
