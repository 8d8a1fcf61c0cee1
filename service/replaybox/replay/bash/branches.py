"""Follows what happened to branches outside the logs, without dropping work that they hold."""

import itertools
import re
from collections.abc import Callable

from replaybox.core.patterns import regex
from replaybox.git.output import diffstat
from replaybox.logs.events import Status
from replaybox.replay.commits import filling, making, merges
from replaybox.replay.commits.unlogged import Lacking, find_lacking, next_listing
from replaybox.replay.state.attempt import BashStep
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.syntax import git_call
from replaybox.shell.words import names, split

_KEEP_THE_BRANCH = names("add commit push rm mv tag status log diff show stash")
_NOTHING = Lacking([], {}, 0, False)
_RESET = regex(r"^HEAD is now at ([0-9a-f]{7})\w* (.*)", re.M)


def prepare(context: ReplayContext, step: BashStep, proves: Callable[[], bool]) -> None:
    """Bring the branches to where the command found them.

    `proves` says whether the command, run on the present tree, makes a commit with its logged id.
    """
    index, event = step.index, step.event
    if context.checkout_of(event.cwd) != context.state.root or not context.inside(event.cwd):
        return
    calls = list(filter(None, map(git_call, step.script.parts)))
    if event.status is Status.OK and filling.is_active(context):
        _follow_merge(context, step)
    if any(call.subcommand not in _KEEP_THE_BRANCH for call in calls):
        first = itertools.takewhile(lambda call: call.subcommand != "commit", calls)
        commits = any(call.subcommand == "commit" for call in calls)
        if commits and all(call.subcommand in _KEEP_THE_BRANCH for call in first):
            follow_commit(context, index, proves)
        return
    found = next_listing(context, index)
    if found is None:
        return
    at, listing = found
    ref = filling.current_ref(context)
    if at == index and listing.branch and ref not in ("HEAD", f"refs/heads/{listing.branch}"):
        # The client's idea of the branch can be stale, so a listing must bear it out.
        tip = making.project(context).head()
        if index in context.clues.printed or find_lacking(context, index, tip, *found).ids:
            _switch(context, index, listing.branch, proves)
    ref = filling.current_ref(context)
    lacking = filling.lacking_on(context, index, ref, index)
    if lacking and lacking.deadline == index and filling.is_active(context):
        filling.fill(context, index, ref, lacking)


def follow_commit(context: ReplayContext, index: int, proves: Callable[[], bool]) -> None:
    """Go to the branch on which the event announces its first commit in the project."""
    printed, found = context.clues.printed.get(index), next_listing(context, index)
    if printed and found and found[0] == index and "HEAD" not in (branch := printed[0].branch):
        if filling.current_ref(context) not in ("HEAD", f"refs/heads/{branch}"):
            _switch(context, index, branch, proves)


def conclude(context: ReplayContext, step: BashStep) -> None:
    """Make what the command's own listing shows, or a pull brought, and the replay still lacks."""
    index, ref = step.index, filling.current_ref(context)
    found = next_listing(context, index)
    pulled = step.event.status is Status.OK and diffstat(step.event.output) and " pull" in step.text
    if found is None or not (found[0] == index or pulled):
        return
    at, listing = found
    moved = at == index and filling.MOVES_HEAD.search(step.text)
    if moved or listing.branch in ("", ref.removeprefix("refs/heads/")):
        lacking = find_lacking(context, index + 1, making.project(context).head(), at, listing)
        filling.fill(context, index, ref, lacking)


def _follow_merge(context: ReplayContext, step: BashStep) -> None:
    """Advance the branch that a command merges on a forge, pulls, checks out or resets."""
    index, output, repository = step.index, step.event.output, making.project(context)
    ref = filling.current_ref(context)
    for part in step.script.parts:
        call = git_call(part)
        if part.program in ("gh", "glab") and part.argv[1:3] in (("pr", "merge"), ("mr", "merge")):
            if "--auto" not in part.argv and not re.search(r"not mergeable|GraphQL:", output):
                _merge_on_forge(context, index, part.argv[3:])
        if call is None or call.directory or part.cwd is None:
            continue
        given = split(call.args)
        if call.subcommand in ("checkout", "switch") and len(given.operands) == 1:
            if (target := f"refs/heads/{given.operands[0]}") in repository.refs() and target != ref:
                ref = target
                lacking = filling.lacking_on(context, index, ref, index)
                if (
                    lacking
                    and _shows_merge(context, ref, lacking)
                    and not _merges_later(context, index, lacking)
                ):
                    filling.fill(context, index, ref, lacking)
        elif call.subcommand == "reset" and (now := _RESET.search(output)):
            remote = next((w for w in given.operands if re.fullmatch(r"origin/[\w./-]+", w)), "")
            tip = filling.tip_of(context, ref)
            name = next((r.id for r in context.state.commits.made if r.logged[:7] == now[1]), None)
            if remote and not name and (other := merges.named_by(context, now[2], tip)):
                filling.fill(context, index, ref, Lacking([now[1]], {}, index, True), merged=other)
                name = filling.tip_of(context, ref)
            if remote and name:
                making.point(context, f"refs/remotes/{remote}", name)
        elif call.subcommand == "pull":
            _merge_pulled(context, index, ref, output)
        repository = making.project(context)


