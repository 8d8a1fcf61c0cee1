"""The report, version 1. Keys and enum values may be added; none is removed.

`python -m replaybox.replay.state.report_format` prints its JSON Schema.
"""

import json
from datetime import UTC, datetime
from typing import Literal

import msgspec
from msgspec import UNSET, Struct, UnsetType


class DoubtRow(Struct):
    """One reason why a file may be wrong. `program` could not run in the sandbox."""

    event: int
    cause: str
    about: list[str]
    reason: str
    program: str | UnsetType = UNSET


class Fragment(Struct):
    """Known text of a missing file. Without a line, its place is unknown."""

    line: int | None
    text: str


class FileRow(Struct):
    """Doubtful and missing files have a `rank`: 1 is the likeliest to be wrong."""

    verdict: Literal["verified", "replayed", "doubtful", "missing"]
    reason: str
    event: int | None
    doubts: list[DoubtRow] | UnsetType = UNSET
    fragments: list[Fragment] | UnsetType = UNSET
    rank: int | UnsetType = UNSET


class FileGroup(Struct):
    """Doubtful or missing files with one cause, by rank. Build output is `disposable`."""

    verdict: str
    cause: str
    program: str
    reason: str
    disposable: bool
    files: list[str]


class CommitRow(Struct):
    id: str | None
    logged_id: str | None
    verdict: Literal["proven", "rebuilt", "missing"]
    subject: str
    time: str | None
    event: int | None
    reason: str


class DroppedCommit(Struct):
    id: str
    subject: str


class RestorePointRow(Struct):
    """A step after which some content or commit existed nowhere."""

    event: int
    time: str | None
    reason: str
    later_events: int
    files: list[str]
    verdict: Literal["accident", "meant"]
    later_files: list[str]  # repairs that gave way when it was undone
    why: str = ""  # the sign that decided the verdict
    command: str = ""  # or the tool; empty if no logged call did it
    request: str = ""  # the prompt behind it
    lines: int = 0
    commits: list[DroppedCommit] = []
    edit: bool = False  # it changed files in place
    large: bool = False
    in_effect: bool = True  # what went was still gone at the end of the logs
    undone: bool = False  # the result has it back


class UndoneFile(Struct):
    """A file that differs from the last tree because an accident was undone.

    restored: as before the accident. merged: with later work too. conflict: with both sides between
    markers. reverted, removed: a repair, or what the accident wrote, gave way.
    """

    path: str
    event: int
    action: Literal["restored", "merged", "conflict", "reverted", "removed"]


class UndoneRef(Struct):
    """A ref of the result that holds commits which an accident dropped."""

    name: str
    id: str
    event: int


class Stop(Struct):
    event: int
    reason: str


class HaltRow(Stop):
    action: str


class MissingProgram(Struct):
    program: str
    files: list[str]


class ToolRow(Struct):
    """A program that --fetch-tools can download, and that the logs call for."""

    name: str
    status: Literal["ran", "unavailable", "not_fetched"]
    versions: list[str] = []  # those that ran
    wanted: list[str] = []  # the versions that the project or the logs name
    unconfirmed: list[str] = []  # files that are still its guess
    could_settle: list[str] = []  # files that are in doubt for want of it
    reason: str = ""  # why it last could not be fetched, or failed


class AssumedHarmless(Struct):
    """A program that was not run, and only assumed to write nothing."""

    program: str
    events: list[int]


class NextStep(Struct):
    """A shell command to run at the top of the result. One with no `event` was never checked."""

    command: str
    reason: str
    event: int | UnsetType = UNSET


class DamageRow(Struct):
    log: str
    line: int
    reason: str
    lost: bool


class Disabled(Struct):
    """Something in a git directory that would have run a program."""

    path: str
    what: str


class RunsPrograms(Struct):
    """A file, left as it is, from which an editor, a shell or an agent would start programs."""

    path: str
    what: str


class EventRange(Struct):
    total: int
    first: int
    end: int


class TimeWindow(Struct):
    start: str | None
    cutoff: str | None


class DecisionRow(Struct):
    event: int
    time: str | None
    tool: str
    summary: str
    action: str
    reason: str
    source: str


class ClassifierUse(Struct):
    model: str
    batches: dict[str, int]
    tokens: dict[str, int]
    fallbacks: list[Stop]
    uncached_from: int | None


class ErrorRow(Struct):
    reason: str
    message: str


class Report(Struct, kw_only=True):
    """What a recovery found. A dry run and a failed one have only some of the keys."""

    version: Literal[1] = 1
    id: str = ""
    status: Literal["complete", "halted", "failed"] = "complete"
    root: str | UnsetType = UNSET
    events: EventRange | UnsetType = UNSET
    window: TimeWindow | UnsetType = UNSET
    halt: Stop | None = None
    loss: RestorePointRow | None = None
    files: dict[str, FileRow] = {}
    overview: list[FileGroup] | UnsetType = UNSET
    commits: list[CommitRow] = []
    restore_points: list[RestorePointRow] = []
    loss_candidates: list[RestorePointRow] = []  # accidents and large points that were left alone
    undone_files: list[UndoneFile] = []
    undone_refs: list[UndoneRef] = []
    halts: list[HaltRow] = []
    missing_programs: list[MissingProgram] = []
    tools: list[ToolRow] = []
    assumed_harmless: list[AssumedHarmless] = []
    next_steps: list[NextStep] = []
    notes: list[str] = []
    advice: list[str] = []  # the notes that ask the user to act
    damage: list[DamageRow] = []
    disabled: list[Disabled] = []
    runs_programs: list[RunsPrograms] = []
    dry_run: bool | UnsetType = UNSET
    decisions: list[DecisionRow] | UnsetType = UNSET
    classifier: ClassifierUse | UnsetType = UNSET
    error: ErrorRow | UnsetType = UNSET

    def encode(self) -> bytes:
        # The standard encoder, since it can escape the surrogates in a path that is not UTF-8.
        return json.dumps(msgspec.to_builtins(self)).encode()


def iso(time: float | None) -> str | None:
    if time is None:
        return None
    return datetime.fromtimestamp(time, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def schema() -> str:
    return json.dumps(msgspec.json.schema(Report), indent=1)


if __name__ == "__main__":
    print(schema())
