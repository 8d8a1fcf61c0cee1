"""A log as a person reads it: what was said and done, whether or not a replay has a use for it."""

import re
from collections.abc import Iterator
from typing import BinaryIO

import msgspec

from replaybox.core.objects import COMMIT_LINE
from replaybox.core.patterns import regex
from replaybox.logs.entries import FILE_TOOLS
from replaybox.logs.fields import get, items, text_of
from replaybox.logs.file_calls import INTERRUPTION
from replaybox.logs.limits import LogLimits, PastLimitError
from replaybox.logs.paths import folder_name, sandbox_path
from replaybox.logs.records import Block, Flaw, Record, loads, read_records
from replaybox.logs.scan import EDITOR_CONTEXT, NOT_TYPED, progress_of, shell_output

Usage = tuple[int, int, int, int]  # input, output, cache read, cache write

_USAGE = ("input_tokens", "output_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")
_LONGEST_NAME = 200
_MOST_TOKENS = 1 << 32  # keeps a damaged count from overflowing a sum
_OVERFLOW = regex(
    r"(prompt|conversation|input) (is )?too long|context[ _](window|limit|length)", re.IGNORECASE
)
_RATE_LIMIT = regex(
    r"rate[ _]limit|limit reached|(hit|reached) your .{0,30}limit|(Error:|status\":) ?429\b",
    re.IGNORECASE,
)
_SLASH = regex(r"<command-(?:name|args)>([^<]*)")
_TASK_NUMBER = regex(r"Task #(\w+) created")
_SYNTHETIC = "<synthetic>"  # the "model" of what the client itself says
_REJECTED = "The user doesn't want to proceed"
_SUBJECTS = ("command", "file_path", "notebook_path", "pattern", "url", "query", "description")


class Task(msgspec.Struct, frozen=True):
    id: str
    subject: str  # empty to leave it as it is, like `status`
    status: str


class Item(msgspec.Struct):
    key: str  # the same in every copy
    time: float
    kind: str  # as in SessionEvent
    text: str
    subagent: bool
    ending: str = ""  # how the session ended, if nothing follows; empty if it makes no difference
    call: str = ""  # of a call and its result
    tool: str = ""
    failed: bool = False
    path: str = ""  # that a call changes
    commits: tuple[str, ...] = ()
    tasks: tuple[Task, ...] = ()
    all_tasks: bool = False  # `tasks` replaces the list


class Conversation:
    """Reads the logs of one session, its own before its subagents'."""

    def __init__(self, limits: LogLimits) -> None:
        self.project = self.branch = self.name = ""
        self.models: dict[bool, str] = {}  # the last to reply, by whether as a subagent
        self.damaged = 0
        self.usage: dict[str, tuple[float, Usage]] = {}  # by reply
        self._limits = limits
        self._calls: dict[str, Item] = {}
        self._time, self._cwd = 0.0, ""

    def read(self, name: str, stream: BinaryIO) -> Iterator[Item]:
        """Times never go back within a log."""
        self._time, torn = 0.0, ""
        name = name.encode(errors="backslashreplace").decode()  # it becomes part of keys
        try:
            for line, record in read_records(stream, self._limits):
                if isinstance(record, Flaw):
                    self.damaged += record.lost and not record.may_be_copy
                    torn = f"{name}:{line}:torn" if record.lost and not record.may_be_copy else torn
                else:
                    torn = ""
                    self._follow(name, record)
                    yield from self._items(record, f"{name}:{line}", bool(record.is_sidechain))
        except PastLimitError as past:
            self.damaged += 1
            text = f"The log is not read past line {past.line}: {past.fault}."
            yield Item(f"{name}:limit", self._time, "notice", text, False, "cut_off", failed=True)
        if torn and self._time:
            subagent = name.rpartition("/")[2].startswith("agent-")
            text = "The log ends in a damaged record."
            yield Item(torn, self._time, "notice", text, subagent, "cut_off")

    def _follow(self, name: str, record: Record) -> None:
        if record.timestamp:
            self._time = max(self._time, record.timestamp.timestamp())
        if record.cwd and record.cwd != self._cwd:
            self._cwd = record.cwd
            if not self.project or f"/{folder_name(record.cwd)}/" in name:
                self.project = record.cwd
        if not record.is_sidechain and record.git_branch != "HEAD":
            self.branch = record.git_branch or self.branch
        if record.type == "custom-title" and isinstance(title := loads(record.custom_title), str):
            self.name = title

    def _items(self, record: Record, place: str, subagent: bool) -> Iterator[Item]:
        if record.type == "progress" and (progress := progress_of(record)) and progress.message:
            record, subagent = progress.message, True
        key = record.uuid or place

        def item(kind: str, text: str, ending: str = "", name: str = key) -> Item:
            return Item(name, self._time, kind, text, subagent, ending)

        if record.type == "system" and loads(record.subtype) == "api_error":
            yield _failure(item("notice", "API error: " + bytes(record.error).decode()), "")
        if record.type not in ("user", "assistant") or not (message := record.message):
            return
        blocks = [] if isinstance(message.content, str) else message.content
        texts = [message.content] if isinstance(message.content, str) else []
        texts += [text_of(loads(block.text)) for block in blocks if block.type == "text"]
        if record.type == "assistant":
            self._count(message.id or key, loads(message.usage))
            if isinstance(model := loads(message.model), str) and model not in ("", _SYNTHETIC):
                self.models[subagent] = model
            thoughts = [text_of(loads(b.thinking)) for b in blocks if b.type == "thinking"]
            if thought := "\n".join(thoughts):
                yield item("thinking", thought, "cut_off", f"{key}:thinking")
            if reply := _reply(item("reply", "\n".join(texts)), record):
                yield reply
        for block in blocks:
            if block.type == "tool_use" and block.id:
                yield self._call(item("call", "", "cut_off", block.id), block)
            elif block.type == "tool_result" and block.tool_use_id:
                name = f"{block.tool_use_id}:result"
                yield self._result(item("result", "", "cut_off", name), block)
        if record.type == "user" and not record.is_meta:
            said = "\n".join(text for text in texts if not EDITOR_CONTEXT.match(text))
            if (output := shell_output(said)) is not None:
                yield msgspec.structs.replace(item("result", output), commits=_commits(output))
            elif found := _said(said, summary=bool(record.is_compact_summary)):
                yield item(*found)

    def _count(self, reply: str, usage: object) -> None:
        """Each block of a reply repeats its counts, as far as they have grown."""
        time, before = self.usage.get(reply, (self._time, (0, 0, 0, 0)))
        now = (min(get(usage, name, 0), _MOST_TOKENS) for name in _USAGE)
        a, b, c, d = map(max, before, now)
        self.usage[reply] = time, (a, b, c, d)

    def _call(self, item: Item, block: Block) -> Item:
        given = loads(block.input)
        item.call, item.tool, item.text = block.id, block.name[:_LONGEST_NAME], _spelt(given)
        path = get(given, "file_path", "") or get(given, "notebook_path", "")
        if block.name in FILE_TOOLS and path:
            item.path = sandbox_path(path, self._cwd)
        elif block.name == "TodoWrite":
            todos = enumerate(items(given, "todos"))
            item.tasks = tuple(
                Task(str(n), get(todo, "content", ""), get(todo, "status", "")) for n, todo in todos
            )
            item.all_tasks = True
        elif block.name in ("TaskCreate", "TaskUpdate"):
            fields = (get(given, name, "") for name in ("taskId", "subject", "status"))
            item.tasks = (Task(*fields),)
        self._calls.setdefault(block.id, item)
        return item

    def _result(self, item: Item, block: Block) -> Item:
        item.call, item.failed = block.tool_use_id, bool(block.is_error)
        item.text = text_of(loads(block.content))
        if item.failed and (item.text.startswith(_REJECTED) or INTERRUPTION in item.text[:200]):
            item.ending = "interrupted"
        call = self._calls.get(block.tool_use_id)
        if call and call.tool == "Bash":
            item.commits = _commits(item.text)
        elif call and call.tool == "TaskCreate" and (number := _TASK_NUMBER.search(item.text)):
            call.tasks = (msgspec.structs.replace(call.tasks[0], id=number[1]),)
        return item


