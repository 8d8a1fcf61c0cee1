"""Attempts a command until it ends as the log says, and finds what the outcome leaves open."""

import re
from dataclasses import dataclass, field, replace

from replaybox.git import output as gitoutput
from replaybox.logs.events import Bash, Status
from replaybox.replay.bash import possible_writes
from replaybox.replay.bash.effects import place_of, runs_programs
from replaybox.replay.bash.remedies import (
    mismatch,
    missing_programs,
    remedies,
    seems_failed,
    ways_to_fail,
)
from replaybox.replay.bash.shell import Attempt, Shell, Tactics, outside_variables
from replaybox.replay.commits.history import History
from replaybox.replay.evidence import lookahead
from replaybox.replay.files.workspace import same
from replaybox.replay.state.context import Scene
from replaybox.shell.footprint import footprint
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import Script, git_call

MAX_ROUNDS = 12
_MAX_PLACEHOLDERS = 500
_BRANCHES = re.compile(r"\|\||\b(if|while|until)\b")
_VARIES = re.compile(
    r"\b(date|mktemp|shuf|uuidgen|RANDOM|u?random|whoami|hostname|uname|localtime|now|rand)\b|\$\$"
)


@dataclass
class Trial:
    """The attempt to keep. `trouble` is empty if it agrees with the log."""

    attempt: Attempt
    trouble: str = ""
    halt: str = ""  # the first disagreement, which the `actions` dealt with
    actions: list[str] = field(default_factory=list)
    unstable: dict[str, str] = field(default_factory=dict)  # path -> why it may be otherwise
    guesses: tuple[lookahead.Guess, ...] = ()


