"""replaybox eval"""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from replaybox.cli import _flags
from replaybox.cli._forking import caveats, used
from replaybox.cli._terminal import Exit, note, say, say_json
from replaybox.cli._wording import plural
from replaybox.core.text import one_line
from replaybox.fork import instructions
from replaybox.fork.cases import find_cases
from replaybox.fork.evaluate import Case, evaluate, prepare
from replaybox.fork.harness import load_harness, of_project
from replaybox.fork.resume import tokens
from replaybox.fork.values import Action
from replaybox.local.claude import Usage
from replaybox.local.claude_recipient import recipient


@click.group("eval")
def command() -> None:
    """Check instructions against the cases that `replay --save-case` saved."""


@command.command()
@click.argument("suite", required=False, type=_flags.text)
@click.option(
    "-k",
    "--trials",
    "count",
    type=click.IntRange(1, 100),
    default=1,
    metavar="N",
    help="Ask N times for each case. One repeat fails it.",
)
@click.option("--model", type=_flags.text, default="", help="[default: each case's own]")
@_flags.harness
@_flags.as_json
def run(suite: str | None, count: int, model: str, harness: str | None, as_json: bool) -> None:
    """Fork each case with the project's present instructions. Nothing is carried out.

    SUITE is a folder in evals/, or the path of one case; without it, all run. Exits 1 if a case
    repeats its recorded action or gets no answer.
    """
    project, paths = find_cases(Path.cwd(), suite)
    chosen = of_project(project)
    if harness is not None:
        chosen = load_harness(harness).over(chosen.instructions)
    cases = [prepare(path, chosen, model.strip()) for path in paths]
    _announce(cases, count)
    done = []
    for case in evaluate(cases, count):
        done.append(case)
        (note if as_json else say)(*_lines(case))
        note(*(f"  Note: {text}" for text in (case.fork.notes if case.fork else ())))
    counts = Counter(case.status for case in done)
    usage = sum((trial.usage for case in done for trial in case.trials), Usage())
    totals = {"passed": counts["pass"], "failed": counts["fail"], "errors": counts["error"]}
    if as_json:
        say_json({"version": 1, **totals, "usage": asdict(usage), "cases": [*map(_plain, done)]})
    else:
        say("", ", ".join(f"{name}: {number}" for name, number in totals.items()).capitalize())
    used(usage)
    if counts["pass"] < len(done):
        raise click.exceptions.Exit(Exit.FAILED)


def _announce(cases: Sequence[Case], count: int) -> None:
    if not (forks := [case.fork for case in cases if case.fork]):
        return
    models = ", ".join(sorted({fork.model or "the default model" for fork in forks}))
    files = dict.fromkeys(name for fork in forks for name in instructions.loaded(fork))
    files |= dict.fromkeys(filter(instructions.skill_name, forks[0].instructions))
    what = plural(len(forks), "saved conversation")
    times = f", {count} times" if count > 1 else ""
    note(
        f"Sending {what} to {recipient()}, through your `claude`: "
        f"about {sum(map(tokens, forks)):,} tokens{times}.",
        f"Model: {models}",
        f"Instructions: {', '.join(files) or 'none'}",
    )
    note(*dict.fromkeys(f"Note: {caveats(fork)[0]}" for fork in forks))


def _lines(case: Case) -> list[str]:
    lines = [f"{case.status.upper():5} {case.name}"]
    if case.fork and case.trials:
        lines[0] += f": {case.repeats} of {len(case.trials)} repeat the recorded action"
        lines.append(f"  recorded  {_brief(case.fork.recorded)}")
        seen = Counter("; ".join(map(_brief, trial.actions)) for trial in case.trials)
        lines += [f"  {f'{number} x':8}  {what}" for what, number in seen.most_common()]
    return [*lines, f"  {case.error}"] if case.error else lines


def _brief(action: Action) -> str:
    given = action.input.get("command") or action.input.get("file_path")
    what = f"{action.tool} {given or json.dumps(action.input)}" if action.tool else action.text
    return one_line(what, 120)


def _plain(case: Case) -> dict[str, object]:
    return {
        "name": case.name,
        "path": str(case.path),
        "status": case.status,
        "model": case.fork and case.fork.model,
        "recorded": case.fork and asdict(case.fork.recorded),
        "repeats": case.repeats,
        "trials": [
            {"repeats": t.repeats, "kind": t.kind, "actions": [*map(asdict, t.actions)]}
            for t in case.trials
        ],
        "notes": case.fork.notes if case.fork else [],
        "error": case.error and {"reason": case.error.reason, "message": str(case.error)},
    }
