"""Questions put to an index that is up to date."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, tzinfo
from typing import Any

import msgspec

from replaybox.archive.index import Index
from replaybox.core.errors import BadInputError
from replaybox.core.sessions import (
    Session,
    SessionEvent,
    SessionOutline,
    SessionStats,
    SessionTotals,
    TokenUsage,
)
from replaybox.core.text import normalized
from replaybox.logs.paths import Roots, has_drive, sandbox_path

_RUNNING_SECONDS = 300
_ENDING = "iif(ending = 'cut_off' AND ended > :recently, 'running', ending)"
EVENT_COLUMNS = "session, number, time, kind, tool, failed, subagent"
_PAGE_EVENTS, _PAGE_CHARACTERS = 1000, 250_000
_LAST_TIME = datetime(9999, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True)
class Filter:
    project: str = ""
    ending: str = ""
    since: float = 0.0
    among: Collection[str] | None = None  # sessions


def sessions(index: Index, wanted: Filter, limit: int = 0, offset: int = 0) -> list[Session]:
    chosen, values = condition(index, wanted)
    query = f"SELECT summary, {_ENDING} FROM sessions WHERE {chosen} ORDER BY ended DESC, id"
    rows = index.sql(f"{query} LIMIT {limit or -1} OFFSET {offset}", values)
    return [replace(msgspec.json.decode(row, type=Session), ending=now) for row, now in rows]


def session(index: Index, typed: str, names: Mapping[str, str]) -> Session:
    return sessions(index, Filter(among=[find(index, typed, names)]))[0]


def find(index: Index, typed: str, names: Mapping[str, str]) -> str:
    """A whole id wins, then "latest", a name, and the start of an id. `names` are the caller's."""
    if index.sql("SELECT 1 FROM sessions WHERE id = ? AND summary NOT NULL", [typed]).fetchone():
        return typed
    word = typed.strip().lower().rpartition("/")[2].removesuffix(".jsonl")
    query = "SELECT id, name FROM sessions WHERE summary NOT NULL ORDER BY ended DESC, id"
    logged: dict[str, str] = dict(index.sql(query))
    ids, name = list(logged), " ".join(normalized(typed).split()).casefold()
    found = [id for id in ids if id.lower() == word] or ids[: name == "latest"]
    found = found or [id for id in ids if name and names.get(id, logged[id]).casefold() == name]
    if len(found) > 1:
        raise BadInputError(
            f"More than one session is called {typed!r}, such as {found[0]} and {found[1]}. "
            "Give its id.",
            reason="AMBIGUOUS_ID",
        )
    found = found or [id for id in ids if word and id.lower().startswith(word)]
    if len(found) > 1:
        raise BadInputError(
            f"More than one session starts with {word}, such as {found[0]} and {found[1]}. "
            "Give more of the id.",
            reason="AMBIGUOUS_ID",
        )
    if not found:
        raise BadInputError(
            f"The archive has no session {typed[:100]!r}. `replaybox sessions list` shows those "
            "it has, and `replaybox archive sync` adds new ones.",
            reason="SESSION_NOT_FOUND",
        )
    return found[0]


def outline(index: Index, id: str) -> SessionOutline:
    (row,) = index.sql("SELECT outline FROM outlines WHERE session = ?", [id]).fetchone()
    return msgspec.json.decode(row, type=SessionOutline)


def events(index: Index, id: str, start: int, limit: int, characters: int) -> list[SessionEvent]:
    """As many as fit in a message."""
    query = f"SELECT {EVENT_COLUMNS}, id FROM events"
    query += " WHERE session = ? AND number >= ? ORDER BY number LIMIT ?"
    found, room = [], _PAGE_CHARACTERS
    for *row, key in index.sql(query, [id, start, min(limit, _PAGE_EVENTS)]):
        text = index.text(key)[: characters + 1]
        found.append(event_of(row, text[:characters], cut=len(text) > characters))
        if (room := room - len(text)) < 0:
            break
    return found


