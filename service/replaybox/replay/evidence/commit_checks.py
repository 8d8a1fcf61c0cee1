"""Checks the working files against a commit: by its proof, or else by its logged summary."""

from collections.abc import Sequence

from replaybox.git import output as gitoutput
from replaybox.git.repository import Repository
from replaybox.replay.evidence.checker import Checker
from replaybox.replay.files.record import EVERYTHING, Cause, Confirmed, Staged, Unverified
from replaybox.replay.files.workspace import within
from replaybox.replay.state.attempt import BashStep, place_of
from replaybox.replay.state.commits import ReplayedCommit
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import git_call
from replaybox.shell.words import split

_FEW = 3  # with more suspects than this, flagging them all would hide the real doubts


def note_staging(context: ReplayContext, step: BashStep) -> None:
    """Remember what `git add` took in, since only that is covered by a commit's proof."""
    parts = step.script.parts
    for number, part in enumerate(parts):
        call = git_call(part)
        if call is None or call.subcommand not in ("add", "commit"):
            continue
        given = split(call.args, "-m -F -C -c --message --author --date", clusters=True)
        cwd = place_of(step.event, part, call.directory)
        places = [
            place_of(step.event, part, f"{cwd}/{w}" if w[:1] != "/" else w) for w in given.operands
        ]
        if given.has("-A --all -u --update -a") and not places:
            places = [context.checkout_of(cwd)]
        if places or call.subcommand == "add":
            for path in [path for path, one in context.ledger.records.items() if one.doubts]:
                if not part.literal or any(within(path, place) for place in places):
                    context.ledger.tell(path, Staged())
        if all(other.program == "git" or read_only(other) for other in parts[number + 1 :]):
            context.state.commits.adds += [(step.index, place) for place in places]


def check_commits(
    checker: Checker, step: BashStep, fresh: Sequence[ReplayedCommit], output: str
) -> None:
    """`output` is what the replay's own run printed."""
    context = checker.context
    repository = context.repository(step.event.cwd) if fresh else None
    head = repository.head() if repository else None
    made = next((made for made in fresh if made.id == head), None)
    if repository is None or made is None:
        return
    if made.tree_proven:
        _verify(context, repository, made)
    else:
        _compare_summaries(checker, repository, made, step.event.output, output)
    context.state.commits.adds.clear()


def _verify(context: ReplayContext, repository: Repository, made: ReplayedCommit) -> None:
    reason = f"it matches commit {(made.true_id or made.id)[:7]}, which is proven"
    adds = context.state.commits.adds
    tracked = {f"{repository.work}/{name}" for name in repository.files(made.id)}
    records = context.ledger.records
    for path in list(filter(tracked.__contains__, records)):
        if (record := records[path]).exact and not record.doubts:
            continue
        staged = max((at for at, place in adds if within(path, place)), default=-1)
        later = tuple(d for d in record.doubts_about(EVERYTHING) if d.event > staged)
        if repository.holds(made.id, path, context.space.entry(path)):
            context.ledger.tell(path, Confirmed(EVERYTHING, later, reason, made.event))


def _compare_summaries(
    checker: Checker, repository: Repository, made: ReplayedCommit, logged_text: str, output: str
) -> None:
    """Say in `made.why` what kept it from its id, and flag files that its summary contradicts."""
    context, ledger = checker.context, checker.context.ledger
    listed = {
        f"{repository.work}/{n}": mode for n, mode in gitoutput.file_modes(logged_text).items()
    }
    for path, mode in listed.items():
        if mode:
            checker.contents.check_exists(path, "a commit's summary", listed=True)
    unsure = {path for path in listed if ledger.is_missing(path)} | {
        path
        for path in ledger.records
        if context.inside(path) and any(doubt.staged for doubt in ledger.doubts(path))
    }
    if unsure and made.no_match:
        names = ", ".join(map(context.name, sorted(unsure)[:5]))
        made.why = f"it holds files that could not be reproduced: {names}"
    logged, ours = gitoutput.totals(logged_text), gitoutput.totals(output) or (0, 0, 0)
    if logged is None or logged == ours:
        return
    made.why += "; the log counts {} files, +{} -{}".format(*logged)
    made.why += ", and the replay {} files, +{} -{}".format(*ours)
    if unsure or context.state.commits.base:
        return
    commit = repository.commit(made.id)
    assert commit is not None
    old = repository.files(commit.parents[0] if commit.parents else None)
    suspects = [name for name, item in repository.files(made.id).items() if old.get(name) != item]
    if logged[0] > ours[0]:
        suspects = sorted(old.keys() - suspects)
        for name in suspects:
            ledger.tell(f"{repository.work}/{name}", Unverified())
        context.remark(
            f"Commit {made.logged} changed {logged[0] - ours[0]} more file(s) than the replay "
            "did. Unless later evidence showed them, the logs do not say which."
        )
    if logged[0] == ours[0] or len(suspects) <= _FEW:
        reason = "a commit's summary shows a change that the logs do not hold, perhaps to this file"
        for name in suspects:
            if context.space.kind(path := f"{repository.work}/{name}"):
                ledger.doubt(path, checker.healer.doubt(Cause.CONTRADICTED, reason))
