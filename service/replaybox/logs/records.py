"""Lines of a log as typed records, with whatever can be saved from damaged ones."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, BinaryIO

import msgspec
from msgspec import Raw

from replaybox.core.patterns import regex
from replaybox.logs.fields import get
from replaybox.logs.limits import UNLIMITED, LogLimits, PastLimitError, nests_deeper
from replaybox.logs.lines import Position, numbered_lines

NOTHING = Raw(b"")


class Block(msgspec.Struct, gc=False):
    type: str = ""
    id: str = ""
    name: str = ""
    input: Raw = NOTHING
    tool_use_id: str = ""
    is_error: bool | None = None
    content: Raw = NOTHING
    text: Raw = NOTHING
    thinking: Raw = NOTHING


class Message(msgspec.Struct, gc=False):
    id: str | None = None
    content: str | list[Block] = ""
    model: Raw = NOTHING
    stop_reason: Raw = NOTHING
    usage: Raw = NOTHING


class Record(msgspec.Struct, rename="camel", gc=False):
    """The fields in use, of all record types. Large ones stay undecoded."""

    type: str = ""
    uuid: str | None = None
    parent_uuid: str | None = None
    logical_parent_uuid: str | None = None
    session_id: str | None = None
    timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None
    cwd: str | None = None
    version: str | None = None
    git_branch: str | None = None
    is_sidechain: bool | None = None
    agent_id: str | None = None
    is_meta: bool | None = None
    is_compact_summary: bool | None = None
    message: Message | None = None
    tool_use_result: Raw = NOTHING
    tool_denial_kind: str | None = None
    attachment: Raw = NOTHING
    data: Raw = NOTHING
    call: Raw = NOTHING
    tool_use_id: str | None = None
    name: str | None = None
    input: Raw = NOTHING
    message_id: str | None = None
    snapshot: Raw = NOTHING
    is_snapshot_update: bool | None = None
    tracking_path: str | None = None
    backup: Raw = NOTHING
    operation: Raw = NOTHING
    content: Raw = NOTHING
    subtype: Raw = NOTHING
    error: Raw = NOTHING
    is_api_error_message: Raw = NOTHING
    custom_title: Raw = NOTHING


class Flaw(msgspec.Struct):
    """Something wrong with a line. The other fields are what is legible of a lost record."""

    reason: str
    lost: bool = False
    call_id: str | None = None
    path: str | None = None
    is_result: bool = False
    may_be_copy: bool = False  # no flaw at all if another record holds the same


UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)
_decode_record = msgspec.json.Decoder(Record).decode
_LENIENT = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_SURROGATE = regex("[\ud800-\udfff]")
# Quotes inside JSON strings are escaped, so file content never looks like this.
_RECORD_START = regex(r'\{\s*"(?:parentUuid|type|uuid|sessionId|isSidechain|cwd)"\s*:')
_RECORD_KEYS = {"uuid", "parentUuid", "sessionId", "messageId", "toolUseId", "call", "leafUuid"}
_USED_TYPES = ("user", "assistant", "attachment", "progress", "call-started", "file-history-")
_CALL_ID = regex(
    r'"(tool_use_id|toolUseId)":\s*"([^"]+)"|"type":\s*"tool_use",\s*"id":\s*"([^"]+)"'
)
_FILE_PATH = regex(r'"(?:file_path|notebook_path|filePath)":\s*("(?:[^"\\]|\\.)*")')
_READ_ONLY = regex(r'"name":\s*"(?:Read|Glob|Grep|TodoWrite|WebFetch|WebSearch)"')
_NO_CALL = regex(
    r'"role":\s*"assistant",\s*"content":\s*\[\{"type":\s*"(?:text|thinking)"'
    r'|^\{"type":"(?:api-request|summary|queue-operation|last-prompt)'
)
_DECORATION = regex(r'(?:```|# |// )[^"]*|,\s*')  # what pasting and hand edits add
_MAX_REPAIRS = 64
_CARRIERS = ("user", "assistant", "progress")
_ECHOES = ("api-request", "declined-call")  # they quote calls that need never have run
_WRITERS = ("Write", "Edit", "MultiEdit", "NotebookEdit", "Bash", "PowerShell", "Monitor")


def read_records(
    stream: BinaryIO, limits: LogLimits = UNLIMITED, position: Position | None = None
) -> Iterator[tuple[int, Record | Flaw]]:
    """Each record and flaw with its line number."""
    nesting, shortest_too_deep = limits.nesting, 2 * limits.nesting
    for number, line in numbered_lines(stream, limits.line_bytes, position):
        try:
            record = _decode_record(line)
            if not line.isascii():
                line.decode()  # the decoder does not look inside fields that it leaves raw
        except UNREADABLE as error:
            # In any other broken line, what is inside a string cannot be told from what is not.
            if isinstance(error, RecursionError) and nests_deeper(line, nesting):
                raise _too_deep(number, nesting) from None
            for found in _salvage(line):
                yield number, found
        else:
            if len(line) > shortest_too_deep and nests_deeper(line, nesting):
                raise _too_deep(number, nesting)
            yield number, record
            if record.type not in _CARRIERS and _is_unknown(record) and b'"tool_' in line:
                for flaw in _stranded(loads(line)):
                    yield number, flaw


def _too_deep(number: int, limit: int) -> PastLimitError:
    return PastLimitError(number, f"JSON is nested more than {limit:,} deep", "max_nesting")


def _is_unknown(record: Record) -> bool:
    return record.type not in _CARRIERS and not record.type.startswith(_ECHOES)


def _stranded(record: object) -> Iterator[Flaw]:
    """The calls and results, at any depth, in a record of a type that is not known to hold any."""
    pending = [record]
    while pending:
        value = pending.pop()
        kind, flaw = get(value, "type", ""), Flaw("", may_be_copy=True)
        if kind == "tool_use":
            flaw.reason = "a tool call in a record of an unknown type"
            flaw.call_id, flaw.lost = get(value, "id", ""), get(value, "name", "") in _WRITERS
            flaw.path = get(get(value, "input", {}), "file_path", "") or None
            yield flaw
        elif kind == "tool_result":
            flaw.reason = "a tool's result in a record of an unknown type"
            flaw.call_id, flaw.lost, flaw.is_result = get(value, "tool_use_id", ""), True, True
            yield flaw
        elif isinstance(value, dict | list):
            pending += value.values() if isinstance(value, dict) else value


def loads(raw: bytes | Raw) -> Any:
    """An undecoded field as plain values; None when it is absent or unreadable."""
    if not raw:
        return None
    try:
        try:
            return msgspec.json.decode(raw)
        except UnicodeDecodeError:
            return msgspec.json.decode(str(raw, "utf-8", "replace"))
    except UNREADABLE:
        return None


def _salvage(line: bytes) -> Iterator[Record | Flaw]:
    text = line.decode("utf-8", "replace")
    if text.count("\ufffd") > line.count("\ufffd".encode()) and text.rstrip().endswith("}"):
        flaw = _lost(text, "bytes that are not UTF-8, as if saved in another encoding")
        # The call is still read, but not as it was made, so it does not count as surviving.
        flaw.lost = flaw.lost and bool(flaw.call_id and (flaw.path or not flaw.is_result))
        flaw.call_id = None
        yield flaw
    if text.startswith("\ufeff"):
        yield Flaw("a byte-order mark")
    if "\0" in text:
        yield Flaw("a run of NUL bytes")
    for piece in re.split("\0+", text.removeprefix("\ufeff")):
        yield from _salvage_piece(piece.strip())


def _salvage_piece(text: str) -> Iterator[Record | Flaw]:
    at, broken_from, failures, found = 0, None, 0, 0
    while at < len(text) and failures < _MAX_REPAIRS:
        try:
            value, end = _LENIENT.raw_decode(text, at)
        except UNREADABLE:
            value, end = None, at
            failures += 1
        # Past a break, a whole object may be only a part of the broken record.
        whole = isinstance(value, dict) and (broken_from is None or _RECORD_KEYS & value.keys())
        if whole:
            if broken_from is not None:
                yield _lost(text[broken_from:at])
                broken_from = None
            elif found == 1:
                yield Flaw("several records on one line")
            found += 1
            yield from _repair(value, text[at:end])
            at = end + (text[end : end + 1] in (" ", "\r"))
            continue
        if at == 0 and end == len(text):
            if isinstance(value, list) and value and all(isinstance(v, dict) for v in value):
                for item in value:  # the whole log, saved as one array
                    yield from _repair(item, json.dumps(item))
                return
            yield Flaw("a value that is not a record")
            return
        if broken_from is None:
            broken_from = at
        start = _RECORD_START.search(text, max(end, at + 1))
        at = start.start() if start else len(text)
    if broken_from is not None or at < len(text):
        yield _lost(text[at if broken_from is None else broken_from :])


def _lost(fragment: str, reason: str = "a record that is cut short or corrupt") -> Flaw:
    if _DECORATION.fullmatch(fragment):
        return Flaw("text that is not a record")
    call, path = _CALL_ID.search(fragment), _FILE_PATH.search(fragment)
    harmless = _READ_ONLY.search(fragment) if call else _NO_CALL.search(fragment)
    return Flaw(
        reason,
        lost=not harmless,
        call_id=call and (call[2] or call[3]),
        path=path and loads(path[1].encode()),
        is_result=bool(call and call[1] == "tool_use_id"),
    )


def _repair(value: dict[str, Any], source: str) -> Iterator[Record | Flaw]:
    """Mend a record that is valid JSON, by dropping the fields whose type is wrong."""
    for attempt in range(_MAX_REPAIRS):
        try:
            text, halves = _SURROGATE.subn("\ufffd", json.dumps(value, ensure_ascii=False))
            record = _decode_record(text)
        except msgspec.ValidationError as error:
            if not _drop(value, str(error).rpartition("`$")[2]):
                break
        except UNREADABLE:
            break
        else:
            if halves:
                yield Flaw("half of a surrogate pair")
            if attempt and (not record.type or record.type.startswith(_USED_TYPES)):
                flaw = _lost(source, "a field of the wrong type")
                flaw.lost = flaw.lost and flaw.call_id is not None
                yield flaw
            yield record
            if _is_unknown(record):
                yield from _stranded(value)
            return
    yield _lost(source)


def _drop(value: Any, where: str) -> bool:
    steps = [name or int(index) for name, index in re.findall(r"\.(\w+)|\[(\d+)\]", where)]
    try:
        for step in steps[:-1]:
            value = value[step]
        del value[steps[-1]]
    except (LookupError, TypeError):
        return False
    return True
