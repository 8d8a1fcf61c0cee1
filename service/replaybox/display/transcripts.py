"""A session as a document. Whatever came from its log stays text in each format."""

import json
import re
from collections.abc import Iterable, Iterator

import jinja2
import msgspec

from replaybox.core.sessions import Session, SessionEvent, SessionOutline
from replaybox.core.text import one_line, visible
from replaybox.display import facts

_FILES_IN_BRIEF = 40
_BRIEF_HEAD = ("Session", "Name", "Project", "Ending")


def templates(*packages: str) -> jinja2.Environment:
    """This package's `templates/`, after those of the packages named."""
    loaders = [jinja2.PackageLoader(name) for name in (*packages, __package__)]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: visible(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals["facts"] = facts
    return environment


def brief(session: Session) -> str:
    outline = session.outline or SessionOutline()
    files = list(outline.files[:_FILES_IN_BRIEF])
    if session.files_touched > len(files):
        files.append(f"and {session.files_touched - len(files):,} more")
    rows = dict(facts.insights(session))
    parts = {
        "Objective": _indented(outline.objective),
        "Later requests": _listed(outline.requests),
        "Work done": _listed([*outline.done, f"Tool calls: {rows['Tool calls']}"]),
        "Last reply": _indented(outline.last_reply),
        "Note from the last checkpoint": _indented(outline.note),
        "What is next": _listed(outline.next or ["The log leaves nothing open."]),
        "Files changed (commands may have changed more)": _listed(files),
    }
    head = [f"{name}: {rows[name]}" for name in _BRIEF_HEAD if name in rows]
    head.insert(-1, f"Last active: {facts.when(session.ended)}")
    sections = [f"{title}:\n{text}" for title, text in parts.items() if text]
    return visible("\n\n".join(["\n".join(one_line(row, 1000) for row in head), *sections])) + "\n"


def as_json(session: Session, events: Iterable[SessionEvent]) -> Iterator[str]:
    yield f'{{"version": 1, "session": {json.dumps(facts.plain(session))}, "events": ['
    for number, event in enumerate(events):
        yield f"{',' if number else ''}\n{json.dumps(msgspec.to_builtins(event))}"
    yield "\n]}\n"


def as_markdown(session: Session, events: Iterable[SessionEvent]) -> Iterator[str]:
    yield f"# {_code(facts.heading(session))}\n\n"
    yield from (f"- {name}: {_code(value)}\n" for name, value in facts.insights(session))
    for event in events:
        time = f"{event.time.astimezone():%Y-%m-%d %H:%M:%S}"
        text = visible(event.text) + ("\n[cut here]" if event.cut else "")
        fence = _fence(text, 3)
        yield f"\n## {event.number}. {_code(facts.label(event))}, {time}\n\n"
        yield f"{fence}text\n{text}\n{fence}\n"


def as_html(session: Session, events: Iterable[SessionEvent]) -> Iterator[str]:
    """Some of Jinja's pieces are `Markup`, which would escape any text that is added to it."""
    template = templates().get_template("export.html")
    return map(str, template.generate(session=session, events=events))


FORMATS = {"html": as_html, "json": as_json, "md": as_markdown}


def _indented(text: str) -> str:
    return "\n".join(f"    {line}".rstrip() for line in text.split("\n")) if text else ""


def _listed(lines: Iterable[str]) -> str:
    return "\n".join(f"- {one_line(line, 1000)}" for line in lines)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    line = visible(one_line(text, 2000))
    return f"{_fence(line, 1)} {line} {_fence(line, 1)}" if "`" in line else f"`{line or ' '}`"
