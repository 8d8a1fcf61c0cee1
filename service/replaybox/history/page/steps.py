"""What the page shows of each step, cut to a size that a browser opens quickly."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from replaybox.core.text import one_line
from replaybox.history.versions import Version, Versions
from replaybox.logs import events
from replaybox.logs.timeline import Timeline

Json = dict[str, Any]

# In characters. The steps share the budget equally, for each of command, output and diff.
_BUDGET, _LEAST, _MOST = 30_000_000, 500, 100_000
_MAX_FILES = 200
_TOOLS: dict[type[events.Event], str] = {
    events.View: "Read",
    events.Listing: "Search",
    events.Snapshot: "Backup",
    events.Absence: "Absent",
    events.NotebookEdit: "Notebook",
}


def steps(timeline: Timeline, versions: Versions) -> Iterator[Json]:
    room = min(max(_BUDGET // len(timeline), _LEAST), _MOST)
    doubts = _new_doubts(versions)
    for index, head in enumerate(timeline.heads):
        event, changes = timeline[index], versions.changes(index, index)
        step = {
            "tool": _TOOLS.get(head.kind, head.kind.__name__),
            "time": int(head.time),
            "status": event.status != events.Status.OK and event.status,
            **_described(event, head.path, f"{timeline.roots[0]}/", room),
            "changed": len(changes),
            "diffs": list(_diffs(versions, changes[:_MAX_FILES], room)),
            "doubted": len(doubts[index]),
            "doubts": doubts[index][:_MAX_FILES],
        }
        yield {key: value for key, value in step.items() if value}


def _new_doubts(versions: Versions) -> defaultdict[int, list[tuple[str, str]]]:
    doubts: defaultdict[int, list[tuple[str, str]]] = defaultdict(list)
    for path, history in versions.by_path.items():
        before = ""
        for version in history:
            if version.doubt not in ("", before):
                doubts[version.event].append((path, version.doubt))
            before = version.doubt
    return doubts


def _described(event: events.Event, path: str, root: str, room: int) -> Json:
    match event:
        case events.Bash():
            return {
                "title": _line(event.command),
                "input": _clip(event.command, room),
                "output": event.output and _clip(event.output, room),
                "exit": event.exit_code,
            }
        case events.Prompt():
            return {"title": _line(event.text), "input": _clip(event.text, room)}
        case events.Snapshot():
            return {"title": _line(", ".join(b.path.removeprefix(root) for b in event.backups))}
        case events.Listing():
            return {"title": _line(", ".join(found.removeprefix(root) for found in event.paths))}
        case events.Change():
            return {"title": _line(event.command or event.tool)}
        case events.Rewind():
            return {"title": "The conversation went back"}
    return {"title": path.removeprefix(root)}


def _diffs(versions: Versions, changes: list[tuple[Version, Version]], room: int) -> Iterator[Json]:
    for old, new in changes:
        how = "added" if not old.mode else "deleted" if not new.mode else "changed"
        if old.mode and new.mode and old.mode != new.mode:
            how = f"mode {old.mode:o} to {new.mode:o}"
        diff: Json = {"path": new.path, "how": how}
        if not room:
            diff["omitted"] = True
        elif b"\0" in versions.read(old) or b"\0" in versions.read(new):
            diff["binary"] = True
        else:
            _, first, rest = versions.patch(old, new).partition(b"\n@@ ")
            diff |= _clip((first + rest)[1:].decode(errors="replace"), room)
            room -= len(diff["text"])
        yield diff


def _clip(text: str, room: int) -> Json:
    return {"text": text[:room], "clipped": max(len(text) - room, 0)}


def _line(text: str) -> str:
    return one_line(text[:1000], 120)  # cut first, since a text may run to megabytes
