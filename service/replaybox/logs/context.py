"""The conversation that the model had before one of its replies, and a log that resumes it."""

import json
import re
import uuid
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, BinaryIO, TypeAlias

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.logs.fields import get, items
from replaybox.logs.limits import UNLIMITED
from replaybox.logs.lines import numbered_lines

Json: TypeAlias = dict[str, Any]

# The client that resumes says these itself, or they speak of what a fork lacks.
_SAID_ANEW = {
    *("agent_listing_delta", "deferred_tools_delta", "mcp_instructions_delta"),
    *("model", "remote_session_change"),
}
_SKILL = regex(r"Base directory for this skill: ([^\n]+)\n")
_NO_RESULT = "[The log holds no result of this call.]"


@dataclass
class Context:
    messages: list[Json] = field(default_factory=list)
    action: Json = field(default_factory=dict)  # a `tool_use` or `text` block
    reply_lines: set[int] = field(default_factory=set)
    model: str = ""
    cwd: str = ""
    files: dict[str, str] = field(default_factory=dict)  # instructions, by logged path
    user_files: set[str] = field(default_factory=set)  # those of them that were user-level
    skills: dict[str, str] = field(default_factory=dict)  # each one's description, by name
    logs_files: bool = False  # whether this client logs the instructions that it loads
    notes: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class _Row:
    line: int
    record: Json

    @property
    def kind(self) -> str:
        return get(self.record, "type", "")

    @property
    def message(self) -> Json:
        return get(self.record, "message", {})

    @property
    def blocks(self) -> list[Json]:
        content = self.message.get("content")
        if isinstance(content, str):
            return [_text(content)]
        return [b for b in content if isinstance(b, dict)] if isinstance(content, list) else []

    @property
    def reply(self) -> object:
        """The same for all the blocks of one reply."""
        return get(self.message, "id", "") or self.line, get(self.record, "requestId", "")

    @property
    def thread(self) -> tuple[bool, str]:
        return bool(self.record.get("isSidechain")), get(self.record, "agentId", "")


def read_context(stream: BinaryIO, line: int, *, is_prompt: bool) -> Context:
    """Before the reply that makes the call on this line, or that answers the prompt there."""
    log = _Log(stream)
    row, action = log.answer_to(line) if is_prompt else log.call_on(line)
    reply = log.replies[row.reply]
    context = Context(action=action, reply_lines={each.line for each in reply})
    model = get(row.message, "model", "")
    context.model = "" if model.startswith("<") else model
    context.cwd = get(reply[0].record, "cwd", "")
    chain = log.before(reply[0], context.notes)
    for earlier in log.rows:  # what was loaded before a compaction stays loaded
        if earlier.line < reply[0].line and earlier.kind == "attachment":
            _note_instructions(get(earlier.record, "attachment", {}), context)
    for role, blocks in _turns(log, chain, context):
        if not (blocks := [b for b in blocks if b.get("type") != "text" or _says(b)]):
            continue
        if context.messages and context.messages[-1]["role"] == role:
            context.messages[-1]["content"] += blocks
        else:
            context.messages.append({"role": role, "content": blocks})
    if not any(message["role"] == "user" for message in context.messages):
        raise _refusal("the log lacks the conversation before it")
    if context.messages[0]["role"] != "user":
        context.notes.append("The log lacks the start of the conversation.")
        context.messages.insert(0, {"role": "user", "content": [_text("[Not in the log.]")]})
    if context.messages[-1]["role"] != "user":  # words that led up to the call
        context.messages.pop()
    if row.thread[0]:
        context.notes.append(
            "The step is a subagent's. It gets the subagent's conversation, but the main "
            "agent's system prompt and tools."
        )
    context.notes = list(dict.fromkeys(context.notes))
    return context


def resumable(messages: Sequence[Json], cwd: str, model: str) -> tuple[bytes, str]:
    """A log of a new session with these messages, and the id of its last record."""
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    common = {"sessionId": str(uuid.uuid4()), "timestamp": now, "cwd": cwd, "isSidechain": False}
    lines, last = [], ""
    for number, message in enumerate(messages):
        if message["role"] == "assistant":
            usage = {"input_tokens": 0, "output_tokens": 0}
            more = {"id": f"msg_{number}", "type": "message", "model": model, "usage": usage}
            message = message | more
        record = {"type": message["role"], "message": message, "parentUuid": last or None}
        last = str(uuid.uuid4())
        lines.append(json.dumps(record | common | {"uuid": last}) + "\n")
    return "".join(lines).encode(), last


