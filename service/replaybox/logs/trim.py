"""Rewrites another project's log so that it holds only the chosen steps.

Every other step stays as an empty one of its kind, at its time and on its line, so that events keep
their numbers. Records are built anew from the fields named here: what is not known is left out.
"""

import io
import itertools
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import msgspec

from replaybox.logs import hooks
from replaybox.logs.entries import (
    COMMANDS,
    FILE_TOOLS,
    SEARCH_TOOLS,
    Log,
    LogEntry,
    SnapshotBody,
    Tracked,
)
from replaybox.logs.fields import get, items, maybe, text_of
from replaybox.logs.limits import UNLIMITED
from replaybox.logs.lines import numbered_lines
from replaybox.logs.paths import Roots
from replaybox.logs.queued import NO_MESSAGE
from replaybox.logs.records import UNREADABLE, Block, Flaw, Record, loads, read_records
from replaybox.logs.scan import EDITOR_CONTEXT, NOT_TYPED, progress_of, shell_output
from replaybox.logs.timeline import Timeline

NOWHERE = "/tmp/left-out"
NO_COMMAND = ": left out"
_MARK = b'{"trimmed":true'
_NO_TEXT = "<system-reminder>"
_CONTEXT = """type uuid parent_uuid logical_parent_uuid session_id timestamp cwd version
    is_sidechain agent_id is_meta is_compact_summary tool_denial_kind tool_use_id message_id
    is_snapshot_update""".split()
_LOGGED_AS = {one.name: one.encode_name for one in msgspec.structs.fields(Record)}

Json = dict[str, Any]


class Choice(msgspec.Struct):
    """What stays of the logs that are trimmed."""

    entries: list[LogEntry] = msgspec.field(default_factory=list)
    said: set[str] = msgspec.field(default_factory=set)  # the lines of prompts
    agreed: set[str] = msgspec.field(default_factory=set)  # prompts that need the reply before them
    backups: set[tuple[str, str | None]] = msgspec.field(default_factory=set)  # by path and name
    statuses: set[str] = msgspec.field(
        default_factory=set
    )  # logs whose git status is the project's


def is_trimmed(opener: Callable[[], BinaryIO]) -> bool:
    with opener() as stream:
        return stream.read(len(_MARK)) == _MARK


