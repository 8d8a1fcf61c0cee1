"""Replays one Bash event: runs it, checks it, or accounts for skipping it."""

import itertools

from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.core.text import one_line
from replaybox.logs.events import Bash, Status
from replaybox.plan.plan import Decision
from replaybox.replay.bash import (
    branches,
    othercommits,
    possible_writes,
    preconditions,
    roots,
)
from replaybox.replay.bash.attempts import Attempts, Trial
from replaybox.replay.bash.effects import Effects, runs_programs
from replaybox.replay.bash.fetched import entering
from replaybox.replay.bash.proxies import without_proxies
from replaybox.replay.bash.shell import Shell
from replaybox.replay.commits import filling
from replaybox.replay.commits.history import History
from replaybox.replay.evidence import commit_checks, lookahead, surviving
from replaybox.replay.evidence.checker import Checker
from replaybox.replay.evidence.client_diffs import check_client_diffs
from replaybox.replay.files.ledger import made_by
from replaybox.replay.files.record import WHOLE_TEXT, Cause, Doubt
from replaybox.replay.loss.measure import RestorePoints
from replaybox.replay.state.attempt import AttemptOptions, BashStep
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.points import NO_SIGN, Sign
from replaybox.shell.syntax import git_call

_NAMES_GIT = regex(r"\b(git|jj|gh|glab)\b|commit| (-m|--message|--title) ")
_MAX_OPEN = 4  # alternatives that one output is tried against
_ONLY_ADDS = frozenset(["add", "commit", "push", "tag", "init", "config", "remote", "mv"])
_RESOLVES = frozenset(["--ours", "--theirs", "--abort", "--continue"])  # a conflict
_NO_RESET = _ONLY_ADDS | {"rm", "status", "diff", "log", "show", "rev-parse", "ls-files", "grep"}


def _part_of(event: Bash, text: str) -> Bash:
    """A part is not held to the status and effects that the whole command had."""
    status = Status.OK if event.status in (Status.FAILED, Status.DENIED) else event.status
    output = event.output if "git" in text and "commit" in text else ""
    return replace(
        event,
        command=text,
        status=status,
        by_user=True,
        output=output,
        output_whole=bool(output),
        diffs=None,
        stale=(),
    )


def note_guess(context: ReplayContext, index: int, event: Bash, guess: lookahead.Guess) -> None:
    reason = f"taken from what event {guess.event} shows, which fits the logged commit"
    context.ledger.changed(guess.path, made_by(index, event, reason, "seen"), WHOLE_TEXT)
    later = Doubt(guess.event, Cause.FORESEEN, "its content was only seen later")
    context.ledger.doubt(guess.path, later)


