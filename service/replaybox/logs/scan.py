"""The one pass over a log: note what each record is, and spool what it holds."""

import html
import re
import sys
from collections.abc import Callable, Collection
from typing import BinaryIO

import msgspec
from msgspec import Raw

from replaybox.core.errors import LimitError
from replaybox.core.patterns import regex
from replaybox.logs import hooks, relations, tools
from replaybox.logs.backups import note_backups
from replaybox.logs.entries import (
    ANSWERED,
    CALLED,
    COMMANDS,
    SEARCH_TOOLS,
    STARTED,
    TOOLS,
    Log,
    LogEntry,
    Result,
)
from replaybox.logs.fields import get, items, maybe, seconds, text_of
from replaybox.logs.limits import UNLIMITED, LogLimits, PastLimitError
from replaybox.logs.lines import Position
from replaybox.logs.paths import Roots, folder_name, has_drive, worktrees_added
from replaybox.logs.queued import Queue
from replaybox.logs.records import UNREADABLE, Block, Flaw, Record, loads, read_records
from replaybox.logs.spool import EMPTY, Span
from replaybox.logs.turns import Turns

NOT_TYPED = regex(
    r"\s*(?:<(?:task-notification|local-command-\w+|system-reminder|bash-\w+)>"
    r"|\[Request interrupted by user|This session is being continued from a previous)"
)
EDITOR_CONTEXT = regex(r"\s*<(?:ide_\w+|system-reminder)>")
_MOVES = regex(r"\b(?:cd|pushd|popd)\b")
_SHELL_OUTPUT = regex(r"<bash-std(?:out|err)>(.*?)</bash-std(?:out|err)>", re.DOTALL)


class Progress(msgspec.Struct, rename="camel"):
    type: str = ""
    agent_id: str = ""
    message: Record | None = None


def progress_of(record: Record) -> Progress | None:
    try:
        return msgspec.json.decode(record.data, type=Progress)
    except UNREADABLE:
        return None  # other kinds of progress use `message` for plain text


def shell_output(text: str) -> str | None:
    """What the user's own command printed, if this message holds that."""
    if not text.startswith(("<bash-stdout>", "<bash-stderr>")):
        return None
    return "\n".join(html.unescape(part) for part in _SHELL_OUTPUT.findall(text) if part)


def scan(
    name: str,
    stream: BinaryIO,
    roots: Roots,
    put: Callable[[bytes | Raw], Span],
    limits: LogLimits = UNLIMITED,
    earlier: int = 0,
    every_call: bool = False,
    uncounted: Collection[str] = (),
) -> Log:
    """`earlier` is the count of events in the logs before this one.

    With `every_call`, the inputs and results that no replay needs are spooled too.
    The `uncounted` kinds are read as by a release that did not know them, so that they affect
    neither the order of the other entries nor which logs concern the project.
    """
    scanner = Scanner(Log(name), Setup(roots, put, every_call, uncounted))
    scanner.read(stream, limits, earlier)
    return scanner.finish()


class Setup:
    """What a scanner is given, as against what it learns."""

    def __init__(
        self,
        roots: Roots,
        put: Callable[[bytes | Raw], Span],
        every_call: bool,
        uncounted: Collection[str],
    ) -> None:
        self.roots, self.put, self.every_call, self.uncounted = roots, put, every_call, uncounted


