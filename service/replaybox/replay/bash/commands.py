"""Replays one Bash event: runs it, checks it, or accounts for skipping it."""

import itertools
import re

from msgspec.structs import replace

from replaybox.logs.events import Bash, Status
from replaybox.plan.plan import Decision
from replaybox.replay.bash import possible_writes, preconditions
from replaybox.replay.bash.attempts import Attempts, Trial
from replaybox.replay.bash.effects import Effects
from replaybox.replay.bash.shell import Shell, Tactics
from replaybox.replay.commits.history import History
from replaybox.replay.evidence import gitchecks, outputs
from replaybox.replay.evidence.checker import Evidence
from replaybox.replay.files import alternatives
from replaybox.replay.loss.measure import Losses
from replaybox.replay.state.checkpoint import Doubt
from replaybox.replay.state.context import Scene
from replaybox.shell.syntax import Script, git_call, parse

_DESTROYS = re.compile(
    r"\brm +-\w*[rR]|\bgit (reset --hard|clean|filter-|(checkout|restore)( --)? \.)"
)
_MAX_OPEN = 4  # questions that one output is tried against
_ONLY_ADDS = frozenset(["add", "commit", "push", "tag", "init", "config", "remote", "mv"])


def brief(command: str, width: int = 80) -> str:
    text = " ".join(command[: width * 4].split())
    return text if len(text) <= width else text[: width - 1] + "…"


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