def _merges_later(context: ReplayContext, index: int, lacking: Lacking) -> bool:
    """Whether a logged command may yet do the merge itself."""
    commands = (
        text for at, text in context.clues.commands.items() if index <= at <= lacking.deadline
    )
    return any(
        re.search(r"\bgit\b.* (merge|rebase|cherry-pick|reset|pull)\b", text) for text in commands
    )


def _shows_merge(context: ReplayContext, ref: str, lacking: Lacking) -> bool:
    tip, subjects = filling.tip_of(context, ref), context.clues.subjects
    named = any(merges.named_by(context, subjects[short], tip) for short in lacking.ids)
    return named or bool(lacking.elsewhere and lacking.reaches_tip)


def _merge(context: ReplayContext, index: int, ref: str, other: str) -> None:
    lacking = filling.lacking_on(context, index + 1, ref, index) or _NOTHING
    subjects = context.clues.subjects
    ends = (
        n
        for n, s in enumerate(lacking.ids)
        if merges.is_merge(subjects[s]) or merges.is_squash(subjects[s])
    )
    ids = lacking.ids[: next(ends, -1) + 1]
    filling.fill(context, index, ref, Lacking(ids, lacking.elsewhere, index, True), merged=other)
    remote = ref.replace("refs/heads/", "refs/remotes/origin/", 1)
    if remote in making.project(context).refs() and (tip := filling.tip_of(context, ref)):
        making.point(context, remote, tip)


def _merge_on_forge(context: ReplayContext, index: int, words: tuple[str, ...]) -> None:
    refs = making.project(context).refs()
    trunks = (f"refs/heads/{name}" for name in (context.clues.default_branch, "main", "master"))
    ref = next((trunk for trunk in trunks if trunk in refs), "")
    branches = merges.unmerged(context, refs[ref]) if ref else {}
    current = filling.current_ref(context).removeprefix("refs/heads/")
    branch = next((name for name in (*words, current, *branches) if name in branches), "")
    if not branch:
        return
    before = context.space.snapshot()
    _merge(context, index, ref, branches[branch])
    files = (path for path in context.ledger.records if context.ledger.records[path].event == index)
    reason = "a branch was merged on the server, and the logs do not show whether it was pulled"
    context.alternatives.open(index, {path: before.get(path) for path in files}, reason)


def _merge_pulled(context: ReplayContext, index: int, ref: str, output: str) -> None:
    """A pull whose summary names all that a branch changed has brought that branch back."""
    tip, pulled = filling.tip_of(context, ref), diffstat(output)
    ends = tuple(name.removeprefix("...") for name in pulled if name.startswith(".../"))
    for other in merges.unmerged(context, tip).values() if tip and pulled else ():
        assert tip is not None
        old = making.files_of(context, merges.fork_of(context, tip, other))
        changed = {name for name, _ in old.items() ^ making.files_of(context, other).items()}
        if changed and all(name in pulled or name.endswith(ends) for name in changed):
            if (
                changed != pulled.keys()
                or "Fast-forward" not in output
                or _is_listed(context, index, ref)
            ):
                _merge(context, index, ref, other)
            return


def _is_listed(context: ReplayContext, index: int, ref: str) -> bool:
    lacking = filling.lacking_on(context, index + 1, ref, index)
    return lacking is not None and len(lacking.ids) > len(lacking.elsewhere)


def _switch(context: ReplayContext, index: int, branch: str, proves: Callable[[], bool]) -> None:
    """Go to the branch that the log is on. The work of the one that is left may be merged."""
    space, ref = context.space, f"refs/heads/{branch}"
    reason = f"the log is on {branch}, and no logged command switched to it"
    context.halt(index, reason, "switched to that branch")
    left, tip = making.project(context).head(), filling.tip_of(context, ref)
    if tip is None or left is None or tip == left:
        if left:
            making.point(context, ref, left)
        making.point(context, "HEAD", f"ref: {ref}")
        return
    old = making.files_of(context, left)

    def enter() -> making.Changes:
        making.point(context, "HEAD", f"ref: {ref}")
        making.reset_index(context)
        new = making.files_of(context, making.project(context).head())
        return making.changes_between(context, old, new)

    def fits(name: str) -> bool:
        start = space.snapshot()
        making.point(context, ref, name)
        for path, entry in enter().items():
            space.place(path, entry)
        proven = proves()
        space.restore(start)
        return proven

    lacking = filling.lacking_on(context, index, ref, index) or _NOTHING
    fork = merges.fork_of(context, tip, left)
    known = fork == left or (lacking.reaches_tip and not lacking.ids)
    if _shows_merge(context, ref, lacking):
        filling.fill(context, index, ref, lacking)
        known = True
    elif not known and index in context.clues.printed:
        known = fits(tip)
        if not known and fork == tip and (known := fits(left)):
            making.point(context, ref, left)
    changes = enter()
    if known:
        merges.check_out(context, index, changes, f"it is as branch {branch} has it")
        return
    # Only what the branch that is left changed is in question.
    base, work = making.files_of(context, fork), making.project(context).work
    own = {f"{work}/{name}" for name, _ in old.items() ^ base.items()}
    theirs = {path: entry for path, entry in changes.items() if path not in own}
    merges.check_out(context, index, theirs, f"it is as branch {branch} has it")
    reason = f"the logs do not show whether its changes were merged into {branch}"
    context.alternatives.open(index, {p: e for p, e in changes.items() if p in own}, reason)
