"""What `replaybox sessions` prints for people."""

from collections.abc import Iterator, Sequence
from typing import Any

from replaybox.cli._terminal import table
from replaybox.core.sessions import Session, SessionEvent, SessionStats, SessionTotals
from replaybox.core.text import one_line
from replaybox.display import facts

_TOOLS_SHOWN = 12


def listing(sessions: Sequence[Session]) -> list[str]:
    rows = [
        (
            facts.short_id(each.id),
            facts.when(each.ended),
            facts.ending(each.ending),
            f"{each.tool_calls:,}",
            one_line(facts.model(each.model), 24),
            facts.folder(each.project),
            " ".join([*(f"#{tag}" for tag in each.tags), one_line(each.name or each.title, 60)]),
        )
        for each in sessions
    ]
    head = ("SESSION", "LAST ACTIVE", "ENDING", "CALLS", "MODEL", "PROJECT", "TITLE")
    return table([head, *rows])


def hits(events: Sequence[SessionEvent]) -> Iterator[str]:
    for each in events:
        what = facts.label(each) + (
            f" of {each.tool}" if each.kind == "result" and each.tool else ""
        )
        yield f"{facts.short_id(each.session)}  {facts.when(each.time)}  {what}"
        yield f"    {one_line(each.text, 300)}"


def stats(found: SessionStats) -> Iterator[str]:
    def row(name: str, of: SessionTotals) -> tuple[str, ...]:
        counts = (of.sessions, of.prompts, of.tool_calls, of.failed_calls, of.tokens.output)
        return *(f"{count:,}" for count in counts), name

    projects = sorted(found.projects.items(), key=lambda pair: (-pair[1].tool_calls, pair[0]))
    head = ("SESSIONS", "REQUESTS", "CALLS", "FAILED", "TOKENS OUT", "PROJECT")
    yield from table([head, *(row(*pair) for pair in projects), row("all", found.total)])
    endings = (f"{facts.ending(word)} {n:,}" for word, n in facts.commonest(found.endings))
    tools = (f"{tool} {n:,}" for tool, n in facts.commonest(found.tools)[:_TOOLS_SHOWN])
    yield ""
    yield f"Endings: {', '.join(endings)}"
    yield f"Tools:   {', '.join(tools) or 'none'}"
    yield f"Tokens:  {facts.tokens(found.total.tokens)}"


def difference(found: dict[str, Any]) -> Iterator[str]:
    def row(name: str, of: dict[str, int]) -> tuple[str, ...]:
        return name, f"{of['a']:,}", f"{of['b']:,}", f"{of['change']:+,}" if of["change"] else ""

    a, b, files = found["a"], found["b"], found["files"]
    for side, of in (("A", a), ("B", b)):
        yield f"{side}  {of['id']}  {of['name'] or of['title']}"
    yield ""
    yield from table(
        [
            ("", "A", "B", "CHANGE"),
            ("ending", facts.ending(a["ending"]), facts.ending(b["ending"]), ""),
            *(row(name.replace("_", " "), of) for name, of in found["figures"].items()),
            *(row(f"calls of {tool}", of) for tool, of in found["tools"].items()),
        ]
    )
    for key, title in (("both", "both"), ("only_a", "A alone"), ("only_b", "B alone")):
        if files[key]:
            yield from ("", f"Files changed by {title}:", *(f"  {path}" for path in files[key]))
    if not files["complete"]:
        yield from ("", "Only the first 1,000 files of each were compared.")
