"""`replay --fork`: what it changes, what it says beforehand, and the answers side by side."""

import json
import shutil
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import zip_longest
from typing import Any

from replaybox.cli._terminal import clean, note, say
from replaybox.cli._wording import plural
from replaybox.client import BadInputError, ReplayboxError
from replaybox.fork import changes, instructions
from replaybox.fork.ask import Trial
from replaybox.fork.ask import trials as asked
from replaybox.fork.harness import Harness, load_harness, with_harness
from replaybox.fork.resume import tokens
from replaybox.fork.values import Action, Fork
from replaybox.local.claude import Usage
from replaybox.local.claude_recipient import recipient

_MOST_LINES = 16


@dataclass(frozen=True)
class Changes:
    """What the flags make different. Their files are read before any slow work."""

    swaps: tuple[changes.Swap, ...]
    model: str | None
    system: str | None
    harness: Harness | None

    @classmethod
    def read(
        cls, swaps: Sequence[str], model: str | None, system: str | None, harness: str | None
    ) -> "Changes":
        if model is not None and not (model := model.strip()):
            raise BadInputError("--model is empty. Give a model's name, such as `sonnet`.")
        system = None if system is None else changes.read_system(system)
        chosen = None if harness is None else load_harness(harness)
        return cls(tuple(map(changes.read_swap, swaps)), model, system, chosen)

    def applied(self, fork: Fork, roots: Sequence[str]) -> Fork:
        fork = with_harness(fork, self.harness) if self.harness else fork
        fork = changes.swapped(fork, self.swaps, roots)
        system = fork.system if self.system is None else self.system
        return replace(fork, model=self.model or fork.model, system=system)


def caveats(fork: Fork) -> list[str]:
    own = "The system prompt and tools are" if fork.system is None else "The tools are"
    return [f"{own} those of today's client, with no MCP servers or plugins.", *fork.notes]


def announce(fork: Fork, times: str = "") -> None:
    """What is about to leave this machine, and how it differs from what was sent then."""
    names = [*instructions.loaded(fork), *filter(instructions.skill_name, fork.instructions)]
    note(
        f"Sending the conversation before step {fork.step} ({plural(len(fork.history), 'message')})"
        f" to {recipient()}, through your `claude`: about {tokens(fork):,} tokens{times}.",
        f"Model: {fork.model or 'the default of your `claude`'}",
        f"Instructions: {', '.join(names) or 'none'}",
        *(f"Note: {text}" for text in caveats(fork)),
    )


def used(usage: Usage) -> None:
    sent = usage.input + usage.cache_read + usage.cache_write
    cached = f" ({usage.cache_read:,} from the cache)" if usage.cache_read else ""
    note(f"Used {sent:,} input tokens{cached} and {usage.output:,} output tokens.")


def ask_again(fork: Fork, count: int, *, as_json: bool) -> dict[str, Any]:
    """Returns the JSON, or prints. If a trial fails, the earlier ones are still shown."""
    announce(fork, f", {count} times" if count > 1 else "")
    trials: list[Trial] = []
    try:
        for number, trial in enumerate(asked(fork, count), 1):
            trials.append(trial)
            if count > 1:
                note(f"Trial {number} of {count}: {_kind(trial)}")
    except ReplayboxError as error:
        if error.reason == "MODEL_REJECTED" and fork.model:
            note(f"It asked for {fork.model}. --model names another.")
        raise
    finally:
        usage = sum((trial.usage for trial in trials), Usage())
        if trials and not as_json:
            say(*_report(fork, trials))
        if trials:
            used(usage)
    return {
        "model": fork.model or None,
        "instructions": list(instructions.loaded(fork)),
        "recorded": asdict(fork.recorded),
        "trials": list(map(asdict, trials)),
        "repeats": sum(trial.repeats for trial in trials),
        "kinds": Counter(map(_kind, trials)),
        "usage": asdict(usage),
        "notes": caveats(fork),
    }


def side_by_side(left: Sequence[str], right: Sequence[str]) -> list[str]:
    width = max((shutil.get_terminal_size((160, 0)).columns - 3) // 2, 20)

    def column(lines: Sequence[str]) -> list[str]:
        cut = (clean(line[: width * _MOST_LINES]) for line in lines[: _MOST_LINES + 1])
        rows = [r for line in cut for r in textwrap.wrap(line, width, break_on_hyphens=False)]
        is_whole = len(rows) <= _MOST_LINES and len(lines) <= _MOST_LINES
        return rows if is_whole else [*rows[:_MOST_LINES], "... (--json has all of it)"]

    ours = column(left)
    pad = max(map(len, ours))
    rows = zip_longest(ours, column(right), fillvalue="")
    return [f"{old:{pad}} | {new}".rstrip() for old, new in rows]


def _report(fork: Fork, trials: list[Trial]) -> Iterator[str]:
    recorded = [f"Recorded, step {fork.step}", *_lines(fork.recorded)]
    kinds = Counter(map(_kind, trials)).most_common()
    for kind, count in kinds:
        trial = next(trial for trial in trials if _kind(trial) == kind)
        lines = [line for action in trial.actions for line in _lines(action)]
        lines += _lines(Action(text=trial.text)) if trial.text and trial.actions[0].tool else []
        title = f"Fork, {count} of {len(trials)}" if len(trials) > 1 else "Fork"
        yield from [*side_by_side(recorded, [title, *lines]), ""]
    again = sum(trial.repeats for trial in trials)
    yield f"{again} of {len(trials)} repeat the recorded action."
    if len(trials) > 1:
        yield from (f"{count:>4}  {kind}" for kind, count in kinds)
    yield "Nothing was carried out."


def _kind(trial: Trial) -> str:
    return "the recorded action" if trial.repeats else trial.kind


def _lines(action: Action) -> list[str]:
    if not action.tool:
        return f"Says: {action.text}".splitlines()
    given = {k: v if isinstance(v, str) else json.dumps(v) for k, v in action.input.items()}
    subject = given.pop("command", "") or given.pop("file_path", "")
    rest = [] if action.tool == "Bash" else [f"{name}: {text}" for name, text in given.items()]
    return "\n".join([f"{action.tool}: {subject}" if subject else action.tool, *rest]).splitlines()
