"""Brings back the commits that an accident dropped."""

import posixpath

from replaybox.core.tree import Entry
from replaybox.git.repository import Repository
from replaybox.replay.commits import making
from replaybox.replay.files.workspace import within
from replaybox.replay.loss.work import STASH, Work, files_of_tip, fork_point, reachable
from replaybox.replay.state.checkpoint import Moment
from replaybox.replay.state.points import RestorePoint
from replaybox.replay.state.report_format import UndoneRef

UNDONE = "refs/replaybox/undo"


def work_of_tips(
    work: Work, point: RestorePoint, moment: Moment, stashes: bool, *, branches: bool
) -> dict[str, tuple[Entry | None, Entry | None]]:
    """Each file without and with the dropped commits of the branch that was checked out.

    `stashes` and `branches` ask for the work of those too.
    """
    source = work.repository({**moment.tree, **_objects(work)}) if point.tips else None
    sides, kept = {}, reachable(work.context.repository()) if source else set()
    for ref, tip in point.tips.items() if source else ():
        assert source is not None
        if ref == (source.branch() or "HEAD") or (stashes if ref.startswith(STASH) else branches):
            commit = source.commit(tip)
            fork = commit.parents[0] if commit and ref.startswith(STASH) else None
            base = source.files(fork or fork_point(source, tip, kept))
            for name, item in files_of_tip(source, ref, tip).items():
                # A snapshot is sure of a deletion that was not yet committed.
                if moment.state.commits.recorded and tip == source.head():
                    if work.path(name) not in moment.tree:
                        continue
                if name in point.lost and item != base.get(name):
                    old, new = (
                        making.entry_in(work.context, source, i) for i in (base.get(name), item)
                    )
                    sides[name] = old, new
    return sides


def bring_back(
    work: Work, point: RestorePoint, moment: Moment, *, in_place: bool
) -> list[UndoneRef]:
    """`in_place`, no ref moves. Otherwise a branch does, if nothing was committed on it since."""
    context, space = work.context, work.context.space
    _restore_git_folders(work, point, moment)
    if not point.tips or (repository := context.repository()) is None:
        return []
    for path, entry in moment.tree.items():
        if within(path, f"{repository.gitdir}/objects") and space.kind(path) is None:
            space.place(path, entry)
    made = {record.id for record in context.state.commits.made}
    context.state.commits.made += [one for one in moment.state.commits.made if one.id not in made]
    found = []
    for ref, tip in point.tips.items():
        repository = making.project(context)
        refs = repository.refs()
        name = f"{UNDONE}/{point.event}/{ref.removeprefix('refs/').removeprefix('heads/')}"
        if not repository.commit(tip) or (in_place and _is_undone(repository, tip)):
            continue
        if not in_place and ref.startswith(("refs/heads/", "refs/tags/")):
            if ref not in refs or refs[ref] in repository.ancestry([tip]):
                name = ref
        making.advance(context, name, tip)
        found.append(UndoneRef(name, tip, point.event))
    return found


def _is_undone(repository: Repository, tip: str) -> bool:
    return any(ref.startswith(UNDONE) and name == tip for ref, name in repository.refs().items())


def _objects(work: Work) -> dict[str, Entry]:
    tree = work.context.space.tree
    return {path: tree[path] for path in work.context.space.under(work.path(".git/objects"))}


def _restore_git_folders(work: Work, point: RestorePoint, moment: Moment) -> None:
    """The repository itself, and those of the worktrees and nested projects that came back."""
    space, root = work.context.space, work.context.state.root
    taken = [work.path(name) for name, left in point.after.items() if left is None]
    for path in [path for path in moment.tree if path.endswith("/.git") and not space.kind(path)]:
        folder = posixpath.dirname(path)
        if bool(point.tips) if folder == root else any(within(one, folder) for one in taken):
            pointer = (space.bytes_of(moment.tree[path]) or b"").decode(errors="replace")
            own = pointer.removeprefix("gitdir:").strip() or path
            for inner, entry in moment.tree.items():
                if (within(inner, path) or within(inner, own)) and space.kind(inner) is None:
                    space.place(inner, entry)