def loaded_skill(block: Json) -> tuple[str, str] | None:
    """If the block is the text of a skill: its folder, and the line that heads it."""
    found = _SKILL.match(get(block, "text", ""))
    return (found[1], found[0]) if found else None


class _Log:
    def __init__(self, stream: BinaryIO) -> None:
        self.rows: list[_Row] = []
        self.by_id: dict[str, _Row] = {}
        self.replies: dict[object, list[_Row]] = {}
        self.results: dict[str, Json] = {}
        self._started: dict[int, str] = {}
        for line, data in numbered_lines(stream, UNLIMITED.line_bytes):
            try:
                record = json.loads(data.strip(b"\0").decode("utf-8-sig", "replace"))
                if b"\\ud" in data.lower():  # the API refuses half a surrogate pair
                    text = json.dumps(record, ensure_ascii=False)
                    record = json.loads(text.encode(errors="replace"))
            except (ValueError, RecursionError):
                continue  # `before` tells, if the conversation needed it
            if get(record, "type", "") in ("user", "assistant", "attachment", "system"):
                record.pop("toolUseResult", None)  # large, and never sent
                self._add(_Row(line, record))
            elif call := get(record, "toolUseId", ""):
                self._started[line] = call

    def _add(self, row: _Row) -> None:
        id = get(row.record, "uuid", "")
        if id and self.by_id.setdefault(id, row) is not row:
            return  # written again by a resume
        self.rows.append(row)
        if row.kind == "assistant":
            self.replies.setdefault(row.reply, []).append(row)
        for block in row.blocks:
            if block.get("type") == "tool_result":
                self.results.setdefault(get(block, "tool_use_id", ""), block)

    def call_on(self, line: int) -> tuple[_Row, Json]:
        calls = [(row, b) for row in self.rows for b in row.blocks if b.get("type") == "tool_use"]
        for row, block in calls:
            if row.line == line or get(block, "id", "") == self._started.get(line):
                return row, block
        raise _refusal("the log holds no call of the model's for it")

    def answer_to(self, line: int) -> tuple[_Row, Json]:
        """The first call of the next reply, or else its words."""
        after = {row for row in self.rows if row.line == line}
        for row in self.rows if after else ():
            if row.line > line and self._parent(row) in after:
                if row.kind == "assistant" and row.message.get("model") != "<synthetic>":
                    blocks = [b for each in self.replies[row.reply] for b in each.blocks]
                    words = _text("\n".join(get(b, "text", "") for b in blocks).strip())
                    return row, next((b for b in blocks if b.get("type") == "tool_use"), words)
                after.add(row)
        raise _refusal("the log holds no answer to that prompt")

    def before(self, row: _Row, notes: list[str]) -> list[_Row]:
        """Oldest first, back to the last compaction, and without abandoned branches."""
        moved = self._kept_through_compaction(row.line)
        chain: dict[_Row, None] = {row: None}
        while (parent := moved.get(row) or self._parent(row, notes)) and parent not in chain:
            chain[row := parent] = None
        return list(chain)[:0:-1]

    def _parent(self, row: _Row, notes: list[str] | None = None) -> _Row | None:
        if row.record.get("parentUuid", "") is None:
            return None
        if parent := self.by_id.get(get(row.record, "parentUuid", "")):
            return parent
        if notes is not None and "parentUuid" in row.record:
            notes.append("Part of the conversation before this step is missing from the log.")
        place = bisect_left(self.rows, row.line, key=lambda each: each.line)
        earlier = (self.rows[n] for n in reversed(range(place)))
        return next((each for each in earlier if each.thread == row.thread), None)

    def _kept_through_compaction(self, line: int) -> dict[_Row, _Row]:
        """New parents, which put the messages that a compaction spared after its summary."""
        moved: dict[_Row, _Row] = {}
        for row in self.rows:
            kept: Json = get(get(row.record, "compactMetadata", {}), "preservedSegment", {})
            head, anchor, tail = (
                self.by_id.get(get(kept, f"{name}Uuid", "")) for name in ("head", "anchor", "tail")
            )
            if row.line < line and head and anchor and tail:
                id = anchor.record["uuid"]
                moved = {r: tail for r in self.rows if r.record.get("parentUuid") == id}
                moved[head] = anchor
        return moved


