"""A session's figures in words, as every front end shows them."""

import re
from collections.abc import Sequence
from datetime import datetime
from pathlib import PurePath, PureWindowsPath
from typing import Any, Literal

import msgspec

from replaybox.core.sessions import Session, SessionEvent, TokenUsage

Format = Literal["html", "json", "md"]
_SUFFIXES: dict[str, Format] = {".html": "html", ".htm": "html", ".json": "json"}


def format_of(file: PurePath) -> Format:
    return _SUFFIXES.get(file.suffix.lower(), "md")


def file_name(id: str, format: str) -> str:
    return f"session-{re.sub(r'[^A-Za-z0-9_.-]', '_', id)}.{format}"


def saved(file: PurePath) -> str:
    return f"Saved {file}. Masking knows only common secrets, so read it before you share it."


def heading(session: Session) -> str:
    return session.name or session.title or session.id


def model(name: str) -> str:
    """Short enough for a column: `opus-4-1` for `us.anthropic.claude-opus-4-1-20250805-v1:0`."""
    return re.sub(r"^.*claude-(?=.)|[-@]\d{8}\b.*", "", name)


def when(moment: datetime) -> str:
    return f"{moment.astimezone():%Y-%m-%d %H:%M}"


def short_id(id: str) -> str:
    return id[:8] if re.fullmatch(r"[0-9a-f-]{36}", id) else id


def folder(project: str) -> str:
    return PureWindowsPath(project).name or project  # that splits at both kinds of slash


def span(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    return f"{hours} h {minutes} min" if hours else f"{minutes} min" if minutes else f"{rest} s"


def ending(word: str) -> str:
    return word.replace("_", " ").replace("api", "API")


def tokens(used: TokenUsage) -> str:
    cache = f"{used.cache_read:,} from cache, {used.cache_write:,} to cache"
    return f"{used.input:,} in, {used.output:,} out, {cache}"


def commonest(counts: dict[str, int]) -> list[tuple[str, int]]:
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))


def label(event: SessionEvent) -> str:
    words = [event.tool if event.kind == "call" else event.kind]
    words += ["(failed)"] if event.failed and event.kind != "notice" else []
    return " ".join(["subagent", *words] if event.subagent else words)


def insights(session: Session) -> list[tuple[str, str]]:
    length = span((session.ended - session.started).total_seconds())
    rows = {
        "Session": session.id,
        "Name": session.name,
        "Project": session.project + (f" (branch {session.branch})" if session.branch else ""),
        "Model": session.model,
        "Started": when(session.started),
        "Duration": f"{length}, active for {span(session.active_seconds)}",
        "Ending": f"{ending(session.ending)}. {session.ending_detail}".removesuffix(". "),
        "Requests": f"{session.prompts:,}",
        "Tool calls": f"{session.tool_calls:,}, {session.failed_calls:,} failed "
        f"({session.error_rate:.0%})",
        "Tools": ", ".join(f"{tool} {count:,}" for tool, count in commonest(session.tools)),
        "Files touched": f"{session.files_touched:,}",
        "Tokens": tokens(session.tokens),
        "Damaged records": f"{session.damaged_records or ''}",
        "Tags": ", ".join(session.tags),
    }
    return [(name, value) for name, value in rows.items() if value]


def plain(session: Session) -> dict[str, Any]:
    """For JSON."""
    fields = msgspec.to_builtins(session) | {"error_rate": round(session.error_rate, 4)}
    return {name: value for name, value in fields.items() if value is not None}


def page(name: str, found: Sequence[object], limit: int, offset: int) -> dict[str, Any]:
    """For JSON. `found` has one more than `limit` if there is another page."""
    return {name: found[:limit], "next_offset": offset + limit if len(found) > limit else None}


def difference(a: Session, b: Session) -> dict[str, Any]:
    """Two sessions side by side, for JSON. Each change is from `a` to `b`."""
    first, second = figures(a), figures(b)
    ours, theirs = (set(each.outline.files if each.outline else ()) for each in (a, b))
    return {
        "a": {"id": a.id, "name": a.name, "title": a.title, "ending": a.ending},
        "b": {"id": b.id, "name": b.name, "title": b.title, "ending": b.ending},
        "figures": {name: _change(first[name], second[name]) for name in first},
        "tools": {
            tool: _change(a.tools.get(tool, 0), b.tools.get(tool, 0))
            for tool in sorted(a.tools | b.tools)
        },
        "files": {
            "both": sorted(ours & theirs),
            "only_a": sorted(ours - theirs),
            "only_b": sorted(theirs - ours),
            "complete": (len(ours), len(theirs)) == (a.files_touched, b.files_touched),
        },
    }


def figures(session: Session) -> dict[str, int]:
    return {
        "seconds": round((session.ended - session.started).total_seconds()),
        "active_seconds": round(session.active_seconds),
        "prompts": session.prompts,
        "tool_calls": session.tool_calls,
        "failed_calls": session.failed_calls,
        "files_touched": session.files_touched,
    } | {f"{name}_tokens": count for name, count in vars(session.tokens).items()}


def _change(a: int, b: int) -> dict[str, int]:
    return {"a": a, "b": b, "change": b - a}