def stats(index: Index, wanted: Filter, zone_name: str) -> SessionStats:
    (chosen, values), zone = condition(index, wanted), _zone(zone_name)

    def once(table: str, columns: str, also: str = "1") -> str:
        """A fork copies its parent's events, keys and all."""
        return f"""(SELECT project, min(time) AS time, {columns} FROM {table}
            JOIN (SELECT id AS session, project FROM sessions WHERE {chosen}) USING (session)
            WHERE time >= :since AND {also} GROUP BY key)"""

    counts: dict[str, Counter[str]] = defaultdict(Counter)
    endings, tools, days = Counter[str](), Counter[str](), Counter[str]()
    query = f"SELECT project, {_ENDING}, count(*) FROM sessions WHERE {chosen} GROUP BY 1, 2"
    for project, ending, count in index.sql(query, values):
        counts[project]["sessions"] += count
        endings[ending] += count
    # Every zone's days begin on a quarter of an hour.
    acts = once(
        "events", "kind, tool, failed", "(kind = 'call' OR kind = 'prompt' AND NOT subagent)"
    )
    query = "SELECT project, kind, tool, CAST(time / 900 AS INT), count(*), sum(failed)"
    for project, kind, tool, quarter, count, failed in index.sql(
        f"{query} FROM {acts} GROUP BY 1, 2, 3, 4", values
    ):
        counts[project].update({kind: count, "failed": failed})
        if kind == "call":
            tools[tool] += count
            days[moment(quarter * 900).astimezone(zone).date().isoformat()] += count
    names = ("input", "output", "cache_read", "cache_write")
    query = f"SELECT project, {', '.join(f'sum({name})' for name in names)}"
    query += f" FROM {once('replies', ', '.join(names))} GROUP BY 1"
    for project, *tokens in index.sql(query, values):
        counts[project].update(dict(zip(names, tokens, strict=True)))

    def totals(of: Counter[str]) -> SessionTotals:
        return SessionTotals(
            sessions=of["sessions"],
            prompts=of["prompt"],
            tool_calls=of["call"],
            failed_calls=of["failed"],
            tokens=usage([of[name] for name in names]),
        )

    return SessionStats(
        total=totals(sum(counts.values(), Counter())),
        projects={project: totals(of) for project, of in sorted(counts.items())},
        endings=dict(sorted(endings.items())),
        tools=dict(sorted(tools.items())),
        days=dict(sorted(days.items())),
    )


def _zone(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(name)
    except (LookupError, ValueError, OSError):
        return UTC


def condition(index: Index, wanted: Filter) -> tuple[str, dict[str, Any]]:
    """A condition on `sessions`, and its values."""
    tests = ["summary NOT NULL", "ended >= :since"]
    values: dict[str, Any] = {"since": wanted.since, "recently": time.time() - _RUNNING_SECONDS}
    if wanted.ending:
        tests.append(f"{_ENDING} = :ending")
        values["ending"] = wanted.ending
    if wanted.among is not None:
        tests.append("id IN (SELECT value FROM json_each(:among))")
        values["among"] = json.dumps(list(wanted.among))
    if wanted.project:
        known = index.sql("SELECT DISTINCT project FROM sessions WHERE summary NOT NULL")
        tests.append("project IN (SELECT value FROM json_each(:projects))")
        values["projects"] = json.dumps([p for (p,) in known if _in_project(p, wanted.project)])
    return " AND ".join(tests), values


def _in_project(start: str, typed: str) -> bool:
    if typed.startswith("/") or has_drive(typed):
        return Roots([typed]).holds(sandbox_path(start))
    return normalized(typed).casefold() in normalized(start).casefold()


def event_of(row: Sequence[Any], text: str, *, cut: bool) -> SessionEvent:
    session, number, seconds, kind, tool, failed, subagent = row
    return SessionEvent(
        session=session,
        number=number,
        time=moment(seconds),
        kind=kind,
        tool=tool,
        failed=bool(failed),
        subagent=bool(subagent),
        text=text,
        cut=cut,
    )


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(min(seconds, _LAST_TIME), UTC)


def usage(counts: Sequence[int]) -> TokenUsage:
    return TokenUsage(
        input=counts[0], output=counts[1], cache_read=counts[2], cache_write=counts[3]
    )
