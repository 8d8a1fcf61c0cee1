"""Forks saved cases, and fails those where the model does the recorded thing again."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from replaybox.core.errors import ReplayboxError
from replaybox.fork.actions import kind_of, repeats
from replaybox.fork.ask import Trial, ask
from replaybox.fork.cases import SUFFIX, read_case
from replaybox.fork.harness import Harness, with_harness
from replaybox.fork.masking import masked_action
from replaybox.fork.values import Fork

# These would end every later case the same way.
_GENERAL = ("CLAUDE_MISSING", "CLAUDE_TOO_OLD", "LOGIN_NEEDED", "RATE_LIMITED", "MODEL_TIMEOUT")


@dataclass(frozen=True)
class Case:
    path: Path
    fork: Fork | None = None
    trials: tuple[Trial, ...] = ()
    error: ReplayboxError | None = None

    @property
    def name(self) -> str:
        return f"{self.path.parent.name}/{self.path.name.removesuffix(SUFFIX)}"

    @property
    def repeats(self) -> int:
        return sum(trial.repeats for trial in self.trials)

    @property
    def status(self) -> str:
        if self.repeats:
            return "fail"
        return "pass" if self.trials and not self.error else "error"


def prepare(path: Path, harness: Harness, model: str) -> Case:
    try:
        fork = with_harness(read_case(path), harness)
    except ReplayboxError as error:
        return Case(path, error=error)
    return Case(path, replace(fork, model=model or fork.model))


def evaluate(cases: Iterable[Case], count: int) -> Iterator[Case]:
    general = None
    for case in cases:
        trials: list[Trial] = []
        error = case.error or general
        try:
            while case.fork and not error and len(trials) < count:
                trials.append(_judged(ask(case.fork), case.fork))
        except ReplayboxError as failure:
            error = failure
            general = failure if failure.reason in _GENERAL else None
        yield replace(case, trials=tuple(trials), error=error)


def _judged(trial: Trial, fork: Fork) -> Trial:
    """The saved action is masked, so the same action in the clear must match it too."""
    recorded, *actions = (
        masked_action(action, fork.instructions.values())
        for action in (fork.recorded, *trial.actions)
    )
    again = trial.repeats or any(repeats(action, recorded, fork.cwd) for action in actions)
    kind = ", ".join(dict.fromkeys(map(kind_of, actions)))
    return replace(trial, actions=tuple(actions), repeats=again, kind=kind)
