"""Commits and files that only a surviving repository shows to have been dropped."""

from collections.abc import Collection, Iterator, Mapping
from itertools import chain

from replaybox.core.tree import Tree
from replaybox.git.repository import Commit, Repository
from replaybox.git.salvage import is_safe
from replaybox.replay.commits import making, originals
from replaybox.replay.files.record import FileRecord
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.loss.signs import Step
from replaybox.replay.loss.work import (
    NO_LINES,
    STASH,
    Work,
    files_of_tip,
    fork_point,
    is_working_file,
    kept_tips,
    reachable,
)
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.points import Sign
from replaybox.replay.state.survivor import FOUND, STASH_PART, Survivor, is_stash

_MOST_OFFERED = 10


def dropped_tips(old: Repository | None, now: Repository | None) -> dict[str, str]:
    """The branches that have gone on without some of their commits, which were not made anew."""
    if old is None or now is None:
        return {}
    kept, tips = reachable(now), {}
    for ref, tip in kept_tips(old).items():
        if tip not in kept and not ref.startswith(STASH):
            gone = [c for name in old.ancestry([tip], kept) if (c := old.commit(name))]
            since = min(commit.author.time for commit in gone) - 60 if gone else 0
            remade = (c for name in kept if (c := now.commit(name)) and c.committer.time >= since)
            if not {commit.subject for commit in gone} <= {commit.subject for commit in remade}:
                tips[ref] = tip
    return tips


def work_in(old: Repository, tips: Mapping[str, str], kept: set[str]) -> dict[str, str | None]:
    """The files that the checked-out branch's dropped commits changed, and the commit below."""
    if (tip := tips.get(old.branch() or "HEAD")) is None:
        return {}
    fork = fork_point(old, tip, kept)
    names = {name for name, _ in old.files(fork).items() ^ old.files(tip).items()}
    return {f"{old.work}/{name}": fork for name in sorted(names) if is_safe(name)}


def measure_dropped(
    points: RestorePoints, index: int, before: Tree, records: Mapping[str, FileRecord], source: str
) -> None:
    """Keep a restore point if the branches no longer hold what they did in `before`."""
    context = points.work.context
    old, now = points.work.repository(before), context.repository()
    if old is None or not (tips := _own(points.work, old, dropped_tips(old, now), now)):
        return
    # What has happened to the files since is later work, to be merged with.
    after = {
        path: making.entry_in(context, old, old.lookup(fork, path))
        for path, fork in work_in(old, tips, reachable(now)).items()
    }
    reason, signs = f"{source} shows commits dropped, with no call", Sign.RESET | Sign.UNSEEN
    points.add(
        Step(index, reason, before, records, after, "", signs, tips, old), index, joins=False
    )


def _own(
    work: Work, old: Repository, tips: dict[str, str], now: Repository | None
) -> dict[str, str]:
    """Without those where only a guess of the replay's gave way."""
    commits, kept = work.context.state.commits, reachable(now)
    real = {one.id for one in commits.made if one.proven or not one.unlogged} - {commits.base}
    return {ref: tip for ref, tip in tips.items() if real.intersection(old.ancestry([tip], kept))}


def loose_ends(work: Work, survivor: Survivor) -> Iterator[tuple[str, Commit]]:
    """Dropped commits and stashes from the time of the logs on, whose work is nowhere else."""
    context, theirs = work.context, survivor.repository
    now, began = context.repository(), context.timeline.heads[0].time
    kept = reachable(now)
    known = kept | {one.true_id or one.id for one in context.state.commits.made}
    subjects = {commit.subject for name in kept if now and (commit := now.commit(name))}
    for name, commit in survivor.loose_ends.items():
        stash = is_stash(commit)
        if name in known or commit.committer.time < began or commit.subject in subjects:
            continue
        if "Entire-Session:" in commit.rest or (STASH_PART.match(commit.subject) and not stash):
            continue
        base = theirs.files(commit.parents[0] if stash else fork_point(theirs, name, kept))
        added = NO_LINES
        for file, item in files_of_tip(theirs, STASH if stash else "", name).items():
            if item != base.get(file):
                older = work.blob_lines(theirs, base[file][1]) if file in base else NO_LINES
                added |= work.blob_lines(theirs, item[1]) - older
        if len(work.not_in_tree(added)) * 2 > len(added):
            yield name, commit


def offer_loose_ends(work: Work, survivor: Survivor, but: Collection[str] = ()) -> None:
    """No log says whether they were meant to go, so they are only named, and kept from `gc`."""
    context = work.context
    ends = [pair for pair in loose_ends(work, survivor) if pair[0] not in but]
    for name, commit in ends[-_MOST_OFFERED:]:
        if not context.state.baseline.checkout:
            if context.repository() is None:
                return
            originals.lend_objects(context, survivor)
            repository = making.project(context)
            if not originals.is_whole(repository, (name,), reachable(repository)):
                continue
            making.point(context, f"{FOUND}/{name[:12]}", name)
        kind, verb = ("stash", "stash apply") if is_stash(commit) else ("commit", "merge")
        context.remark(
            f"The surviving repository holds a dropped {kind}, "
            f'"{commit.subject[:80]}". To take its work: git {verb} {name[:12]}',
            asks=True,
        )


def mention_nameless(context: ReplayContext, survivor: Survivor) -> None:
    """A file that was staged and never committed outlives a reset, but its name does not."""
    states = [context.space.tree, *(point.after for point in context.state.restore_points)]
    moments = (point.moment for point in context.state.restore_points if point.moment)
    left = survivor.nameless(since=context.timeline.heads[0].time)
    work = Work(context)
    for tree in chain(states, (work.moment(one).tree for one in moments)) if left else ():
        files = (entry for path, entry in tree.items() if entry and is_working_file(path, entry))
        left -= set(map(context.objects.blob_id, files))
    if left:
        context.remark(
            f"The surviving repository holds {len(left)} staged file(s) or version(s) whose names "
            "nothing shows. `git fsck --lost-found` writes them to .git/lost-found/other."
        )
