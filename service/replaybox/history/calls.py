"""Tool calls as JSON lines, as CSV, or as counts."""

import csv
import io
import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

import msgspec

from replaybox.core.patterns import regex
from replaybox.logs.calls import ToolCall
from replaybox.logs.entries import FILE_TOOLS
from replaybox.logs.events import Status

_VERSION = 1
_MOST_EDITED = 10
_EPOCH = datetime.fromtimestamp(0, UTC)
# Spreadsheets skip leading blanks, and some take the full-width signs too. A cell's own
# apostrophe gets another, so that removing the first always gives the value back.
_NEEDS_APOSTROPHE = regex(r"['\t\r\n]|[\s\0\ufeff]*[-=+@\uff0d\uff1d\uff0b\uff20]")


def as_jsonl(calls: Iterable[ToolCall]) -> Iterator[bytes]:
    for call in calls:
        yield msgspec.json.encode({"version": _VERSION, **_row(call)}) + b"\n"


def as_csv(calls: Iterable[ToolCall]) -> Iterator[bytes]:
    rows = (
        (_row(call) | {"input": msgspec.json.encode(call.input).decode()}).values()
        for call in calls
    )
    for row in itertools.chain([ToolCall.__struct_fields__], rows):
        line = io.StringIO()
        csv.writer(line, quoting=csv.QUOTE_NONNUMERIC).writerow(map(_cell, row))
        yield line.getvalue().encode()


def as_statistics(calls: Iterable[ToolCall]) -> Iterator[bytes]:
    tools: dict[str, Counter[Status]] = defaultdict(Counter)
    seconds: dict[str, float] = defaultdict(float)
    edits: Counter[str] = Counter()
    sessions, times, by_subagents = set(), [], 0
    for call in calls:
        tools[call.tool][call.status] += 1
        seconds[call.tool] += call.seconds or 0
        sessions.add(call.session)
        times.append(call.time)
        by_subagents += bool(call.agent)
        if call.tool in FILE_TOOLS and call.status is Status.OK:
            edits[call.path] += 1
    yield msgspec.json.encode(
        {
            "version": _VERSION,
            "calls": len(times),
            "subagent_calls": by_subagents,
            "sessions": len(sessions),
            "first": _time(min(times)) if times else None,
            "last": _time(max(times)) if times else None,
            "tools": [
                {
                    "tool": tool,
                    "calls": counts.total(),
                    **{status.value: counts[status] for status in Status},
                    "seconds": round(seconds[tool], 3),
                }
                for tool, counts in sorted(tools.items(), key=lambda pair: -pair[1].total())
            ],
            "most_edited": [
                {"path": path, "edits": count} for path, count in edits.most_common(_MOST_EDITED)
            ],
        }
    )
    yield b"\n"


def _row(call: ToolCall) -> dict[str, Any]:
    # A log's name is the one field that may not be UTF-8.
    name = call.log.encode(errors="backslashreplace").decode()
    return msgspec.structs.asdict(call) | {"time": _time(call.time), "log": name}


def _time(seconds: float) -> str:
    moment = _EPOCH + timedelta(seconds=seconds)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def _cell(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and _NEEDS_APOSTROPHE.match(value) else value