class Commands:
    def __init__(self, scene: Scene, losses: Losses) -> None:
        self._scene, self._losses = scene, losses
        self.history = History(scene)

    def replay(self, evidence: Evidence, event: Bash, decision: Decision) -> None:
        text = decision.command or event.script or event.command
        script = parse(text)
        if decision.action == "execute":
            self.execute(
                evidence, _part_of(event, text) if decision.command else event, text, script
            )
            if decision.command:
                rest = event.command.replace(decision.command, ":", 1)
                self._skipped(evidence, event, rest, "was left out")
        elif decision.effectful:
            self._skipped(evidence, event, text, f"was skipped ({decision.reason})")
            outputs.check_client_diffs(evidence, event, None)
            outputs.check_output(evidence, event, script)
        elif decision.action == "check":
            self._probe(evidence.index, event, text, script)
            outputs.check_output(evidence, event, script)

    def execute(self, evidence: Evidence, event: Bash, text: str, script: Script) -> None:
        scene, index = self._scene, evidence.index
        preconditions.ensure_root(scene, event, script)
        preconditions.ensure_repository(scene, index, event, script)
        attempts = Attempts(scene, self.history, index, event, text, script)
        trial = attempts.run()
        if trial.trouble:
            scene.space.restore(attempts.shell.start)
            self._give_up(evidence, event, text, trial)
            outputs.check_client_diffs(evidence, event, None)
        else:
            if trial.halt and self._matters(event, trial):
                action = "rolled back, " + ", ".join(trial.actions) + " and ran it again"
                scene.halt(index, f"`{brief(text)}`: {trial.halt}", action)
            self.accept(evidence, event, script, trial)
            outputs.check_client_diffs(evidence, event, trial.attempt)
        outputs.check_output(evidence, event, script)

    def accept(self, evidence: Evidence, event: Bash, script: Script, trial: Trial) -> None:
        scene, index, attempt = self._scene, evidence.index, trial.attempt
        for guess in trial.guesses:
            if "/.git/" in guess.path:
                rule = f"Files that the commit at event {index} left out are in .git/info/exclude."
                scene.remark(rule)
                continue
            reason = f"taken from what event {guess.event} shows, which fits the logged commit"
            note = scene.ledger.changed(guess.path, index, event, reason, "seen", whole=True)
            note.foresight = guess.event
        effects = Effects(scene, index, event, script, attempt)
        effects.undo_damage(trial.unstable)
        if not preconditions.follow_move(scene, attempt):
            self._watch_for_loss(index, event, script, trial)
            effects.enter(trial.unstable)
        if event.status in (Status.UNKNOWN, Status.INTERRUPTED):
            how = "ends before its result" if event.status is Status.UNKNOWN else "was interrupted"
            other = {path: attempt.before.get(path) for path in attempt.changed}
            alternatives.ask(scene, index, other, f"the log of the command that changed it {how}")
        gitchecks.note_staging(scene, index, event, script)
        fresh = self.history.record(index, event, attempt)
        gitchecks.check_commits(evidence, event, fresh, attempt.output)
        if scene.trace:
            standins = "".join(f"; stand-in for {brief(c.key, 40)}" for c in attempt.standins)
            ended = f"exit {attempt.outcome.exit_code}, {len(attempt.changed)} files changed"
            scene.say("APPLY", index, f"Bash {brief(event.command)}: {ended}{standins}")

    def _watch_for_loss(self, index: int, event: Bash, script: Script, trial: Trial) -> None:
        calls = [git_call(part) for part in script.parts if part.argv and not part.captured]
        if all(call and call.subcommand in _ONLY_ADDS for call in calls):
            return
        before = trial.attempt.before
        if not any(
            "/.git/" in path or (path in before and (new is None or new.size < before[path].size))
            for path, new in trial.attempt.outcome.changes.items()
        ):
            return
        if any(call.sink for call in trial.attempt.standins) and trial.unstable:
            return  # a stand-in's silence may have done it
        moved = any(
            path.endswith(("/.git/HEAD", "/.git/index")) for path in trial.attempt.outcome.changes
        )
        others = any(call and call.subcommand not in _ONLY_ADDS for call in calls)
        by_git = others or (moved and not any(calls))
        reason = f"`{brief(event.command)}`"
        self._losses.observe(index, trial.attempt.before, reason, event.command, by_git=by_git)

    def _matters(self, event: Bash, trial: Trial) -> bool:
        scene = self._scene
        touched = any(map(scene.inside, trial.attempt.outcome.changes))
        return touched or scene.inside(event.cwd) or scene.state.root in event.command

    def _give_up(self, evidence: Evidence, event: Bash, text: str, trial: Trial) -> None:
        scene = self._scene
        if self._matters(event, trial):
            action = "rolled back, skipped it and flagged what it could have changed"
            scene.halt(evidence.index, f"`{brief(text)}`: {trial.halt}", action)
        self._skipped(evidence, event, text, "could not be reproduced")
        doubt = Doubt(evidence.index, f"`{brief(text, 60)}` could not be reproduced")
        for path in trial.attempt.changed:
            if scene.space.kind(path):
                scene.ledger.doubt(path, doubt)
            elif path in trial.attempt.after and scene.inside(path):
                scene.ledger.lacks(path, doubt)
        scene.say("APPLY", evidence.index, f"Bash {brief(text)}: skipped, {trial.trouble}")

    def _skipped(self, evidence: Evidence, event: Bash, text: str, what: str) -> None:
        scene = self._scene
        prints = possible_writes.of_command(scene, text, event.cwd)
        if not any(one.paths or one.creates or one.restores for one in prints):
            return
        reason = f"`{brief(text, 60)}` may have changed it, and {what}"
        doubt = Doubt(evidence.index, reason, lasting=bool(re.search(r"\b(chmod|ln) ", text)))
        if _DESTROYS.search(text) and event.status is not Status.FAILED:
            covered = [
                p for p in scene.space.files(scene.state.root) if any(f.covers(p) for f in prints)
            ]
            self._losses.suppose(evidence.index, covered, f"`{brief(text)}`")
        began = event.status is not Status.FAILED or len(parse(text).parts) > 1
        prints += possible_writes.of_copies(scene, event, parse(text))
        possible_writes.flag(scene, prints, doubt, event.cwd, succeeded=began)

    def _probe(self, index: int, event: Bash, text: str, script: Script) -> None:
        """Run a read-only command under each open possibility, and see which gives its output."""
        scene = self._scene
        waiting = scene.state.questions[-_MAX_OPEN:]
        if not waiting or not scene.plan.runs_commands or not event.output_whole:
            return
        start, fitting = scene.space.snapshot(), []
        for flips in itertools.product((False, True), repeat=len(waiting)):
            for question in itertools.compress(waiting, flips):
                for path, entry in question.other.items():
                    scene.space.place(path, entry)
            attempt = Shell(scene, event, text, script, {}).attempt(Tactics())
            if sorted(attempt.output.split()) == sorted(event.output.split()):
                fitting.append(flips)
            scene.space.restore(start)
        for question, answers in zip(waiting, zip(*fitting, strict=True), strict=False):
            if len(set(answers)) == 1:
                scene.say("CHECK", index, f"its output settles event {question.event}")
                alternatives.settle(scene, question, flipped=answers[0])