def _commits(output: str) -> tuple[str, ...]:
    return tuple(f"{id[:7]} {subject}" for _, _, id, subject in COMMIT_LINE.findall(output))


def _reply(item: Item, record: Record) -> Item | None:
    assert record.message
    synthetic, stop = (
        loads(record.message.model) == _SYNTHETIC,
        loads(record.message.stop_reason),
    )
    # Early clients mark an error only by the model's name.
    known = synthetic and ("API Error" in item.text or _cause(item.text) != "api_error")
    if known or loads(record.is_api_error_message):
        return _failure(item, bytes(record.error).decode())
    if stop == "model_context_window_exceeded":
        item.ending = "context_overflow"
    else:
        item.ending = "cut_off" if stop in ("tool_use", "max_tokens", "pause_turn") else "finished"
    return item if item.text.strip() and not synthetic else None


def _failure(item: Item, code: str) -> Item:
    item.kind, item.failed, item.ending = "notice", True, _cause(f"{code} {item.text}")
    return item


def _cause(error: str) -> str:
    if _OVERFLOW.search(error):
        return "context_overflow"
    return "rate_limit" if _RATE_LIMIT.search(error) else "api_error"


def _said(text: str, *, summary: bool) -> tuple[str, str, str] | None:
    """The kind, the text and the ending of what came from the user's side."""
    if text.startswith(INTERRUPTION):
        return "notice", text, "interrupted"
    if text.startswith("<bash-input>"):
        return "command", "! " + text.removeprefix("<bash-input>").removesuffix("</bash-input>"), ""
    if text.lstrip().startswith("<command-"):
        return "command", " ".join(_SLASH.findall(text)).strip(), ""
    if summary or NOT_TYPED.match(text):
        return "notice", text, ""
    return ("prompt", text, "cut_off") if text.strip() else None


def _spelt(given: object) -> str:
    """A call's input without JSON's escapes, so that it reads and is found as it was typed."""
    if not isinstance(given, dict):
        return ""
    subject = next((name for name in _SUBJECTS if get(given, name, "")), None)
    lines = [given[subject]] if subject else []
    pending = [pair for pair in reversed(given.items()) if pair[0] != subject]
    while pending:
        name, value = pending.pop()
        if isinstance(value, dict):
            pending += list(value.items())[::-1]
        elif isinstance(value, list):
            pending += [(name, each) for each in reversed(value)]
        else:
            lines.append(f"{name}: {value}")
    return "\n".join(lines)
