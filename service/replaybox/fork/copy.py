"""The two trees of a run: where it starts, and where the recorded turn ended."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from replaybox.client import BadInputError, Client, Step
from replaybox.fork.values import Fork
from replaybox.local.errors import reading

_UNSEEN = ("Snapshot", "Absence", "Prompt")  # steps that are no act of the agent
_NAMED = 5


@dataclass(frozen=True)
class Copies:
    start: str
    end: str
    """The ids of two recoveries."""
    recorded: list[Step]
    versions: dict[str, str]
    """Of the programs that were fetched for the replay."""
    notes: list[str]


def check_workdir(folder: Path, untouchable: Sequence[Path]) -> None:
    for other in untouchable:
        if folder.resolve().is_relative_to(other.resolve()):
            raise BadInputError(
                f"--workdir {folder} lies in {other}, which a fork leaves alone. Choose a folder "
                "elsewhere."
            )
    with reading(folder):
        if os.path.lexists(folder) and (not folder.is_dir() or any(folder.iterdir())):
            raise BadInputError(
                f"--workdir {folder} is not an empty folder. Choose a new or empty one.",
                reason="TARGET_NOT_EMPTY",
            )
    above = next(up for up in (folder, *folder.resolve().parents) if os.path.exists(up))
    if not (above.is_dir() and os.access(above, os.W_OK | os.X_OK)):
        raise BadInputError(f"Nothing can be written in {above}. Choose another --workdir.")


def recover(
    client: Client,
    job: str,
    fork: Fork,
    baseline: tuple[Path, str] | None,
    options: Mapping[str, Any],
) -> Copies:
    """`job` numbers the steps, and `options` are those of `Client.start`."""
    steps = [step for step in client.steps(job) if step.number >= fork.start]
    first, recorded = steps[0], _turn(steps, fork.session)
    source, notes = _source(baseline, options["source_roots"])
    last = max([first.number, *(step.number for step in recorded)])
    start, end = (
        client.recover_before(number, **source, **options)
        for number in (first.number + (first.tool == "Prompt"), last + 1)
    )
    report = client.report(start)
    notes += [*report["advice"], *_doubts("the copy", report)]
    notes += _doubts("the recorded run's tree", client.report(end))
    if others := {s.session for s in steps if s.number < last and s.changed_files} - {fork.session}:
        notes.append(f"The recorded tree has other sessions' work: {', '.join(sorted(others))}.")
    tools = report.get("tools", [])
    versions = {tool["name"]: tool["versions"][-1] for tool in tools if tool["status"] == "ran"}
    return Copies(start, end, recorded, versions, notes)


def _turn(steps: Sequence[Step], session: str) -> list[Step]:
    """What the agent did from the first step until it was next prompted, or a subagent ended."""
    log = steps[0].log
    own = [step for step in steps[1:] if step.session == session]
    if Path(log).name.startswith("agent-"):
        own = [step for step in own if step.log == log]
    turn = takewhile(lambda step: step.log != log or step.tool not in ("Prompt", "Rewind"), own)
    return [step for step in (steps[0], *turn) if step.tool not in _UNSEEN]


def _source(
    baseline: tuple[Path, str] | None, roots: Sequence[str]
) -> tuple[dict[str, Any], list[str]]:
    here = [Path(root).resolve() for root in roots if os.path.isabs(root) and os.path.isdir(root)]
    if baseline and (baseline[1] or baseline[0].resolve() not in here):
        return {"baseline": baseline[0], "revision": baseline[1]}, []
    if baseline or (here := [folder for folder in here if any(folder.iterdir())]):
        return {"checkout": baseline[0] if baseline else here[-1]}, []
    return {}, ["No checkout survived, so the copy has only what the logs hold. See --baseline."]


def _doubts(tree: str, report: Mapping[str, Any]) -> list[str]:
    notes = []
    for verdict in ("doubtful", "missing"):
        if names := [name for name, row in report["files"].items() if row["verdict"] == verdict]:
            more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
            notes.append(f"In {tree}, {verdict}: {', '.join(names[:_NAMED])}{more}.")
    return notes