class Scanner(msgspec.Struct, gc=False):
    """All but `setup` is plain data, so that a scan can be saved and taken up where it ended."""

    log: Log
    setup: Setup
    position: Position = msgspec.field(default_factory=Position)
    line: int = 0
    compactions: int = 0
    time: float = 0.0
    session: str = ""
    version: str = ""
    logged_cwd: str = ""
    cwd: str = ""
    cwd_before: str = ""
    agent: str = ""
    turn: str = ""
    branch: str = ""
    client: tuple[int, ...] = ()
    turns: Turns = msgspec.field(default_factory=Turns)
    calls: dict[str, int] = {}  # the place of each among the log's entries
    replies: dict[str, tuple[str | None, str]] = {}  # each agent's last reply and call
    user_command: LogEntry | None = None
    inside: dict[str, bool] = {}  # whether each working directory is in the project
    queue: Queue = msgspec.field(default_factory=Queue)
    swaps: dict[str, tuple[Span, str]] = {}  # each call's new input and file
    relating: dict[str, str] = {}  # unanswered commands that may show a move or link
    settled: dict[str, str] = {}  # each agent's folder at its last prompt or result
    served: str = ""  # the project that an MCP server was told to work in

    def read(self, stream: BinaryIO, limits: LogLimits, earlier: int) -> None:
        """Take the records from where the stream stands."""
        entries, flaws, room = self.log.entries, self.log.flaws, limits.events - earlier
        try:
            for line, found in read_records(stream, limits, self.position):
                self.line = line
                if isinstance(found, Record):
                    self.take(found)
                else:
                    self.note(found)
                if len(entries) + len(flaws) > room:
                    fault = f"the logs pass {limits.events:,} events"
                    raise PastLimitError(self.line, fault, "max_events")
        except PastLimitError as past:
            raise LimitError(
                f"{self.log.name}, line {past.line}: {past.fault}, which is the limit. Leave that "
                f"log out, or raise REPLAYBOX_{past.setting.upper()} where the service runs."
            ) from None

    def note(self, flaw: Flaw) -> None:
        if flaw.path:
            flaw.path = self.setup.roots.resolve(flaw.path, self.cwd)
        self.log.flaws.append((self.line, self.time or None, flaw))

    def finish(self) -> Log:
        log = self.log
        log.last = self.time
        for key, (given, path) in self.swaps.items():
            if call := self._find(key):
                call.swap = given
                if path and call.path:
                    call.path = self.setup.roots.resolve(path, call.start or call.cwd)
                    self._use(call.path)
        log.entries = [e for at, e in enumerate(log.entries) if self.calls.get(e.key, at) == at]
        for entry in log.entries:
            entry.time = entry.time or log.first or 0.0
        return log

    def _find(self, key: str) -> LogEntry | None:
        place = self.calls.get(key)
        return None if place is None else self.log.entries[place]

    def take(self, record: Record) -> None:
        self._follow(record)
        kind = record.type
        if kind == "assistant" or kind == "user":
            self._message(record)
        elif kind == "attachment":
            self._attachment(record)
        elif kind == "progress":
            self._progress(record)
        elif kind == "call-started" and record.tool_use_id:
            self.log.started.setdefault(record.tool_use_id, self.time)
            self.agent, self.turn = "", self.turns.current
            self._call(record.tool_use_id, record.name or "", record.input, STARTED)
        elif kind == "queue-operation" and "queued" not in self.setup.uncounted:
            operation, text = text_of(loads(record.operation)), text_of(loads(record.content))
            self.queue.operate(operation, text, self.log.entries, self._queued)
        elif kind == "declined-call":
            self._declined(loads(record.call))
        elif kind.startswith("file-history-"):
            try:
                self._backups(record)
            except UNREADABLE:
                self.note(Flaw("an unreadable list of backups"))

    def _follow(self, record: Record) -> None:
        """Keep the context that later records inherit when they lack their own."""
        log = self.log
        if record.timestamp:
            self.time = record.timestamp.timestamp()
            if log.first is None:
                log.first = self.time
        if record.session_id and record.session_id != self.session:
            self.session = record.session_id
            self.turns.new_session()
            if self.session not in log.sessions:
                log.sessions.append(self.session)
        if record.version and record.version != self.version:
            self.version = record.version
            self.client = tuple(map(int, re.findall(r"\d{1,9}", self.version)[:3]))
        self.cwd_before = self.cwd
        if record.cwd and record.cwd != self.logged_cwd:
            self.logged_cwd = record.cwd
            self.cwd = self.setup.roots.resolve(record.cwd)
            self._use(self.cwd)
            if not log.start or f"/{folder_name(record.cwd)}/" in log.name:
                log.start = record.cwd
        if record.git_branch is not None and record.git_branch != self.branch:
            self.branch = record.git_branch
        if record.uuid or record.message:
            self.agent, self.turn = self.turns.place(record)

    def _use(self, place: str) -> None:
        if place not in self.log.places:
            self.log.places.add(place)
            self.log.first_use[place] = self.time

    def _queued(self, text: str) -> int:
        self._add("queued", None, self.setup.put(text.encode())).agent = ""
        return len(self.log.entries) - 1

    def _add(self, kind: str, key: str | None, payload: Span = EMPTY, path: str = "") -> LogEntry:
        entry = self._make_entry(kind, key, payload)
        if kind not in self.setup.uncounted:
            if path:
                entry.path = self.setup.roots.resolve(path, self.cwd)
                self._use(entry.path)
            self.log.entries.append(entry)
        return entry

    def _make_entry(self, kind: str, key: str | None, payload: Span) -> LogEntry:
        return LogEntry(
            kind,
            key or f"{self.log.name}:{self.line}:{len(self.log.entries)}",
            self.time,
            self.session,
            self.log.name,
            self.line,
            self.client,
            self.agent,
            self.cwd,
            self.branch,
            self.turn,
            "",
            payload,
            self.compactions,
        )

    def _message(self, record: Record) -> None:
        message = record.message
        if message is None:
            return
        if record.type == "user":
            self.settled[self.agent] = self.cwd
        if isinstance(message.content, str):
            if record.type == "user":
                self._said(record, message.content)
            return
        said, answers = [], False
        for block in message.content:
            if block.type == "tool_use" and block.id and block.name:  # or its result stands in
                if entry := self._call(block.id, block.name, block.input, CALLED):
                    reply, previous = self.replies.get(self.agent, (None, ""))
                    if reply and reply == message.id:
                        entry.follows = previous
                    self.replies[self.agent] = message.id, block.id
            elif block.type == "tool_result" and block.tool_use_id:
                self._result(record, block, first=not answers)
                answers = True
            elif block.type == "text" and record.type == "user":
                said.append(text_of(loads(block.text)))
        if said and not answers:
            self._said(record, "\n".join(s for s in said if not EDITOR_CONTEXT.match(s)))

    def _declined(self, call: object) -> None:
        key = get(call, "id", "")
        self.log.declined.add(key)
        if self.setup.every_call and key:
            given = self.setup.put(msgspec.json.encode(get(call, "input", {})))
            entry = self._make_entry("other", key, given)
            entry.tool, entry.declined, entry.order = get(call, "name", ""), True, self.time
            self.log.quoted.append(entry)

    def _call(self, key: str, tool: str, raw: Raw, source: int) -> LogEntry | None:
        if key in self.calls and self.log.entries[self.calls[key]].source <= source:
            return None
        tool = sys.intern(tool)
        given = None if tool in SEARCH_TOOLS else loads(raw)
        kind = tool if tool in TOOLS or tool == "PowerShell" else tools.kind_of(tool, given)
        if kind == "other" or kind in self.setup.uncounted:
            entry = self._add("other", key, self.setup.put(raw) if self.setup.every_call else EMPTY)
        elif kind in COMMANDS:
            entry = self._add(kind, key, self.setup.put(raw))
            command, before = get(given, "command", ""), self.settled.get(self.agent, self.cwd)
            # A record that is written late has the folder that the command itself entered.
            if before != self.cwd:
                if self.setup.roots.resolve(relations.folder_after(command, before)) == self.cwd:
                    entry.cwd = before
            self._command(command, entry)
        elif kind in TOOLS:
            path = get(given, "file_path", "") or get(given, "notebook_path", "")
            entry = self._add(kind, key, self.setup.put(raw), path)
        else:
            entry = self._add(kind, key, self.setup.put(raw))
            self._tool(entry, tool, given)
        entry.source, entry.tool = source, tool
        self.calls[key] = len(self.log.entries) - 1
        return entry

    def _tool(self, entry: LogEntry, tool: str, given: object) -> None:
        project = get(given, "project", "")
        if tool.endswith("activate_project") and (project.startswith("/") or has_drive(project)):
            self.served = project
        entry.start = (get(given, "relative_path", "") and self.served) or self.log.start
        if entry.kind in ("tool write", "tool edit"):
            entry.path = self.setup.roots.resolve(tools.path_of(given), entry.start)
        for name, is_path in tools.find_names(given):
            if is_path:
                self._use(self.setup.roots.resolve(name, entry.start))

    def _command(self, command: str, entry: LogEntry) -> None:
        cwd = entry.cwd
        if entry.kind == "PowerShell" or relations.MAY_RELATE.search(command):
            self.relating[entry.key] = command
        if (here := self.inside.get(cwd)) is None:
            here = self.inside[cwd] = self.setup.roots.holds(cwd)
        named = not here and self.setup.roots.named_in(command, cwd)
        self.log.names_root |= named
        if "worktree" in command and (here or named):
            self.log.worktrees.update(worktrees_added(command, cwd))

    def _result(self, record: Record, block: Block, *, first: bool) -> None:
        key = block.tool_use_id
        if key in self.log.results:
            return
        details = record.tool_use_result if first else b""
        call = self._find(key)
        if call is None:
            path = get(loads(details), "filePath", "")
            self.calls[key] = len(self.log.entries)
            call = self._add("unknown", key, path=path)
            call.source, call.cwd = ANSWERED, self.cwd_before or self.cwd
        result = Result(self.time, self.cwd, EMPTY, EMPTY, None, record.tool_denial_kind or "")
        self.log.results[call.key] = result
        if call.kind == "other" and not self.setup.every_call:
            return
        if (command := self.relating.pop(key, "")) and not block.is_error:
            self.log.relations += relations.of_call(call, command, text_of(loads(block.content)))
        if block.is_error:
            result.error = text_of(loads(block.content))[:200]
        result.details = self.setup.put(details)
        if self.setup.every_call:
            result.shown = self.setup.put(block.content)
        # The numbered text of a Read only repeats these details.
        if call.kind == "Read" and bytes(memoryview(details)[:22]) == b'{"type":"text","file":':
            return
        # So does the text of a search.
        if call.kind in SEARCH_TOOLS and bytes(memoryview(details)[:1]) == b"{":
            return
        result.text = self.setup.put(block.content)

    def _said(self, record: Record, text: str) -> None:
        self.compactions += bool(record.is_compact_summary)
        if self.agent or record.is_compact_summary:
            return
        if text.startswith("<bash-input>"):
            command = text.removeprefix("<bash-input>").rpartition("</bash-input>")[0]
            payload = self.setup.put(msgspec.json.encode({"command": command}))
            entry = self.user_command = self._add("shell", record.uuid, payload)
            if _MOVES.search(command):
                entry.cwd = self.cwd_before or self.cwd
            self._command(command, entry)
        elif self.user_command and (output := shell_output(text)) is not None:
            shown = self.setup.put(msgspec.json.encode(output))
            self.log.results[self.user_command.key] = Result(self.time, self.cwd, shown, EMPTY)
            command = self.relating.pop(self.user_command.key, "")
            if not re.search(r"<bash-stderr>[^<]", text):
                self.log.relations += relations.of_call(self.user_command, command, output)
            self.user_command = None
        elif text and not record.is_meta and not NOT_TYPED.match(text):
            self.queue.begin_turn(text, self.log.entries)
            entry = self._add("prompt", record.uuid, self.setup.put(text.encode()))
            if abandoned := self.turns.begin(entry.key, record):
                self.log.rewinds[entry.key] = abandoned

    def _attachment(self, record: Record) -> None:
        body = loads(record.attachment)
        kind = get(body, "type", "")
        if kind in ("edited_text_file", "file") and (path := get(body, "filename", "")):
            origin = "mention" if kind == "file" else "notice"
            self.log.notices |= origin == "notice"
            self._add(origin, record.uuid, self.setup.put(record.attachment), path)
        elif kind == "queued_command":
            typed = get(body, "commandMode", "prompt") == "prompt" and not self.agent
            if typed and "queued" not in self.setup.uncounted:
                said = items(body, "prompt") or maybe(body, "prompt")
                self.queue.deliver(text_of(said), record.uuid, self.log.entries, self._queued)
        elif kind in ("hook_success", "hook_additional_context", "hook_system_message"):
            self._hook(record, body)
        elif kind == "environment":
            self.log.platform = get(get(body, "snapshot", {}), "platform", "")
            self.log.shell = get(get(body, "snapshot", {}), "shell", "")
        elif status := get(get(body, "context", {}), "gitStatus", ""):
            self.log.git_status.append(status)

    def _hook(self, record: Record, body: object) -> None:
        key = get(body, "toolUseID", "")
        if "swap" not in self.setup.uncounted and (given := hooks.find_swapped_input(body)):
            path = get(given, "file_path", "") or get(given, "notebook_path", "")
            self.swaps[key] = (
                self.setup.put(msgspec.json.encode(given)),
                path or tools.path_of(given),
            )
        call = self._find(key)
        if paths := hooks.find_rewritten(body, call.path if call and call.kind != "Read" else ""):
            self._add("hook", record.uuid, self.setup.put(msgspec.json.encode(paths)))

    def _progress(self, record: Record) -> None:
        progress = progress_of(record)
        if progress and (inner := progress.message) and inner.type in ("user", "assistant"):
            self.agent = progress.agent_id or "agent"
            if inner.timestamp:
                self.time = inner.timestamp.timestamp()
            self._message(inner)

    def _backups(self, record: Record) -> None:
        body = note_backups(self.log, record, self.line)
        if body and body.tracked_file_backups and not record.is_snapshot_update:
            entry = self._make_entry("snapshot", record.message_id, self.setup.put(record.snapshot))
            entry.agent, entry.time = "", seconds(body.timestamp) or self.time
            self.log.snapshots.append(entry)
