"""Attempts a command until it ends as the log says, and finds what the outcome leaves open."""

import re
from collections.abc import Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.git import output as gitoutput
from replaybox.logs.events import Status
from replaybox.replay.bash import possible_writes
from replaybox.replay.bash.effects import runs_programs
from replaybox.replay.bash.fetched.running import Fetcher, Fetching
from replaybox.replay.bash.rehearsal import rehearse
from replaybox.replay.bash.remedies import (
    extra_commits,
    lacks_paths,
    mismatch,
    missing_programs,
    remedies,
    seems_failed,
    ways_to_fail,
)
from replaybox.replay.bash.shell import Shell, outside_variables
from replaybox.replay.commits.history import History
from replaybox.replay.evidence import lookahead
from replaybox.replay.state.attempt import Attempt, AttemptOptions, BashStep, place_of
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.footprint import footprint
from replaybox.shell.places import FileIndex, with_scratch_names
from replaybox.shell.readers import read_only
from replaybox.shell.syntax import git_call

MAX_ROUNDS = 12
_MAX_PLACEHOLDERS = 500
_MAX_SUPPLIES = 60  # a resolver learns what it lacks one level of dependencies at a time
_SCRATCH = regex(r"/tmp/(tmp\.[\w*]+$|[^/]+\.(log|pid)$)")  # which nobody copies into a project
_BRANCHES = regex(r"\|\||\b(if|while|until)\b")
_VARIES = regex(
    r"\b(date|mktemp|shuf|uuidgen|RANDOM|u?random|whoami|hostname|uname|localtime|now|rand)\b|\$\$"
    r"|\brg\b"  # which lists files in any order
)


class Trial(Struct):
    """The attempt to keep. `trouble` is empty if it agrees with the log."""

    attempt: Attempt
    trouble: str = ""
    halt: str = ""  # the first disagreement, which the `actions` dealt with
    actions: list[str] = field(default_factory=list)
    unstable: dict[str, str] = field(default_factory=dict)  # path -> why it may be otherwise
    guesses: tuple[lookahead.Guess, ...] = ()
    fetching: Fetching = field(default_factory=Fetching)


