"""What the page shows of each step, cut to a size that a browser opens quickly."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from replaybox.core.secret_names import is_secret_file
from replaybox.core.text import one_line
from replaybox.history.page.masking import Mask, hide_values
from replaybox.history.versions import Version, Versions
from replaybox.logs import events
from replaybox.logs.timeline import Timeline

Json = dict[str, Any]

# In characters. The steps share the budget equally, for each of command, output and diff.
_BUDGET, _LEAST, _MOST = 30_000_000, 500, 100_000
_MAX_FILES, _MARGIN = 200, 1000
_TOOLS: dict[type[events.Event], str] = {
    events.View: "Read",
    events.Listing: "Search",
    events.Snapshot: "Backup",
    events.Absence: "Absent",
    events.NotebookEdit: "Notebook",
}


def steps(timeline: Timeline, versions: Versions, mask: Mask) -> Iterator[Json]:
    room = min(max(_BUDGET // len(timeline), _LEAST), _MOST)
    doubts = _new_doubts(versions)
    for index, head in enumerate(timeline.heads):
        event, changes = timeline[index], versions.changes(index, index)
        step = {
            "tool": _TOOLS.get(head.kind, head.kind.__name__),
            "time": int(head.time),
            "status": event.status != events.Status.OK and event.status,
            **_described(event, head.path, f"{timeline.roots[0]}/", room, mask),
            "changed": len(changes),
            "diffs": list(_diffs(versions, changes[:_MAX_FILES], room, mask)),
            "doubted": len(doubts[index]),
            "doubts": [(path, mask.text(why)) for path, why in doubts[index][:_MAX_FILES]],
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


def _described(event: events.Event, path: str, root: str, room: int, mask: Mask) -> Json:
    match event:
        case events.Bash():
            return {
                "title": _line(event.command, mask),
                "input": _clip(event.command, room, mask),
                "output": event.output and _clip(event.output, room, mask),
                "exit": event.exit_code,
            }
        case events.Prompt():
            return {"title": _line(event.text, mask), "input": _clip(event.text, room, mask)}
        case events.Snapshot():
            return {"title": _paths((backup.path for backup in event.backups), root)}
        case events.Listing():
            return {"title": _paths(event.paths, root)}
        case events.Change():
            return {"title": _line(event.command or event.tool, mask)}
        case events.Rewind():
            return {"title": "The conversation went back"}
    return {"title": path.removeprefix(root)}


def _diffs(
    versions: Versions, changes: list[tuple[Version, Version]], room: int, mask: Mask
) -> Iterator[Json]:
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
            text = (first + rest)[1:].decode(errors="replace")
            diff |= _clip(hide_values(text) if is_secret_file(new.path) else text, room, mask)
            room -= len(diff["text"])
        yield diff


def _clip(text: str, room: int, mask: Mask) -> Json:
    """Masked before it is cut, since a cut could hide a secret's shape."""
    masked = mask.text(text[: room + _MARGIN])
    if len(text) > room + _MARGIN:  # masking shortens, so the margin's own cut could come into view
        room = min(room, max(len(masked) - _MARGIN // 2, 0))
        return {"text": masked[:room], "clipped": len(text) - room}
    return {"text": masked[:room], "clipped": max(len(masked) - room, 0)}


def _line(text: str, mask: Mask) -> str:
    return one_line(_clip(text, 1000, mask)["text"], 120)


def _paths(paths: Iterable[str], root: str) -> str:
    return one_line(", ".join(path.removeprefix(root) for path in paths)[:1000], 120)
