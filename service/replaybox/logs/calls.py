"""Tool calls as they were made and answered, whether or not a replay has a use for them."""

from collections.abc import Sequence
from typing import Any

from replaybox.logs.entries import ANSWERED, COMMANDS, Log, LogEntry
from replaybox.logs.events import Bash, Event, Status, Value
from replaybox.logs.fields import maybe, text_of
from replaybox.logs.file_calls import INTERRUPTION, status_of
from replaybox.logs.records import loads
from replaybox.logs.spool import Spool


class ToolCall(Value, frozen=True, kw_only=True):
    time: float
    seconds: float | None  # until its result; None without one
    session: str
    agent: str
    tool: str  # "unknown" when only the result survives, and does not tell
    status: Status
    exit_code: int | None
    path: str
    command: str
    cwd: str
    event: int | None
    id: str
    log: str
    line: int
    input: Any
    output: str


def calls_among(logs: Sequence[Log], merged: Sequence[LogEntry]) -> list[LogEntry]:
    calls = {entry.key: entry for entry in merged if entry.tool or entry.source == ANSWERED}
    for log in logs:
        for entry in log.quoted:
            calls.setdefault(entry.key, entry)
    return sorted(calls.values(), key=lambda entry: entry.order)


def tool_call(entry: LogEntry, number: int | None, event: Event | None, spool: Spool) -> ToolCall:
    result, given = entry.result, loads(spool.get(entry.payload))
    output = text_of(loads(spool.get(result.shown))) if result else ""
    # A Read that was refused for its size is still evidence, so its event says nothing of that.
    status = status_of(entry)
    if event and (isinstance(event, Bash) or status is Status.OK):
        status = event.status
    elif result and result.error and entry.began and INTERRUPTION in result.error:
        status = Status.INTERRUPTED
    return ToolCall(
        time=entry.time,
        seconds=round(max(result.time - entry.time, 0.0), 3) if result else None,
        session=entry.session,
        agent=entry.agent,
        tool=entry.tool or {"lost command": "Bash"}.get(entry.kind, entry.kind),
        status=status,
        exit_code=event.exit_code if isinstance(event, Bash) else None,
        path=entry.path,
        command=(entry.tool in COMMANDS and maybe(given, "command")) or "",
        cwd=entry.cwd,
        event=number,
        id=entry.key,
        log=entry.log,
        line=entry.line,
        input=given,
        output=output,
    )
