"""Lines of a log as typed records, with whatever can be saved from damaged ones."""

import json
import re
from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, Any, BinaryIO

import msgspec
from msgspec import Raw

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


class Message(msgspec.Struct, gc=False):
    id: str | None = None
    content: str | list[Block] = ""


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


class Flaw(msgspec.Struct):
    """Something wrong with a line. The other fields are what is legible of a lost record."""

    reason: str
    lost: bool = False
    call_id: str | None = None
    path: str | None = None
    is_result: bool = False


UNREADABLE = (ValueError, msgspec.DecodeError, RecursionError)
_decode_record = msgspec.json.Decoder(Record).decode
_LENIENT = json.JSONDecoder(strict=False, parse_constant=lambda _: None)
_SURROGATE = re.compile("[\ud800-\udfff]")
# Quotes inside JSON strings are escaped, so file content never looks like this.
_RECORD_START = re.compile(r'\{\s*"(?:parentUuid|type|uuid|sessionId|isSidechain|cwd)"\s*:')
_RECORD_KEYS = {"uuid", "parentUuid", "sessionId", "messageId", "toolUseId", "call", "leafUuid"}
_USED_TYPES = ("user", "assistant", "attachment", "progress", "call-started", "file-history-")
_CALL_ID = re.compile(
    r'"(tool_use_id|toolUseId)":\s*"([^"]+)"|"type":\s*"tool_use",\s*"id":\s*"([^"]+)"'
)
_FILE_PATH = re.compile(r'"(?:file_path|notebook_path|filePath)":\s*("(?:[^"\\]|\\.)*")')
_READ_ONLY = re.compile(r'"name":\s*"(?:Read|Glob|Grep|TodoWrite|WebFetch|WebSearch)"')
_NO_CALL = re.compile(
    r'"role":\s*"assistant",\s*"content":\s*\[\{"type":\s*"(?:text|thinking)"'
    r'|^\{"type":"(?:api-request|summary|queue-operation|last-prompt)'
)
_MAX_REPAIRS = 64


def read_records(stream: BinaryIO) -> Iterator[tuple[int, Record | Flaw]]:
    """Each record and flaw with its line number."""
    for number, line in enumerate(stream, 1):
        try:
            record = _decode_record(line)
        except UNREADABLE:
            for found in _salvage(line):
                yield number, found
        else:
            yield number, record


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
            yield Flaw("a value that is not a record")
            return
        if broken_from is None:
            broken_from = at
        start = _RECORD_START.search(text, max(end, at + 1))
        at = start.start() if start else len(text)
    if broken_from is not None or at < len(text):
        yield _lost(text[at if broken_from is None else broken_from :])


def _lost(fragment: str, reason: str = "a record that is cut short or corrupt") -> Flaw:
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
