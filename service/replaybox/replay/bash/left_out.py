"""A commit of all changes shows which files a program that did not run left alone."""

from replaybox.git import output as gitoutput
from replaybox.git.repository import find_repository
from replaybox.logs.events import Prompt
from replaybox.replay.files.record import BYTES, Cause, Confirmed
from replaybox.replay.state.attempt import Attempt, BashStep, place_of
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.syntax import git_call
from replaybox.shell.words import split

_MAY_COMMIT = ("", "git", "gh", "jj")  # with no program, it was a whole command


def clear_left_out(context: ReplayContext, step: BashStep, attempt: Attempt) -> None:
    """Where the replay's commit counts what the logged one did, no further file had changed."""
    logged = gitoutput.totals(step.event.output)
    if not logged or logged != gitoutput.totals(attempt.output):
        return
    repository = context.repository(step.event.cwd)
    earlier = find_repository(attempt.before, context.objects, step.event.cwd)
    if not repository or not earlier or not _commits_everything(step, repository.work):
        return
    old, new = earlier.head(), repository.head()
    # Before the last prompt, the user may have committed a change by hand.
    heads = context.timeline.heads
    prompt = next((n for n in range(step.index, -1, -1) if heads[n].kind is Prompt), -1)
    for path, record in list(context.ledger.records.items()):
        # A change that was staged before may be part of an earlier commit.
        keeps = tuple(
            doubt
            for doubt in record.doubts
            if doubt.staged
            or doubt.program in _MAY_COMMIT
            or not prompt < doubt.event < step.index
            or doubt.cause not in (Cause.STAND_IN, Cause.SKIPPED, Cause.REGENERATED)
        )
        if keeps != record.doubts and old != new and (entry := context.space.entry(path)):
            if repository.holds(old, path, entry) and repository.holds(new, path, entry):
                context.ledger.tell(path, Confirmed(BYTES, keeps))


def _commits_everything(step: BashStep, work: str) -> bool:
    calls = [(part, call) for part in step.script.parts if (call := git_call(part))]
    names = [call.subcommand for _, call in calls]
    if names.count("commit") != 1 or {"reset", "restore", "rm", "stash"}.intersection(names):
        return False
    staged = False
    for part, call in calls:
        given = split(call.args, "-m -F --message --author --date", clusters=True)
        if call.directory or part.cwd is None:
            return False
        if call.subcommand == "commit":
            return not given.operands and (staged or given.has("-a --all"))
        if call.subcommand == "add":
            places = [place_of(step.event, part, word) for word in given.operands]
            staged |= places == [work] or (not places and given.has("-A --all -u --update"))
    return False