class Attempts:
    def __init__(
        self, scene: Scene, history: History, index: int, event: Bash, text: str, script: Script
    ) -> None:
        self._scene, self._history = scene, history
        self._index, self._event, self._script = index, event, script
        self._programs = runs_programs(script)
        argvs = [part.argv for part in script.parts if part.argv]
        code = text + possible_writes.sources(scene, argvs, event.cwd) if self._programs else text
        self.shell = Shell(scene, event, text, script, history.translations(code))

    def run(self) -> Trial:
        trial = self._reach_agreement()
        if not trial.trouble:
            if not self._scene.options.strict:
                self._improve_commit(trial)
            self._find_unstable(trial)
        if self._scene.space.tree != trial.attempt.after:
            self._scene.space.restore(trial.attempt.after)
        return trial

    def _reach_agreement(self) -> Trial:
        scene, event = self._scene, self._event
        trial = self._try(self._first_tactics())
        halt, actions = "", []
        tried = [trial.attempt.tactics]
        while trial.trouble and len(tried) < MAX_ROUNDS:
            if not halt and scene.stops:
                break
            halt = halt or trial.trouble
            options = remedies(scene, event, self._script, trial.attempt)
            tactics, action = next(((t, a) for t, a in options if t not in tried), (None, ""))
            if tactics is None:
                break
            tried.append(tactics)
            actions.append(action)
            trial = self._try(tactics)
        trial.halt, trial.actions = halt or trial.trouble, list(dict.fromkeys(actions))
        return trial

    def _first_tactics(self) -> Tactics:
        """Files that are known to exist must be there to be moved or removed."""
        scene, event = self._scene, self._event
        prints = [
            footprint(part.argv, place_of(event, part, ""), root=scene.state.root)
            for part in self._script.parts
            if part.cwd is not None
            and ((call.subcommand if (call := git_call(part)) else part.program) in ("rm", "mv"))
        ]
        missing = [path for path, note in scene.state.notes.items() if prints and note.missing]
        places = [
            p for p in missing if not scene.space.kind(p) and any(f.covers(p) for f in prints)
        ]
        if not places or event.status is not Status.OK:
            return Tactics()
        return Tactics(placeholders=tuple(places[:_MAX_PLACEHOLDERS]), lenient=True)

    def _try(self, tactics: Tactics) -> Trial:
        """Attempt the command, with its stand-ins exiting as the log implies."""
        event, state = self._event, self._scene.state
        tactics = replace(tactics, failing=frozenset())
        first = self.shell.attempt(tactics)
        for _ in range(MAX_ROUNDS):
            if not (wanted := sorted(missing_programs(event, first).difference(state.stubs))):
                break
            state.stubs += wanted
            first = self.shell.attempt(tactics)

        filters = {p.program for p in self._script.parts if p.piped_in and read_only(p)}
        starved = filters and any(call.sink.startswith("pipe") for call in first.standins)
        if starved and first.outcome.exit_code and mismatch(event, first):
            # `tool | grep x` fails for want of the stand-in's output, which is no surprise.
            tactics = replace(tactics, soft=tactics.soft | filters)
            first = self.shell.attempt(tactics)

        failed = event.status is Status.FAILED
        trouble = mismatch(event, first)
        hints = {call.key: code for call in first.standins if (code := seems_failed(event, call))}
        branches = _BRANCHES.search(event.command) is not None or event.by_user
        if not (failed and trouble) and not (first.standins and (hints or branches)):
            return Trial(first, trouble)
        went_further = not first.outcome.exit_code or "made a commit" in trouble
        keys = ways_to_fail(self._script, first, git_too=failed and went_further)
        if failed and len(self._script.parts) == 1 == len(first.standins) and not first.changed:
            # Nothing else ran, so there is nothing to learn from running it again.
            return Trial(replace(first, tactics=replace(tactics, failing=frozenset(keys[:1]))))

        agreeing = [] if trouble else [first]
        for key in sorted(keys, key=lambda key: key not in hints):
            status = hints.get(key) or event.exit_code or 1
            other = self.shell.attempt(replace(tactics, failing=frozenset([key]), status=status))
            if not mismatch(event, other):
                if key in hints and len(hints) == 1:
                    return Trial(other)
                agreeing.append(other)
                if key.startswith("git ") and key.count(" ") == 1:
                    break
        return self._choose(agreeing, bool(hints)) if agreeing else Trial(first, trouble)

    def _choose(self, agreeing: list[Attempt], hinted: bool) -> Trial:
        """Of attempts that all end as logged, take the one whose output and effect fit best."""
        event = self._event
        logged = set(event.output.split("\n"))
        reported = {diff.path for diff in event.diffs or ()}

        def misfit(attempt: Attempt) -> int:
            lines = set(attempt.output.strip().split("\n")) - {""}
            count = len(lines - logged) - len(lines & logged) if event.output_whole else 0
            if event.diffs is not None:
                count += len(reported.symmetric_difference(attempt.changed))
            for call in attempt.standins:
                if call.key in attempt.tactics.failing:
                    loud = call.argv[0] in ("git", "npm") or re.search(r"^curl .*-\w*S", call.key)
                    quiet = "2>" in event.command.replace("2>&1", "")
                    count += bool(loud and not quiet and not seems_failed(event, call))
                else:
                    count += hinted and bool(seems_failed(event, call))
            return count

        ranked = sorted(agreeing, key=misfit)
        trial = Trial(ranked[0])
        reason = "the log does not show which part of the command failed"
        for other in ranked[1:]:
            if misfit(other) == misfit(ranked[0]):
                trial.unstable |= dict.fromkeys(_differences(ranked[0], other), reason)
        return trial

    def _improve_commit(self, trial: Trial) -> None:
        """Try the commit again with what later evidence shows of changes made by hand."""
        scene, event = self._scene, self._event
        logged = gitoutput.totals(event.output)

        def rate(attempt: Attempt) -> tuple[bool | None, int]:
            ours = gitoutput.totals(attempt.output) or (0, 0, 0)
            distance = sum(abs(a - b) for a, b in zip(logged or ours, ours, strict=True))
            return self._history.would_prove(self._index, event, attempt), distance

        repository = scene.repository(event.cwd) if "commit" in event.command else None
        if repository is None:
            return
        proven, best = rate(trial.attempt)
        if proven or (proven is None and not best):
            return
        tactics = trial.attempt.tactics
        options = lookahead.guesses(
            scene, self._index, event, trial.attempt.before, repository.work
        )
        options = [guess for guess in options if guess.path not in trial.attempt.changed]
        options[:0] = lookahead.ignoring(scene, self._index, event, trial.attempt, repository)
        for selection in lookahead.selections(options):
            inputs = {**tactics.inputs, **{guess.path: guess.entry for guess in selection}}
            other = self.shell.attempt(replace(tactics, inputs=inputs))
            if mismatch(event, other):
                continue
            proven, distance = rate(other)
            fresh = (g.path not in self.shell.start or "/.git/" in g.path for g in selection)
            announced = all(fresh)
            if proven or (distance < best and (announced or not distance)):
                trial.attempt, trial.guesses, best = other, selection, distance
            if proven or (proven is None and not best):
                return

    def _find_unstable(self, trial: Trial) -> None:
        """Run it once more with all that the logs leave open set otherwise, and compare."""
        attempt, command = trial.attempt, self._event.command
        silent = any(call.sink for call in attempt.standins)
        varies = self._programs or _VARIES.search(command) or outside_variables(command)
        if not attempt.changed or not (silent or varies) or attempt.outcome.limit:
            return
        twin = self.shell.attempt(replace(attempt.tactics, perturbed=True))
        reason = "what the command wrote depends on the clock, chance or the user's machine"
        if silent:
            reason = "it depends on the output of a program that could not run in the sandbox"
        trial.unstable |= dict.fromkeys(_differences(attempt, twin), reason)


def _differences(a: Attempt, b: Attempt) -> list[str]:
    paths = sorted({*a.changed, *b.changed})
    return [path for path in paths if not same(a.after.get(path), b.after.get(path))]