class Trimmer:
    def __init__(self, timeline: Timeline, project: Roots, choice: Choice) -> None:
        self._timeline, self._project, self._choice = timeline, project, choice
        self._keys = {entry.key for entry in choice.entries}
        self._lines = {(entry.log, entry.line) for entry in choice.entries}
        self._calls: dict[str, LogEntry] = {}
        for entry in (entry for log in timeline.logs for entry in log.entries):
            if entry.source < self._calls.setdefault(entry.key, entry).source:
                self._calls[entry.key] = entry
        self._events = {(entry.key, entry.kind) for entry in timeline.entries}
        self._numbers: dict[str, int] = {}
        self._queued: set[str] = set()
        self._reply: Json = {}  # the last one that had text, and that text
        self._reply_text = ""
        self._chosen_line = self._typed_kept = False
        self.backups: set[str] = set()  # the names of those that the trimmed logs refer to

    def trim(self, log: Log, stream: BinaryIO) -> bytes:
        rows: list[Json | bytes] = []
        cwd, project = log.start, self._project
        self._reply, self._typed_kept = {}, False
        for number, line in numbered_lines(stream, UNLIMITED.line_bytes):
            rows += [b""] * (number - 1 - len(rows))
            found = [one for _, one in read_records(io.BytesIO(line))]
            records = [one for one in found if isinstance(one, Record)]
            cwd = next((one.cwd for one in records if one.cwd), cwd)
            self._chosen_line = (log.name, number) in self._lines
            trimmed = [self._record(log, record) for record in records]
            lost = [one for one in found if isinstance(one, Flaw) and one.lost]
            if lost and (
                any(flaw.call_id in self._keys for flaw in lost)
                or project.holds(project.resolve(cwd))
                or project.named_in(line.decode(errors="replace").replace('"', " "), cwd)
            ):
                rows.append(line.rstrip(b"\r\n"))  # the damage has to be reported
            else:
                rows += trimmed
        first = rows[0] if rows else b""
        if isinstance(first, dict):
            rows[0] = {"trimmed": True} | first
        else:
            rows[: 0 if first else 1] = [_MARK + b"}"]
        encoded = (row if isinstance(row, bytes) else msgspec.json.encode(row) for row in rows)
        return b"\n".join(itertools.chain(encoded, [b""]))

    def _record(self, log: Log, record: Record) -> Json:
        values = ((_LOGGED_AS[name], getattr(record, name)) for name in _CONTEXT)
        made = {name: value for name, value in values if value is not None}
        kind = record.type
        if self._chosen_line and record.git_branch is not None:
            made["gitBranch"] = record.git_branch
        if kind in ("user", "assistant") and record.message:
            made |= self._message(record)
        elif kind == "attachment":
            made["attachment"] = self._attachment(log, record)
        elif kind == "progress" and (progress := progress_of(record)) and progress.message:
            inner = self._record(log, msgspec.structs.replace(progress.message, is_sidechain=True))
            made["data"] = {"agentId": progress.agent_id, "message": inner}
        elif kind == "call-started" and record.tool_use_id:
            made |= self._call(record.tool_use_id, record.name or "", record.input)
        elif kind == "declined-call":
            call = loads(record.call)
            key = get(call, "id", "")
            made["call"] = call if key in self._keys else {"id": key}
        elif kind == "queue-operation":
            made["operation"] = text_of(loads(record.operation))
            made["content"] = self._queued_text(text_of(loads(record.content)))
        elif kind.startswith("file-history-"):
            try:
                made |= self._snapshot(record)
            except UNREADABLE:
                made["type"] = "left-out"
        return made

    def _message(self, record: Record) -> Json:
        assert record.message
        content, made = record.message.content, dict[str, Any]()
        blocks = [] if isinstance(content, str) else content
        texts = [text_of(loads(block.text)) for block in blocks if block.type == "text"]
        kept: list[Json] = []
        message: Json = {"id": record.message.id, "role": record.type, "content": kept}
        for block in blocks:
            if block.type == "tool_use" and block.id:
                call = self._call(block.id, block.name, block.input)
                kept.append({"type": "tool_use", "id": block.id} | call)
            elif block.type == "tool_result" and block.tool_use_id:
                result, details = self._result(block, record)
                kept.append(result)
                made.setdefault("toolUseResult", details)
        if record.type == "assistant":
            if texts and not record.is_sidechain:
                self._reply, self._reply_text = message, "\n".join(texts)
        elif not made:
            said = (text for text in texts if not EDITOR_CONTEXT.match(text))
            text = self._said(record, content if isinstance(content, str) else "\n".join(said))
            kept.append({"type": "text", "text": text})
        return {name: value for name, value in made.items() if value} | {"message": message}

    def _call(self, key: str, name: str, given: msgspec.Raw) -> Json:
        if key in self._keys:
            return {"name": name, "input": given or None}
        call = self._calls.get(key)
        kind, path = (call.kind, self._path(call)) if call else ("other", "")
        if kind in COMMANDS:
            return {"name": "Bash", "input": {"command": NO_COMMAND}}
        if kind in FILE_TOOLS:
            return {"name": "Write", "input": {"file_path": path, "content": ""}}
        if kind == "Read" or kind in SEARCH_TOOLS:
            return {"name": kind, "input": {"file_path": path}}
        return {"name": "Task" if kind == "other" else "LeftOut", "input": {}}

    def _result(self, block: Block, record: Record) -> tuple[Json, Any]:
        key = block.tool_use_id
        made: Json = {"type": "tool_result", "tool_use_id": key, "is_error": bool(block.is_error)}
        if key in self._keys:
            return made | {"content": block.content or ""}, record.tool_use_result
        if block.is_error:
            # Some errors are events, or make their call one.
            absent = f'Working directory "{NOWHERE}/absent" no longer exists'
            made["content"] = absent if (key, "absence") in self._events else "Left out"
            made["content"] += "; it exceeds maximum allowed size" * ((key, "Read") in self._events)
            return made, None
        # The details stand in for a call that is lost.
        call = self._calls.get(key)
        if call and call.kind in FILE_TOOLS:
            return made, {"filePath": self._path(call), "content": ""}
        if call and call.kind == "Read":
            return made, {"file": {"filePath": self._path(call)}}
        return made, None

    def _path(self, call: LogEntry) -> str:
        return call.path and self._stand_in(call.path)

    def _stand_in(self, path: str) -> str:
        return f"{NOWHERE}/{self._number(path)}"

    def _number(self, text: str) -> int:
        return self._numbers.setdefault(text, len(self._numbers) + 1)

    def _said(self, record: Record, text: str) -> str:
        if record.is_sidechain or record.is_compact_summary:
            return _NO_TEXT
        if text.startswith("<bash-input>"):
            self._typed_kept = self._is_chosen(record)
            return text if self._typed_kept else f"<bash-input>{NO_COMMAND}</bash-input>"
        if shell_output(text) is not None:
            return text if self._typed_kept else "<bash-stdout></bash-stdout>"
        if not text or record.is_meta or NOT_TYPED.match(text):
            return _NO_TEXT
        if self._reply and text in self._choice.agreed:
            self._reply["content"].insert(0, {"type": "text", "text": self._reply_text})
        self._reply = {}
        return self._words(text)

    def _queued_text(self, text: str) -> str:
        if NO_MESSAGE.match(text):
            return text and _NO_TEXT
        self._queued.update(map(str.strip, text.split("\n")))
        return self._words(text)

    def _words(self, text: str) -> str:
        """Line by line, because a queued message is known by its lines in a later prompt."""

        def lines() -> Iterator[str]:
            for line in text.split("\n"):
                if (bare := line.strip()) in self._choice.said or not bare:
                    yield line
                else:
                    yield f"(left out {self._number(bare)})" if bare in self._queued else "\0"

        runs = itertools.groupby(lines(), key="\0".__eq__)
        return "\n".join("(left out)" if gap else "\n".join(some) for gap, some in runs)

    def _is_chosen(self, record: Record) -> bool:
        return record.uuid in self._keys if record.uuid else self._chosen_line

    def _attachment(self, log: Log, record: Record) -> Any:
        body = loads(record.attachment)
        kind, key = get(body, "type", ""), get(body, "toolUseID", "")
        if kind == "queued_command":
            text = self._queued_text(text_of(items(body, "prompt") or maybe(body, "prompt")))
            return {"type": kind, "commandMode": get(body, "commandMode", "prompt"), "prompt": text}
        if self._is_chosen(record) or (kind.startswith("hook_") and key in self._keys):
            return body
        if kind in ("edited_text_file", "file") and (path := get(body, "filename", "")):
            return {"type": kind, "filename": self._stand_in(path)}
        if kind.startswith("hook_"):
            call = self._calls.get(key)
            if hooks.find_rewritten(body, call.path if call and call.kind != "Read" else ""):
                return {"type": kind, "content": f"hook modified {NOWHERE}/0 after your edit"}
        elif kind == "environment":
            machine: Json = get(body, "snapshot", {})
            return {
                "type": kind,
                "snapshot": {k: get(machine, k, "") for k in ("platform", "shell")},
            }
        elif log.name in self._choice.statuses:
            return {"context": {"gitStatus": get(get(body, "context", {}), "gitStatus", "")}}
        return {}

    def _snapshot(self, record: Record) -> Json:
        if record.tracking_path:
            tracked = msgspec.json.decode(record.backup, type=Tracked)
            path, tracked = self._backup(record.tracking_path, tracked)
            return {"trackingPath": path, "backup": tracked}
        if not record.snapshot:
            return {}
        body = msgspec.json.decode(record.snapshot, type=SnapshotBody)
        backups = dict(itertools.starmap(self._backup, body.tracked_file_backups.items()))
        return {"snapshot": SnapshotBody(backups, body.timestamp)}

    def _backup(self, logged: str, tracked: Tracked) -> tuple[str, Tracked]:
        path, name = self._timeline.backups.path_of(logged, tracked), tracked.backup_file_name
        if self._project.holds(path) or (path, name) in self._choice.backups:
            self.backups.add(name or "")
            return logged, tracked
        return self._stand_in(path), Tracked("left-out", tracked.backup_time, tracked.version)
