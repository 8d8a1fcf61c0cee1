"""Swaps the replay's commits for the originals, where a surviving repository has them."""

from functools import partial

from msgspec.structs import replace

from replaybox.git.repository import FOLDER, SUBMODULE, Commit, Repository
from replaybox.git.trees import Files, flatten, write_tree
from replaybox.replay.commits import making
from replaybox.replay.commits.rewrite import rewrite, store
from replaybox.replay.state.commits import ReplayedCommit
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.listings import fits
from replaybox.replay.state.survivor import Survivor

_NEAR = 120  # seconds; with this or the subject, a short id that matches is no coincidence
_DAMAGED = "the surviving repository has it, but not all that it refers to"


def find(context: ReplayContext, survivor: Survivor, record: ReplayedCommit) -> str | None:
    """By its logged id, or else as the only commit with its subject that the call can have made."""
    event = context.timeline[record.event]
    first, last = record.committed or (int(event.time), int(event.ended))
    if record.logged:
        name = survivor.commit_named(context.clues.ids.get(record.logged[:7], record.logged))
        if commit := survivor.repository.commit(name):
            near = first - _NEAR <= commit.committer.time <= last + _NEAR
            if near or fits(record.subject, commit.subject):
                return name
        return None
    taken = {one.id for one in context.state.commits.made if one is not record}
    printed = {line.id[:7] for lines in context.clues.printed.values() for line in lines}
    found = [
        name
        for name in survivor.by_subject.get(record.subject, ())
        if first <= survivor.commits[name].committer.time <= last
        if name not in taken and name[:7] not in printed
    ]
    if len(found) > 1 and (ours := making.project(context).commit(record.id)):
        found = [name for name in found if survivor.commits[name].tree == ours.tree]
    return found[0] if len(found) == 1 else None


def lend_objects(context: ReplayContext, survivor: Survivor) -> None:
    theirs, ours = f"{survivor.repository.gitdir}/objects/", making.project(context).gitdir
    for path, entry in survivor.tree.items():
        if path.startswith(theirs) and not path.startswith(f"{theirs}info/"):
            if context.space.kind(own := f"{ours}/objects/{path[len(theirs) :]}") is None:
                context.space.place(own, entry)


def is_whole(repository: Repository, tips: tuple[str, ...], known: set[str]) -> bool:
    """Whether all is there that these commits add to the `known` ones."""
    seen: set[str] = set()
    new = [c for name in repository.ancestry(tips, known) if (c := repository.commit(name))]
    parents = {*tips, *(parent for commit in new for parent in commit.parents)}
    return all(map(repository.has, parents - known)) and all(
        _has_tree(repository, commit.tree, seen) for commit in new
    )


def _has_tree(repository: Repository, tree: str, seen: set[str]) -> bool:
    todo = [(FOLDER, tree)]
    while todo:
        mode, name = todo.pop()
        if mode != SUBMODULE and name not in seen:
            if not repository.has(name):
                return False
            seen.add(name)
            todo += repository.entries(name).values() if mode == FOLDER else ()
    return True


def adopt(context: ReplayContext, survivor: Survivor, record: ReplayedCommit, name: str) -> None:
    """What is lost of the original, the replay's own commit supplies."""
    lend_objects(context, survivor)
    repository = making.project(context)
    ours, true = repository.commit(record.id), survivor.repository.commit(name)
    assert ours is not None and true is not None
    if context.options.strict and ours.tree != true.tree:
        return
    known = set(repository.ancestry(ours.parents))
    if not known.isdisjoint(later := set(ours.parents) - set(true.parents)):
        made = {one.id for one in context.state.commits.made}
        times = (c.committer.time for n in later - made if (c := repository.commit(n)))
        if max(times, default=0) > true.committer.time:
            return  # the baseline's own newer commits would be dropped
    new = true
    if not is_whole(repository, true.parents, known):
        new = replace(new, parents=ours.parents)
    if not _has_tree(repository, true.tree, set()):
        files = _patched(repository, true, ours)
        new = replace(new, tree=write_tree(files, partial(store, context, repository)))
    rewrite(context, repository, {record.id: new}, since=record.event)
    state = context.state.commits
    state.risk, record.cost = max(state.risk - record.cost, 0.0), 0.0
    record.proven, record.tree_proven = record.id == name, new.tree == true.tree
    record.true_id, record.why = ("", "") if record.proven else (name, _DAMAGED)
    record.refuted = record.no_match = False
    record.subject, record.survived = true.subject, True
    record.committed = record.authored = None
    context.say("CHECK", record.event, f"commit {name[:7]} is in the surviving repository")


def _patched(repository: Repository, true: Commit, ours: Commit) -> Files:
    own, files = flatten(repository, ours.tree), Files()
    todo = [("", true.tree)]
    while todo:
        prefix, tree = todo.pop()
        if not repository.has(tree):
            files |= {name: item for name, item in own.items() if name.startswith(prefix)}
            continue
        for name, (mode, item) in repository.entries(tree).items():
            if mode == FOLDER:
                todo.append((f"{prefix}{name}/", item))
            elif mode == SUBMODULE or repository.has(item):
                files[prefix + name] = mode, item
            elif prefix + name in own:
                files[prefix + name] = own[prefix + name]
    return files
