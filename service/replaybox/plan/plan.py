"""What to do with each event, and where the checkpoints fall."""

from collections.abc import Collection, Mapping, Sequence
from typing import Protocol

import msgspec
from msgspec.structs import replace

from replaybox.core.errors import BadInputError
from replaybox.logs.events import Bash, Edit, Event, Head, NotebookEdit, Prompt, Status, Write
from replaybox.plan.rules import Decision, classify
from replaybox.shell.syntax import git_call, parse

__all__ = ["Decision", "Events", "Overrides", "Plan", "make_plan"]

MIN_BATCH = 50
MAX_BATCH = 100
MAX_QUIET_BATCH = 20_000  # with no command to run, a batch is cheap to redo

_BRIEF = 2000  # characters
_FILE_CALLS = (Write, Edit, NotebookEdit)
_FILE_DECISIONS = {
    Status.OK: Decision("execute", "it changed a file"),
    Status.UNKNOWN: Decision("execute", "it has no result, and may have changed a file"),
    Status.INTERRUPTED: Decision("skip", "it was interrupted"),
    Status.FAILED: Decision("skip", "it failed and changed nothing"),
    Status.DENIED: Decision("skip", "it was denied and never ran"),
}
_EVIDENCE = Decision("check", "it is evidence about the files")
_PROMPT = Decision("skip", "it is a prompt")
_NO_BASH = Decision("skip", "--no-bash runs no command", effectful=True)


class Events(Protocol):
    """What planning needs of a timeline."""

    @property
    def heads(self) -> Sequence[Head]: ...

    def __getitem__(self, index: int, /) -> Event: ...


class Overrides(msgspec.Struct, frozen=True):
    skip: frozenset[int] = frozenset()
    execute: Mapping[int, str | None] = {}  # None runs the whole command


class Plan(msgspec.Struct, frozen=True):
    timeline: Events
    decided: Mapping[int, Decision]  # every command and every override
    batches: Sequence[range]
    runs_commands: bool
    commits: Collection[int]  # the commands that may have made one
    commands: Mapping[int, Bash]  # the start of each that was not denied, without its output

    def decision(self, index: int) -> Decision:
        return self.decided.get(index) or _by_kind(self.timeline, index)


def make_plan(
    timeline: Events,
    overrides: Overrides,
    *,
    no_bash: bool = False,
    advice: Mapping[int, Decision] | None = None,
) -> Plan:
    """Overrides come before the model's `advice`, and that before the rules."""
    heads = timeline.heads
    _validate(timeline, overrides)
    decided: dict[int, Decision] = {}
    shared: dict[Decision, Decision] = {}  # long logs repeat a few decisions many times
    commits: set[int] = set()
    briefs: dict[int, Bash] = {}
    for index, head in enumerate(heads):
        if head.kind is Bash and isinstance(event := timeline[index], Bash):
            decision = classify(event)
            decided[index] = shared.setdefault(decision, decision)
            if decision.action == "execute" and _commits(event):
                commits.add(index)
            if event.status is not Status.DENIED:
                start = event.command[:_BRIEF]
                briefs[index] = replace(event, command=start, script=None, output="", diffs=None)
    commands = {index for index, decision in decided.items() if decision.action == "execute"}
    # Cuts follow the rules alone, so that checkpoints and cached decisions outlive overrides.
    batches = _cut(len(heads), (), ()) if no_bash else _cut(len(heads), commands, commits)

    decided.update(advice or {})
    for index in overrides.skip:
        changes = index in commands or (
            index not in decided and _by_kind(timeline, index).action == "execute"
        )
        decided[index] = Decision("skip", "--override-skip", "override", effectful=changes)
    if no_bash:
        decided.update(dict.fromkeys(commands - overrides.skip, _NO_BASH))
    for index, command in overrides.execute.items():
        decided[index] = Decision("execute", "--override-execute", "override", command)
    runs = any(d.action == "execute" and heads[i].kind is Bash for i, d in decided.items())
    return Plan(timeline, decided, batches, runs, commits, briefs)


def _by_kind(timeline: Events, index: int) -> Decision:
    head = timeline.heads[index]
    if head.kind in _FILE_CALLS:
        return _FILE_DECISIONS[head.status or timeline[index].status]
    return _PROMPT if head.kind is Prompt else _EVIDENCE


def _commits(event: Bash) -> bool:
    calls = map(git_call, parse(event.script or event.command).parts)
    return bool(event.commit) or any(call and call.subcommand == "commit" for call in calls)


def _cut(count: int, commands: Collection[int], commits: Collection[int]) -> list[range]:
    batches = []
    start, busy = 0, False
    for index in range(count):
        size = index + 1 - start
        busy = busy or index in commands
        full = size >= MAX_BATCH and (busy or index + 1 in commands or size >= MAX_QUIET_BATCH)
        if full or (size > MIN_BATCH and index in commits) or index + 1 == count:
            batches.append(range(start, index + 1))
            start, busy = index + 1, False
    return batches


def _validate(timeline: Events, overrides: Overrides) -> None:
    def refuse(problem: str) -> BadInputError:
        return BadInputError(f"{problem}. --dry-run lists the events.", reason="BAD_OVERRIDE")

    count = len(timeline.heads)
    for flag, numbers in (("skip", overrides.skip), ("execute", overrides.execute)):
        for index in sorted(numbers):
            if not 0 <= index < count:
                held = f"events 0 to {count - 1}" if count else "no events"
                raise refuse(f"--override-{flag} names event {index}, but the logs hold {held}")
    for index, command in overrides.execute.items():
        event = timeline[index]
        if index in overrides.skip:
            raise refuse(f"Event {index} is both skipped and executed: drop one of the overrides")
        if not isinstance(event, (Bash, *_FILE_CALLS)):
            raise refuse(f"Event {index} is no command or file change, so it cannot be executed")
        if command is None:
            continue
        if not isinstance(event, Bash):
            raise refuse(f"Event {index} is no command: give --override-execute {index} alone")
        if not command.strip() or command not in event.command:
            raise refuse(
                f"The text given for event {index} is not a literal substring of its command: "
                "copy a part of it exactly, quotes and spaces included"
            )