class Commands:
    def __init__(self, context: ReplayContext, points: RestorePoints) -> None:
        self._context, self._points = context, points
        self.history = History(context)

    def replay(self, checker: Checker, event: Bash, decision: Decision) -> None:
        context = self._context
        if not decision.command:
            checker.event = event = without_proxies(event)
        step = BashStep(checker.index, event, event.script or event.command)
        follows = context.plan.runs_commands and event.status is not Status.DENIED
        follows &= decision.source != "override" or decision.action == "execute"
        concerns_git = follows and _NAMES_GIT.search(step.text) is not None
        if concerns_git:
            self._prepare_git(step, runs=decision.action == "execute")
        self._replay(checker, step, decision)
        if concerns_git:
            othercommits.follow(context, step)
            if filling.is_active(context):
                branches.conclude(context, step)
        if not decision.command and (decision.action != "skip" or decision.effectful):
            checker.check_event()

    def _prepare_git(self, step: BashStep, *, runs: bool) -> None:
        context = self._context
        if runs:
            roots.ensure_root(context, step)
            preconditions.ensure_repository(context, step)
        elif context.repository() is None and context.state.baseline.join is None:
            listing = context.clues.listings.get(step.index)
            if listing and listing.folder == context.state.root:
                preconditions.create_repository(context, step.index, step.event)

        def proves() -> bool:
            attempt = Shell(context, step, {}).attempt(AttemptOptions())
            return bool(self.history.would_prove(step.index, step.event, attempt))

        if context.repository():
            branches.prepare(context, step, proves)

    def _replay(self, checker: Checker, step: BashStep, decision: Decision) -> None:
        event = step.event
        if decision.command:
            part = _part_of(event, decision.command)
            self._execute(checker, BashStep(step.index, part, decision.command))
            rest = event.command.replace(decision.command, ":", 1)
            self._skip(BashStep(step.index, event, rest), "was left out")
            return
        if decision.action == "execute":
            self._execute(checker, step)
        elif decision.effectful:
            self._skip(step, f"was skipped ({decision.reason})")
            check_client_diffs(checker, event, None)
        elif decision.action == "check":
            self._probe(step)

    def accept(self, checker: Checker, step: BashStep, trial: Trial) -> None:
        """Enter the attempt, which the tree holds, into the records of files and commits."""
        context, index, event, attempt = self._context, step.index, step.event, trial.attempt
        for guess in trial.guesses:
            if "/.git/" in guess.path:
                rule = f"Files that the commit at event {index} left out are in .git/info/exclude."
                context.remark(rule)
                continue
            note_guess(context, index, event, guess)
        # The stand-ins' doubts are found first, and say what a fetched program has guessed at.
        plain = trial.fetching.without_work(attempt)
        if plain is not attempt:
            for path in trial.fetching.otherwise:
                context.space.place(path, plain.after.get(path))
        effects = Effects(context, step, plain)
        effects.undo_damage(trial.unstable)
        if not roots.follow_move(context, attempt):
            self._watch_for_loss(step, trial)
            effects.enter(trial.unstable)
        entering.enter(context, step, attempt, trial.fetching)
        if event.status in (Status.UNKNOWN, Status.INTERRUPTED):
            how = "ends before its result" if event.status is Status.UNKNOWN else "was interrupted"
            other = {path: attempt.before.get(path) for path in attempt.changed}
            context.alternatives.open(index, other, f"the log of the command that changed it {how}")
        commit_checks.note_staging(context, step)
        fresh = self.history.record(index, event, attempt)
        surviving.adopt_commits(checker, self._points)
        commit_checks.check_commits(checker, step, fresh, attempt.output)
        if context.trace:
            standins = "".join(f"; stand-in for {one_line(c.key, 40)}" for c in attempt.standins)
            ended = f"exit {attempt.outcome.exit_code}, {len(attempt.changed)} files changed"
            context.say("APPLY", index, f"Bash {step.brief}: {ended}{standins}")

    def _execute(self, checker: Checker, step: BashStep) -> None:
        context = self._context
        roots.ensure_root(context, step)
        preconditions.ensure_repository(context, step)
        attempts = Attempts(context, self.history, step)
        trial = attempts.run()
        if trial.trouble:
            context.space.restore(attempts.shell.start)
            self._give_up(step, trial)
            if context.repository():
                branches.follow_commit(context, step.index, proves=lambda: False)
            othercommits.keep_unreproduced(context, step)
        else:
            if trial.halt and self._matters(step.event, trial):
                action = "rolled back, " + ", ".join(trial.actions) + " and ran it again"
                context.halt(step.index, f"`{step.brief}`: {trial.halt}", action)
            self.accept(checker, step, trial)
        check_client_diffs(checker, step.event, None if trial.trouble else trial.attempt)

    def _watch_for_loss(self, step: BashStep, trial: Trial) -> None:
        calls = [git_call(part) for part in step.script.parts if part.argv and not part.captured]
        if all(call and call.subcommand in _ONLY_ADDS for call in calls):
            return
        before, changes = trial.attempt.before, trial.attempt.outcome.changes
        taken = any(path in before for path in trial.attempt.changed)
        if not taken and not any("/.git/" in path for path in changes):
            return
        if any(call.sink for call in trial.attempt.standins) and trial.unstable:
            return  # a stand-in's silence may have done it
        moved = any(path.endswith(("/.git/HEAD", "/.git/index")) for path in changes)
        others = any(call and call.subcommand not in _NO_RESET for call in calls)
        by_git = moved and (others or not any(calls))
        signs = Sign.RESET if by_git or (others and "clean" in step.text) else NO_SIGN
        if any(call and _RESOLVES.intersection(call.args) for call in calls):
            signs = Sign.EDIT
        self._points.measure(step.index, before, f"`{step.brief}`", step.text, signs)

    def _matters(self, event: Bash, trial: Trial) -> bool:
        context = self._context
        touched = any(map(context.inside, trial.attempt.outcome.changes))
        return touched or context.inside(event.cwd) or context.state.root in event.command

    def _give_up(self, step: BashStep, trial: Trial) -> None:
        context = self._context
        if self._matters(step.event, trial):
            action = "rolled back, skipped it and flagged what it could have changed"
            context.halt(step.index, f"`{step.brief}`: {trial.halt}", action)
        self._skip(step, "could not be reproduced")
        doubt = Doubt(step.index, Cause.SKIPPED, f"`{step.brief}` could not be reproduced")
        for path in trial.attempt.changed:
            if context.space.kind(path) or (path in trial.attempt.after and context.inside(path)):
                context.ledger.flag(path, doubt, by="command")
        context.say("APPLY", step.index, f"Bash {step.brief}: skipped, {trial.trouble}")

    def _skip(self, step: BashStep, what: str) -> None:
        context, event = self._context, step.event
        prints = possible_writes.of_command(context, step)
        if runs_programs(step.script):
            context.ledger.unverify()
        reason = f"`{one_line(step.text, 60)}` may have changed it, and {what}"
        began = event.status is not Status.FAILED or len(step.script.parts) > 1
        prints += possible_writes.of_copies(context, step)
        doubt = Doubt(step.index, Cause.SKIPPED, reason)
        possible_writes.flag(context, prints, doubt, event.cwd, succeeded=began)

    def _probe(self, step: BashStep) -> None:
        """Run a read-only command under each open possibility, and see which gives its output."""
        context, event = self._context, step.event
        waiting = context.alternatives.waiting[-_MAX_OPEN:]
        if not waiting or not context.plan.runs_commands or not event.output_whole:
            return
        start, fitting = context.space.snapshot(), []
        for flips in itertools.product((False, True), repeat=len(waiting)):
            for alternative in itertools.compress(waiting, flips):
                for path, entry in alternative.other.items():
                    context.space.place(path, entry)
            attempt = Shell(context, step, {}).attempt(AttemptOptions())
            if sorted(attempt.output.split()) == sorted(event.output.split()):
                fitting.append(flips)
            context.space.restore(start)
        for alternative, answers in zip(waiting, zip(*fitting, strict=True), strict=False):
            if len(set(answers)) == 1:
                context.say("CHECK", step.index, f"its output settles event {alternative.event}")
                context.alternatives.settle(alternative, flipped=answers[0])