class Attempts:
    def __init__(self, context: ReplayContext, history: History, step: BashStep) -> None:
        self._context, self._history, self._step = context, history, step
        event, text, script = step.event, step.text, step.script
        self._index, self._event, self._script = step.index, event, script
        self._programs = runs_programs(script)
        argvs = [part.argv for part in script.parts if part.argv]
        code = text + possible_writes.sources(context, argvs, event.cwd) if self._programs else text
        self.shell = Shell(context, step, history.translations(code))

    def run(self) -> Trial:
        trial = self._with_fetched(self._reach_agreement(self._first_options()))
        if not trial.trouble:
            if not self._context.options.strict:
                self._improve_commit(trial)
            self._find_unstable(trial)
        if self._context.space.tree != trial.attempt.after:
            self._context.space.restore(trial.attempt.after)
        return trial

    def _with_fetched(self, plain: Trial) -> Trial:
        """Let fetched programs do what the stand-ins left undone, if it still ends as logged."""
        if not plain.attempt.unserved or plain.attempt.outcome.limit:
            return plain
        fetcher = Fetcher(self._context, self._step, plain.attempt)
        plain.fetching = fetcher.unused
        if (options := fetcher.options()) is None:
            return plain
        for _ in range(_MAX_SUPPLIES):
            if plain.halt or options.programs:  # the stand-ins' idleness may have needed a remedy
                first = replace(self._first_options(), work=options.work, programs=options.programs)
                trial = self._reach_agreement(first)
            else:
                trial = replace(plain, attempt=self.shell.attempt(options))
            if not fetcher.supply(trial.attempt):
                break
        if not trial.trouble and (kept := fetcher.determined(trial.attempt)):
            trial.attempt = self.shell.attempt(replace(trial.attempt.options, kept=kept))
        trouble = mismatch(self._event, trial.attempt)
        if trial.trouble or trouble not in ("", mismatch(self._event, plain.attempt)):
            fetcher.give_up(trouble)
            return plain
        trial.fetching = fetcher.conclude(trial.attempt)
        # What a program left behind as it failed is no guess at what it would have made.
        return trial if any(one.worked for one in trial.fetching.offers) else plain

    def _reach_agreement(self, first: AttemptOptions) -> Trial:
        context, event = self._context, self._event
        trial = self._try(first)
        halt, actions = "", []
        tried = [trial.attempt.options]
        while trial.trouble and len(tried) < MAX_ROUNDS:
            if (not halt and context.stops) or trial.attempt.outcome.limit == "time":
                break
            halt = halt or trial.trouble
            choices = remedies(context, event, self._script, trial.attempt)
            options, action = next(((t, a) for t, a in choices if t not in tried), (None, ""))
            if options is None:
                break
            tried.append(options)
            actions.append(action)
            trial = self._try(options)
        trial.halt, trial.actions = halt or trial.trouble, list(dict.fromkeys(actions))
        return trial

    def _first_options(self) -> AttemptOptions:
        """Files that are known to exist must be there to be moved or removed."""
        context, event = self._context, self._event
        prints = [
            footprint(part.argv, place_of(event, part, ""), root=context.state.root)
            for part in self._script.parts
            if part.cwd is not None
            and ((call.subcommand if (call := git_call(part)) else part.program) in ("rm", "mv"))
        ]
        missing = [path for path, one in context.ledger.records.items() if prints and one.missing]
        places = [p for p in FileIndex(missing).covered(*prints) if not context.space.kind(p)]
        if not places or event.status is not Status.OK:
            return AttemptOptions()
        return AttemptOptions(placeholders=tuple(places[:_MAX_PLACEHOLDERS]), lenient=True)

    def _try(self, options: AttemptOptions) -> Trial:
        """Attempt the command, with its stand-ins exiting as the log implies."""
        event, state = self._event, self._context.state
        options = replace(options, failing=frozenset())
        first = self.shell.attempt(options)
        if first.outcome.limit == "time":  # which is never worth waiting for again
            return Trial(first, mismatch(event, first))
        if self._is_harmless(first):
            # All that is left to learn is which files it found that the replay lacks.
            lacks = event.status is not Status.FAILED and lacks_paths(event, self._script, first)
            return Trial(first, mismatch(event, first) if lacks else "")
        for _ in range(MAX_ROUNDS):
            if not (
                wanted := sorted(missing_programs(event, first).difference(state.standins.stubs))
            ):
                break
            state.standins.stubs += wanted
            first = self.shell.attempt(options)

        filters = {p.program for p in self._script.parts if p.piped_in and read_only(p)}
        starved = filters and any(call.sink.startswith("pipe") for call in first.standins)
        if starved and first.outcome.exit_code and mismatch(event, first):
            # `tool | grep x` fails for want of the stand-in's output, which is no surprise.
            options = replace(options, soft=options.soft | filters)
            first = self.shell.attempt(options)

        failed = event.status is Status.FAILED
        trouble = mismatch(event, first)
        hints = {call.key: code for call in first.standins if (code := seems_failed(event, call))}
        branches = _BRANCHES.search(event.command) is not None or event.by_user
        if not (failed and trouble) and not (first.standins and (hints or branches)):
            return Trial(first, trouble)
        went_further = not first.outcome.exit_code or extra_commits(event, first) > 0
        keys = ways_to_fail(self._script, first, git_too=failed and went_further)
        if failed and len(self._script.parts) == 1 == len(first.standins) and not first.changed:
            # Nothing else ran, so there is nothing to learn from running it again.
            return Trial(replace(first, options=replace(options, failing=frozenset(keys[:1]))))

        agreeing = [] if trouble else [first]
        for key in sorted(keys, key=lambda key: key not in hints):
            status = hints.get(key) or event.exit_code or 1
            other = self.shell.attempt(replace(options, failing=frozenset([key]), status=status))
            if not mismatch(event, other):
                if key in hints and len(hints) == 1:
                    return Trial(other)
                agreeing.append(other)
                if key.startswith("git ") and key.count(" ") == 1:
                    break
        return self._choose(agreeing, bool(hints)) if agreeing else Trial(first, trouble)

    def _is_harmless(self, attempt: Attempt) -> bool:
        """Whether the project stays as it is however the command ends, so that is no matter."""
        script, context = self._script, self._context
        if attempt.outcome.limit or not script.understood or not attempt.standins:
            return False
        # Someone who asked to stop at each disagreement wants to hear of this one too.
        if context.stops or extra_commits(self._event, attempt):
            return False
        # What a stand-in's output went to is unknown either way, and `effects` says so.
        sinks = {call.sink for call in attempt.standins}
        if any(
            context.inside(path) or not (path in sinks or _SCRATCH.match(path))
            for path, entry in attempt.outcome.changes.items()
            if entry is None or entry.kind != "dir" or context.inside(path)
        ):
            return False
        if any(git_call(part) and not read_only(part) for part in script.parts):
            return False
        step = replace(self._step, text=with_scratch_names(self._step.text))
        prints = possible_writes.of_command(context, step)
        for call in attempt.notes:
            prints += possible_writes.of_call(context, call.argv, call.cwd, self._event.command)
        places = {place for one in prints for place in one.creates}
        for place in {place for one in prints for place in one.paths}:
            # A build folder that the replay does not hold has no file to change.
            if "*" in place or context.space.kind(place) or context.ledger.under(place):
                places.add(place)
        return not any(one.restores for one in prints) and all(
            place in sinks or _SCRATCH.match(place) for place in places
        )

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
                if call.key in attempt.options.failing:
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
                trial.unstable |= dict.fromkeys(ranked[0].differences(other), reason)
        return trial

    def _improve_commit(self, trial: Trial) -> None:
        """Try the commit again with what later evidence shows of changes made by hand."""
        context, event = self._context, self._event
        logged = gitoutput.totals(event.output)

        def prove(attempt: Attempt) -> bool | None:
            return self._history.would_prove(self._index, event, attempt)

        def distance_of(ours: Sequence[int] | None) -> int:
            ours = ours or (0, 0, 0)
            return sum(abs(a - b) for a, b in zip(logged or ours, ours, strict=True))

        def announced(selection: Sequence[lookahead.Guess]) -> bool:
            return all(g.path not in self.shell.start or "/.git/" in g.path for g in selection)

        def promising(selection: Sequence[lookahead.Guess]) -> bool:
            if rehearsal is None or not rehearsal.can_rate(selection):
                return True
            if logged and best:
                files, added, removed = ours = rehearsal.totals(selection)
                fits = (files, added - removed) == (logged[0], logged[1] - logged[2])
                if fits or (announced(selection) and distance_of(ours) < best):
                    return True
            return provable and rehearsal.ask(selection, prove)

        repository = context.repository(event.cwd) if "commit" in event.command else None
        if repository is None:
            return
        proven, best = prove(trial.attempt), distance_of(gitoutput.totals(trial.attempt.output))
        if proven or (proven is None and not best):
            return
        provable, options = proven is not None, trial.attempt.options
        rehearsal = rehearse(context, self._step, trial.attempt)
        if rehearsal and not rehearsal.stages:
            return
        found = lookahead.guesses(
            context, self._index, event, trial.attempt.before, repository.work
        )
        changed = trial.fetching.without_work(trial.attempt).changed
        found = [guess for guess in found if guess.path not in changed]
        found[:0] = lookahead.ignoring(context, self._index, event, trial.attempt, repository)
        found = [guess for guess in found if rehearsal is None or rehearsal.takes(guess)]
        for selection in filter(promising, lookahead.selections(found)):
            inputs = {**options.inputs, **{guess.path: guess.entry for guess in selection}}
            other = self.shell.attempt(replace(options, inputs=inputs))
            if mismatch(event, other):
                continue
            proven, distance = prove(other), distance_of(gitoutput.totals(other.output))
            if proven or (distance < best and (announced(selection) or not distance)):
                trial.attempt, trial.guesses, best = other, selection, distance
            if proven or (proven is None and not best):
                return

    def _find_unstable(self, trial: Trial) -> None:
        """Run the command again with another clock and environment.

        Add the files that differ to `trial.unstable`.
        """
        attempt, command = trial.attempt, self._event.command
        sinks = {call.sink for call in attempt.standins if call.sink}
        varies = self._programs or _VARIES.search(command) or outside_variables(command)
        changed = trial.fetching.without_work(attempt).changed
        if not changed or not (sinks or varies) or attempt.outcome.limit:
            return
        reason = "what the command wrote depends on the clock, chance or the user's machine"
        if sinks:
            reason = "it depends on the output of a program that could not run in the sandbox"
        # What only took a stand-in's output is known to depend on it.
        if not (sinks.issuperset(attempt.changed) and self._is_harmless(attempt)):
            twin = self.shell.attempt(replace(attempt.options, perturbed=True))
            changed = attempt.differences(twin)
        trial.unstable |= dict.fromkeys(changed, reason)
