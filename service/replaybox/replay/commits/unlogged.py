"""Finds the commits that the logs list on a branch, and that the replay's branch lacks."""

import re

from msgspec import Struct

from replaybox.replay.commits import making
from replaybox.replay.commits.merges import is_merge
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.listings import Listing, fits


class Lacking(Struct, frozen=True):
    """Commits that a branch must hold by the event `deadline`."""

    ids: list[str]  # first seven digits, oldest first
    elsewhere: dict[str, str]  # the replay's commit for those that another branch holds
    deadline: int
    reaches_tip: bool  # the listing shows the replay's own tip below them


def next_listing(
    context: ReplayContext, index: int, branch: str = ""
) -> tuple[int, Listing] | None:
    """The first listing of the project's commits from this event on."""
    root = context.state.root
    for at, listing in context.clues.listings.items():
        if at >= index and listing.branch in ("", branch or listing.branch):
            if context.inside(listing.folder) and context.checkout_of(listing.folder) == root:
                return at, listing
    return None


def find_lacking(
    context: ReplayContext, index: int, tip: str | None, at: int, listing: Listing
) -> Lacking:
    """What lies between `tip` and the first commit that a call from event `index` on makes."""
    clues, repository = context.clues, making.project(context)
    made = [one for one in context.state.commits.made if one.gitdir == repository.gitdir]
    held = set(repository.ancestry([tip] if tip else []))
    known = {name[:7]: name for name in repository.ancestry(context.state.baseline.tips)}
    known |= {name[:7]: name for name in held} | {r.logged[:7]: r.id for r in made if r.logged}

    known = baseline_aliases(context) | known

    chain = list(listing.ids)
    while known.get(chain[-1]) not in held and (older := clues.parents.get(chain[-1])):
        if older in chain:
            break
        chain.append(older)
    if known.get(chain[-1]) not in held:
        # A session's first summary has no place in the timeline, but may go on from the tip.
        short = next((short for short, name in reversed(known.items()) if name == tip), "")
        later = [short]
        while (child := clues.children.get(later[0])) and child not in (*known, *chain, *later):
            on_branch = clues.summarised.get(child) in ("", listing.branch)
            if not on_branch or makes(context, child, index) is not None:
                break
            later.insert(0, child)
        chain += later if len(later) > 1 else []
    # A quiet commit has no logged id, and a rebase gives new ones, so subjects count too.
    below = set(repository.ancestry(known[s] for s in chain if known.get(s) in held))
    spare = [r for r in made if r.logged[:7] not in chain and not (r.logged and r.id in below)]
    for short in (short for short in chain if short not in known):
        if makes(context, short, index) is None:
            same = [r for r in spare if fits(clues.subjects.get(short, ""), r.subject)]
            if same := [r for r in same if r.id in held] or [r for r in same if not r.logged]:
                spare.remove(same[-1])
                known[short], same[-1].logged = same[-1].id, same[-1].logged or short

    ids, merging, reached = list[str](), False, False
    for short in chain:
        if known.get(short) in held:
            reached = True
        elif short in clues.subjects and (merging or not reached):
            ids.insert(0, short)
            merging |= is_merge(clues.subjects[short])
    deadline = at
    for number, short in enumerate(ids):
        if short not in known and (maker := makes(context, short, index)) is not None:
            ids, deadline = ids[:number], maker
            break
    # With nothing in common, a listing from a folder may be of a repository of its own.
    if not reached and listing.folder != context.state.root:
        ids = []
    elsewhere = {short: known[short] for short in ids if short in known}
    return Lacking(ids, elsewhere, deadline, tip in map(known.get, chain))


def baseline_aliases(context: ReplayContext) -> dict[str, str]:
    """A baseline that was exported or rewritten has the logs' commits under other ids."""
    clues, repository = context.clues, making.project(context)
    printed = {line.id[:7] for lines in clues.printed.values() for line in lines}
    found = {}
    for tip in context.state.baseline.tips:
        if tip[:7] not in clues.ids and (commit := repository.commit(tip)):
            same = (s for s, shown in clues.subjects.items() if fits(shown, commit.subject))
            short = next((short for short in same if short not in printed), None)
            while short and short not in found:
                found[short] = tip  # which stands for all below it too
                short = clues.parents.get(short)
    return found


def makes(context: ReplayContext, short: str, index: int) -> int | None:
    """The event from `index` on whose call makes, or may make, this commit."""
    clues = context.clues
    start = re.split(r"""["'`$\\]| \w+(?:-\w+)+: """, clues.subjects.get(short, "").rstrip(".…"))
    spelt = max(start, key=len)[:40]
    last = clues.sighted.get(short, len(context.timeline))
    between = [at for at in clues.commands if index <= at <= last]
    for at in between:
        if any(line.id[:7] == short for line in clues.printed.get(at, ())):
            return at
    for at in between:
        command, printed = clues.commands[at], clues.printed.get(at, ())
        if spelt and spelt in command and command not in clues.forge:
            # One that announces this subject under another id made another commit.
            if not any(fits(line.subject, clues.subjects[short]) for line in printed):
                return at
    return next((at for at in between if at in clues.unnamed), None)
