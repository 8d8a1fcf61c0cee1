"""Many logs into one order, with each call once and beside its result."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

from replaybox.core.entire import is_redacted_log
from replaybox.core.patterns import regex
from replaybox.logs.entries import CALLED, COMMANDS, Log, LogEntry, Result
from replaybox.logs.events import Damage

_MAY_MOVE = COMMANDS | {"worktree"}
_EDITION = regex(r"projects/[^/]*~(\d{1,9})/")


def originals_first(logs: Iterable[Log]) -> list[Log]:
    def rank(log: Log) -> tuple[float, bool, bool, int, float, str]:
        # A copy may keep its timestamps, but it has no `call-started` and can keep the old id.
        borrowed = log.sessions[:1] != [PurePosixPath(log.name).stem]
        first = float("inf") if log.first is None else log.first
        # Of two editions of one log, the later may have been rewritten.
        edition = int(found[1]) if (found := _EDITION.match(log.name)) else 1
        return first, not log.started, borrowed, edition, log.last, log.name

    return sorted(logs, key=lambda log: (is_redacted_log(log.name), rank(log)))


def merge(logs: Sequence[Log]) -> list[LogEntry]:
    """Record order holds within a conversation, and time decides between conversations."""
    entries = _distinct(logs)
    started = {key: time for log in logs for key, time in log.started.items()}
    declined = {key for log in logs for key in log.declined}
    records_starts = {log.name for log in logs if log.started}
    clocks: dict[tuple[str, str], float] = defaultdict(float)
    for entry in entries.values():
        entry.declined = entry.key in declined
        if entry.declined or entry.key in started:
            entry.began = not entry.declined
        elif entry.log in records_starts and not entry.agent:
            entry.began = False
        moment = max(entry.time, started.get(entry.key, 0.0))
        previous = entries.get(entry.follows)
        if previous and previous.result:
            # The calls of one reply are logged at once, and then run one after another.
            if previous.result.time <= (entry.result or previous.result).time:
                moment = max(moment, previous.result.time)
            if not entry.agent:
                moved = previous.kind in _MAY_MOVE and previous.result.cwd
                entry.cwd = moved or previous.cwd
        if entry.result and entry.kind not in COMMANDS and entry.kind != "other":
            # A file tool may wait long for permission, and then takes no time.
            moment = max(moment, entry.result.time)
        conversation = entry.log, entry.agent
        entry.order = clocks[conversation] = max(clocks[conversation], moment)
    return sorted(entries.values(), key=lambda entry: entry.order)


def _distinct(logs: Sequence[Log]) -> dict[str, LogEntry]:
    # A subagent's own file is fuller than its echo in the parent's `progress` records.
    own_files = {e.key for log in logs if _is_agent_log(log) for e in log.entries}
    entries: dict[str, LogEntry] = {}
    for log in logs:
        echoes = () if _is_agent_log(log) else own_files
        for entry in log.entries:
            if entry.agent and entry.key in echoes:
                continue
            kept = entries.setdefault(entry.key, entry)
            if entry.source < kept.source:
                kept.kind, kept.payload, kept.source = entry.kind, entry.payload, entry.source
                kept.path, kept.tool = kept.path or entry.path, entry.tool
                kept.start, kept.swap = entry.start, entry.swap
    for log in logs:
        for key, result in log.results.items():
            if call := entries.get(key):
                _answer(call, result, own=call.log == log.name)
    return entries


def _is_agent_log(log: Log) -> bool:
    return log.name.rpartition("/")[2].startswith("agent-")


def _answer(call: LogEntry, result: Result, *, own: bool) -> None:
    if not own:
        result.cwd = ""  # a copy has the fork's directory
    if call.result is None:
        call.result = result
        return
    best, other = (result, call.result) if own else (call.result, result)
    if not best.details:
        best.details = other.details
    call.result = best


def damage_of(logs: Sequence[Log], entries: Iterable[LogEntry]) -> list[Damage]:
    """The logs' flaws, each judged by whether what it hit survives in another record."""
    flaws = [(log.name, *flaw) for log in logs for flaw in log.flaws]
    calls = {entry.key: entry for entry in entries}
    found = []
    for name, line, time, flaw in flaws:
        call, lost = calls.get(flaw.call_id or ""), flaw.lost
        if call and call.kind not in ("unknown", "lost command"):
            if flaw.may_be_copy and (call.result or not flaw.is_result):
                continue
            answered = call.result is not None or call.kind in ("other", "Read", "Glob", "Grep")
            lost = lost and flaw.is_result and not answered
        elif call and call.result and call.result.error is not None and flaw.path:
            lost = False  # a file tool that failed changed nothing
        path = flaw.path or (call.path if call and call.source == CALLED else None)
        found.append(Damage(name, line, flaw.reason, time, lost, path or None))
    explained = {flaw.call_id for *_, flaw in flaws}
    found += [
        Damage(call.log, call.line, "a result whose call is missing", call.time)
        for call in calls.values()
        if call.kind == "lost command" and call.key not in explained
    ]
    return found
