"""All the logs of a project as one numbered sequence of events."""

import io
from collections import defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

import msgspec

from replaybox.core.entire import is_redacted_log
from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.logs import commands, events, relations, tools, views
from replaybox.logs.backups import Backups
from replaybox.logs.calls import ToolCall, calls_among, tool_call
from replaybox.logs.entries import COMMANDS, FILE_TOOLS, SEARCH_TOOLS, Log, LogEntry
from replaybox.logs.events import Damage, Event, Head
from replaybox.logs.fields import get, items, maybe, text_of
from replaybox.logs.file_calls import file_call, status_of, tool_of
from replaybox.logs.kinds import ALL_KINDS, EVENT_TYPES, find_uncounted
from replaybox.logs.limits import UNLIMITED, LogLimits
from replaybox.logs.machine import machine_of
from replaybox.logs.merge import damage_of, merge, originals_first
from replaybox.logs.namesakes import LISTING, Namesake, find_namesakes, read_listing
from replaybox.logs.paths import Roots
from replaybox.logs.powershell import read_command
from replaybox.logs.reader import Cache, Terms, read_logs
from replaybox.logs.records import loads
from replaybox.logs.scope import concerning
from replaybox.logs.spool import Spool

Files: TypeAlias = Mapping[str, Callable[[], BinaryIO]]

_NO_FILE = regex(r"(?:<tool_use_error>|Error: )?(?:File|Notebook file) does not exist")
_NO_FOLDER = regex(r'(?:<tool_use_error>|Error: )?Working directory "(.+?)" no longer exists')
_TOO_LARGE = regex(r"exceeds maximum allowed")
_MAX_SAVED_OUTPUT = 16 << 20
_ROOTS_SHOWN = 20
_REPLY_WITHIN = 12  # lines


def is_log(name: str) -> bool:
    return name.startswith("projects/") and name.endswith(".jsonl")


def read_timeline(
    files: Files,
    roots: Sequence[str],
    *,
    kinds: Collection[str] = ALL_KINDS,
    spool_dir: Path | str | None = None,
    limits: LogLimits = UNLIMITED,
    every_call: bool = False,
    recorded: Sequence[float] = (),
    cache: Cache | None = None,
) -> "Timeline":
    """Read the logs among `files`, which are named as under the Claude folder.

    Backups and saved output are opened on demand, so `files` must outlive the timeline.
    Only the `kinds` of entry become events; see `logs.kinds`.
    `every_call` keeps what `Timeline.calls` needs, and changes no event.
    If the logs hold no work on the project, the times at which it was `recorded` are the events.
    The `cache` saves time on files that are `Hashed`, and changes nothing else.
    """
    uncounted = find_uncounted(kinds)
    project, spool = Roots(roots), Spool(spool_dir)

    def scan_all(project: Roots) -> list[Log]:
        roots = project.given, project.aliases, project.former, sorted(project.sources)
        terms = Terms(*roots, limits, every_call, sorted(uncounted))
        logs = {name: files[name] for name in sorted(files) if is_log(name)}
        return read_logs(logs, project, terms, spool, cache)

    try:
        logs = scan_all(project)
        for _ in range(0 if "relation" in uncounted else relations.MAX_ROUNDS):
            if (wider := relations.widen(project, logs)) is None:
                break
            project, logs = wider, scan_all(wider)
        spool.flush()
        kept = originals_first(concerning(logs, project))
        if kept and (timeline := Timeline(files, kept, project, spool, every_call, uncounted)):
            found = find_namesakes(project, kept, logs)
            if LISTING in files:
                with files[LISTING]() as stream:
                    found += read_listing(stream)
            timeline.namesakes = list({one.root: one for one in found}.values())
            return timeline
        if recorded:
            return Timeline(files, [], project, spool, every_call, uncounted, recorded)
        raise BadInputError(_no_match(logs, roots), reason="NO_LOGS_FOR_ROOT")
    except BaseException:
        spool.close()
        raise


def _no_match(logs: Sequence[Log], roots: Sequence[str]) -> str:
    held = sorted({log.start for log in logs if log.start})
    problem = f"The logs hold no work on {', '.join(roots)}."
    if not held:
        return f"{problem} They hold no session at all; check --claude-dir and --logs-dir."
    more = f" and {len(held) - _ROOTS_SHOWN} more" if len(held) > _ROOTS_SHOWN else ""
    return f"{problem} Give --source-root one of: {', '.join(held[:_ROOTS_SHOWN])}{more}."


