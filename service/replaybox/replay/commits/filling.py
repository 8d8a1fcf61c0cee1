"""Puts on a branch the commits and merges that a listing shows it to lack."""

from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.git.repository import Commit, Signature
from replaybox.git.trees import Files
from replaybox.replay.commits import making, merges
from replaybox.replay.commits.unlogged import Lacking, find_lacking, next_listing
from replaybox.replay.state.context import ReplayContext

MOVES_HEAD = regex(
    r"\bgit\b[^\n;&|]* (pull|merge|rebase|cherry-pick|revert|am|checkout|switch|reset|init|clone)\b"
)
_GUESSED = "no logged call made it, so it holds the files as they were known at that time"


def current_ref(context: ReplayContext) -> str:
    return making.project(context).branch() or "HEAD"


def lacking_on(context: ReplayContext, index: int, ref: str, since: int) -> Lacking | None:
    """What the next listing of this branch from event `since` on shows it to lack."""
    found = next_listing(context, since, ref.removeprefix("refs/heads/") if ref != "HEAD" else "")
    return find_lacking(context, index, tip_of(context, ref), *found) if found else None


def tip_of(context: ReplayContext, ref: str) -> str | None:
    repository = making.project(context)
    return repository.head() if ref == "HEAD" else repository.refs().get(ref)


def is_active(context: ReplayContext) -> bool:
    """A baseline that has yet to join brings its own commits."""
    runs = context.plan.runs_commands and context.state.baseline.join is None
    return runs and context.repository() is not None


def fill(
    context: ReplayContext,
    index: int,
    ref: str,
    lacking: Lacking,
    files: Files | None = None,
    merged: str | None = None,
) -> None:
    """Put the lacking commits on a branch.

    The first one gets `files`, which the working tree holds already. `merged` is a commit that is
    known to have been merged, whether or not the listing shows how.
    """
    if lacking.elsewhere and not lacking.reaches_tip and not merged:
        return  # more likely another branch was listed
    subjects, when = context.clues.subjects, context.timeline.heads[index].time
    start = tip = tip_of(context, ref)
    before = making.files_of(context, tip) if files is None else files
    now, conflicts, side = before, list[str](), None

    def add(parents: tuple[str | None, ...], short: str, subject: str) -> str:
        commit = draft_listed(context, now, tuple(filter(None, parents)), short, subject, when)
        record = making.keep(context, index, commit, short)
        record.why, record.unlogged = _GUESSED, True
        return record.id

    def join(other: str, short: str, subject: str) -> str:
        nonlocal now
        assert tip is not None
        if not short and merges.fork_of(context, tip, other) == tip:
            now = making.files_of(context, other)
            return other
        now, both = merges.merge_files(context, tip, other)
        conflicts.extend(both)
        if not merges.is_squash(subject):
            return add((tip, other), short, subject)
        for record in context.state.commits.made:
            record.squashed |= record.id == other
        return add((tip,), short, subject)

    for number, short in enumerate(lacking.ids):
        subject = subjects[short]
        if short in lacking.elsewhere:
            side = lacking.elsewhere[short]
            if tip and not any(merges.is_merge(subjects[s]) for s in lacking.ids[number + 1 :]):
                tip, side, merged = join(side, "", f"Merge commit '{short}'"), None, None
            continue
        other = merges.named_by(context, subject, tip) or (
            side if merges.is_merge(subject) else None
        )
        if merges.is_merge(subject) or merges.is_squash(subject):
            other = other or merged
        if other and tip:
            tip, side, merged = join(other, short, subject), None, None
        else:
            tip = add((tip,), short, subject)
    if merged and tip and merges.fork_of(context, tip, merged) != merged:
        tip = join(merged, "", f"Merge commit '{merged[:7]}'")
    if tip is None or tip == start:
        return
    if ref == current_ref(context):
        changes = making.changes_between(context, before, now)
        merges.check_out(context, index, changes, "a merge that no logged call made brought it in")
    making.advance(context, ref, tip)
    merges.flag_conflicts(context, index, conflicts)


def time_of(context: ReplayContext, short: str, otherwise: float) -> float:
    dated = context.clues.dates.get(short)
    return dated[1].timestamp() if dated else otherwise


def draft_listed(
    context: ReplayContext,
    files: Files,
    parents: tuple[str, ...],
    short: str,
    subject: str,
    when: float,
) -> Commit:
    commit = making.draft(context, files, parents, subject, when)
    if dated := context.clues.dates.get(short):
        who = Signature(dated[0], int(dated[1].timestamp()), dated[1].strftime("%z"))
        return replace(commit, author=who, committer=who)
    return commit