def _turns(log: _Log, chain: list[_Row], context: Context) -> Iterator[tuple[str, list[Json]]]:
    """A reply comes whole, with its results: parallel calls lie on branches of their own."""
    seen: set[object] = set()
    for row in chain:
        if row.kind == "attachment":
            yield "user", list(map(_text, _attached(row.record, context)))
        elif row.kind == "user":
            yield "user", [b for b in row.blocks if b.get("type") != "tool_result"]
        elif row.kind == "assistant" and row.reply not in seen:
            seen.add(row.reply)
            if row.record.get("isApiErrorMessage"):
                continue
            rows = (each for each in log.replies[row.reply] if each.line < min(context.reply_lines))
            blocks = [b for each in rows for b in each.blocks]
            # A signature holds only for the very request, model and account that it came from.
            said = [b for b in blocks if b.get("type") not in ("thinking", "redacted_thinking")]
            if len(said) < len(blocks):
                context.notes.append("The model's earlier thinking is not sent again.")
            yield "assistant", said
            calls = (get(b, "id", "") for b in said if b.get("type") == "tool_use")
            yield "user", [log.results.get(id) or _lost(id, context) for id in calls]


def _lost(id: str, context: Context) -> Json:
    context.notes.append("The log lacks the result of an earlier call.")
    return {"type": "tool_result", "tool_use_id": id, "content": _NO_RESULT}


def _note_instructions(attachment: Json, context: Context) -> None:
    kind = attachment.get("type")
    context.logs_files |= kind in ("instructions", "prompt_snapshot")
    if kind == "skill_listing":
        listed = re.findall(r"(?m)^- (\S+): (.*)", get(attachment, "content", ""))
        context.skills.update(listed)
    elif kind in ("instructions", "nested_memory"):
        for file in get(attachment, "files", []) or [attachment.get("content")]:
            if path := get(file, "path", ""):
                context.files[path] = get(file, "rawContent", "") or get(file, "content", "")
                if get(file, "type", "") == "User":
                    context.user_files.add(path)
        for path in map(str, get(attachment, "removed", [])):
            context.files.pop(path, None)


def _attached(record: Json, context: Context) -> Iterable[str]:
    """What the model was shown of an attachment."""
    attachment: Json = get(record, "attachment", {})
    kind = get(attachment, "type", "")
    if kind in _SAID_ANEW or kind in ("instructions", "nested_memory", "skill_listing"):
        return ()
    if rendered := items(record, "rendered"):
        return [text for part in rendered for text in _texts(part)]
    name = get(attachment, "filename", "")
    if kind == "queued_command":
        return _texts(attachment.get("prompt"))
    if kind == "file":
        file: Json = get(attachment.get("content"), "file", {})
        text = f"{name} holds:\n{get(file, 'content', '')}"
    elif kind == "edited_text_file":
        text = f"{name} has changed:\n{get(attachment, 'snippet', '')}"
    elif kind == "hook_additional_context":
        text = "\n".join(_texts(attachment.get("content")))
    else:
        if not context.logs_files and not kind.startswith("hook_"):
            context.notes.append("Some of the client's reminders are not logged as they were sent.")
        return ()
    return [f"<system-reminder>\n{text}\n</system-reminder>"]


def _texts(value: object) -> list[str]:
    if isinstance(value, dict):
        return _texts(value.get("text") or value.get("content"))
    if isinstance(value, list):
        return [text for part in value for text in _texts(part)]
    return [value] if isinstance(value, str) else []


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _says(block: Json) -> bool:
    return bool(get(block, "text", "").strip())


def _refusal(why: str) -> BadInputError:
    return BadInputError(
        f"This step cannot be forked: {why}. Choose a tool call of the model's, or a prompt "
        "that it answered.",
        reason="NOT_FORKABLE",
    )