class Timeline:
    """Events by number. Each is built from the spool when it is asked for."""

    def __init__(
        self,
        files: Files,
        logs: Sequence[Log],
        roots: Roots,
        spool: Spool,
        every_call: bool,
        uncounted: Collection[str],
        recorded: Sequence[float] = (),
    ) -> None:
        self._files, self._roots, self._spool = files, roots, spool
        self.logs, self.project = logs, roots
        self._saved = {
            _saved_name(name): name for name in sorted(files) if "/tool-results/" in name
        }
        self._noticing = {log.name for log in logs if log.notices}
        # The sessions of which some part is known only from a redacted copy.
        self.redacted = {id for log in logs if is_redacted_log(log.name) for id in log.sessions}
        merged = merge(logs)
        for entry in merged:
            if entry.kind == "unknown" or (entry.kind in FILE_TOOLS and not entry.path):
                self._rebuild(entry)
            elif entry.kind == "PowerShell":
                self._sort_powershell(entry)
        self._calls = calls_among(logs, merged) if every_call else []
        self.damage: list[Damage] = damage_of(logs, merged)
        self.backups = Backups(logs, merged, roots, files)
        self._abandoned: dict[str, tuple[int, ...]] = {}
        self.entries = self._arrange(logs, merged, uncounted) or [
            LogEntry("recorded", f"recorded {at}", time, "", "", 0, order=time)
            for at, time in enumerate(sorted(recorded))
        ]
        self.heads: Sequence[Head] = list(map(self._head, self.entries))
        self.roots: tuple[str, ...] = tuple(roots.spellings)
        self.aliases: Mapping[str, str] = roots.aliases  # links to a root
        self.former_roots: Mapping[str, float] = roots.former  # each until it was renamed
        self.namesakes: Sequence[Namesake] = ()
        self.machine = machine_of(logs, self.roots)

    def __len__(self) -> int:
        return len(self.entries)

    def __iter__(self) -> Iterator[Event]:
        return map(self._event, self.entries)

    def __getitem__(self, index: int) -> Event:
        return self._event(self.entries[index])

    def calls(self) -> Iterator[ToolCall]:
        """Every tool call, event or not, if the logs were read with `every_call`."""
        numbers = {id(entry): number for number, entry in enumerate(self.entries)}
        for entry in self._calls:
            number = numbers.get(id(entry))
            event = None if number is None else self[number]
            yield tool_call(entry, number, event, self._spool)

    def reply_before(self, index: int) -> str:
        """What the agent last said before this event. It is read from the log, so ask seldom."""
        entry = self.entries[index]
        if not entry.log:
            return ""
        with self._files[entry.log]() as stream:
            lines = io.BufferedReader(stream, 1 << 18)  # type: ignore[type-var]
            tail = deque(islice(lines, max(entry.line - 1, 0)), maxlen=_REPLY_WITHIN)
        records = (loads(line) for line in reversed(tail) if b'"assistant"' in line)
        replies = (one for one in records if maybe(one, "type") == "assistant")
        texts = (text_of(items(one.get("message"), "content")) for one in replies)
        return next(filter(None, texts), "")

    def backup(self, key: str) -> bytes:
        with self._files[key]() as stream:
            return stream.read()

    def close(self) -> None:
        self._spool.close()

    def _rebuild(self, entry: LogEntry) -> None:
        """Let a result stand in for its lost call, or report the loss."""
        result = entry.result
        if result is None or result.error is not None:
            return
        details = loads(self._spool.get(result.details))
        entry.kind = tool_of(details)
        path = maybe(details, "notebook_path") or maybe(details, "filePath")
        path = path or maybe(get(details, "file", {}), "filePath")
        if path:
            entry.path = self._roots.resolve(path, entry.cwd)

    def _sort_powershell(self, entry: LogEntry) -> None:
        command = get(self._input(entry), "command", "")
        reading = read_command(command, entry.cwd, self._roots.resolve)
        if reading.script:
            entry.kind = "PowerShell program"

    def _input(self, entry: LogEntry) -> Any:
        given = loads(self._spool.get(entry.payload))
        swapped = entry.swap and loads(self._spool.get(entry.swap))
        return given | swapped if swapped and isinstance(given, dict) else given

    def _arrange(
        self, logs: Sequence[Log], merged: list[LogEntry], uncounted: Collection[str]
    ) -> list[LogEntry]:
        before: dict[str, list[LogEntry]] = defaultdict(list)
        loose = []
        for snapshot, anchor in self.backups.placed():
            if anchor:
                snapshot.time, snapshot.client = anchor.time, anchor.client
                before[anchor.key].append(snapshot)
            else:
                snapshot.order = snapshot.time
                loose.append(snapshot)
        rewinds = {key: turns for log in reversed(logs) for key, turns in log.rewinds.items()}
        edits: dict[str, list[int]] = defaultdict(list)
        arranged: list[LogEntry] = []

        def add(entry: LogEntry) -> None:
            if entry.kind not in uncounted:
                arranged.append(entry)

        for entry in sorted(loose + merged, key=lambda entry: entry.order):
            if entry.kind == "prompt" and entry.key in rewinds:
                undone = sorted(number for turn in rewinds[entry.key] for number in edits[turn])
                if undone:
                    self._abandoned[entry.key] = tuple(undone)
                    add(msgspec.structs.replace(entry, kind="rewind"))
            for snapshot in before.pop(entry.key, ()):
                add(snapshot)
            error = entry.result.error if entry.result else None
            if entry.kind not in uncounted and _is_event(entry, error):
                if entry.kind in FILE_TOOLS and error is None:
                    edits[entry.turn].append(len(arranged))
                arranged.append(entry)
            if error and (path := self._absent(entry, error)):
                add(msgspec.structs.replace(entry, kind="absence", path=path))
        return arranged

    def _absent(self, entry: LogEntry, error: str) -> str:
        if folder := _NO_FOLDER.match(error):
            return self._roots.resolve(folder[1])
        return entry.path if _NO_FILE.match(error) else ""

    def _head(self, entry: LogEntry) -> Head:
        kind, status = EVENT_TYPES[entry.kind], None
        if entry.kind in ("Edit", "MultiEdit"):
            status = status_of(entry)
        elif issubclass(kind, events.FileCall):
            status = self._event(entry).status
        in_folder = kind is events.Bash or kind is events.Change
        return Head(kind, entry.time, entry.cwd if in_folder else entry.path, status)

    def _event(self, entry: LogEntry) -> Event:
        kind, result, read = entry.kind, entry.result, self._spool.get
        base: dict[str, Any] = {
            "time": entry.time,
            "ended": result.time if result else entry.time,
            "session": entry.session,
            "log": entry.log,
            "line": entry.line,
            "client": entry.client,
            "agent": entry.agent,
            "watch": entry.compactions + 1 if entry.log in self._noticing else 0,
        }
        if kind in ("prompt", "queued"):
            return events.Prompt(**base, text=read(entry.payload).decode(), queued=kind == "queued")
        if kind == "hook":
            paths = (self._roots.resolve(path, entry.cwd) for path in self._input(entry))
            effects = tuple(events.MayChange(path, exists=True) for path in paths)
            return events.Change(**base, tool="a hook", cwd=entry.cwd, effects=effects)
        if kind == "recorded":
            return events.Snapshot(**base, backups=())
        if kind == "rewind":
            return events.Rewind(**base, abandoned=self._abandoned[entry.key])
        if kind == "absence":
            return events.Absence(**base, path=entry.path)
        if kind in ("snapshot", "backup"):
            return events.Snapshot(**base, backups=self.backups.of(entry, read(entry.payload)))
        if kind in ("notice", "mention"):
            return views.attached_view(entry, loads(read(entry.payload)), base)
        details = loads(read(result.details)) if result else None
        given, text = None, ""
        if not views.details_suffice(kind, details):
            given = self._input(entry)
            if result and kind != "Edit":
                text = text_of(loads(read(result.text)))
        if kind in FILE_TOOLS:
            return file_call(entry, given, details, text, base)
        if kind == "Read":
            return views.read_view(entry, given, details, text, base)
        if kind in SEARCH_TOOLS:
            return views.listing(entry, given, details, text, base, self._roots)
        if kind in ("tool write", "tool edit"):
            return tools.file_call(entry, given, text, base)
        if kind not in COMMANDS:
            return tools.change(entry, given, details, text, base, self._roots)
        asked = loads(read(entry.payload)) if entry.swap else given
        event = commands.bash(entry, asked, details, text, base, self._roots, self._saved_output)
        event = commands.swap(event, get(given, "command", ""))
        return (
            commands.powershell(event, base, self._roots) if entry.tool == "PowerShell" else event
        )

    def _saved_output(self, logged_path: str) -> str | None:
        name = self._saved.get(_saved_name(logged_path))
        if name is None:
            return None
        with self._files[name]() as stream:
            data = io.BufferedReader(stream).read(_MAX_SAVED_OUTPUT + 1)  # type: ignore[type-var]
        return data.decode(errors="replace") if len(data) <= _MAX_SAVED_OUTPUT else None


def _saved_name(path: str) -> tuple[str, ...]:
    """`<session>/tool-results/<file>`, which is the same wherever the logs were copied to."""
    return tuple(path.strip().replace("\\", "/").split("/")[-3:])


def _is_event(entry: LogEntry, error: str | None) -> bool:
    if entry.kind == "Read":
        seen = error is None or _TOO_LARGE.search(error)
        return bool(entry.path and entry.result and seen)
    if entry.kind in SEARCH_TOOLS:
        return entry.result is not None and error is None
    return bool(entry.path) if entry.kind in FILE_TOOLS else entry.kind in EVENT_TYPES
