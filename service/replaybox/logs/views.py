"""What Reads, notices and searches showed of the disk."""

import base64
import posixpath
import re
from typing import Any, Literal

from replaybox.core.patterns import regex
from replaybox.logs.edits import BOM
from replaybox.logs.entries import SEARCH_TOOLS, LogEntry
from replaybox.logs.events import Hit, Listing, View, Window
from replaybox.logs.fields import get, maybe, strings
from replaybox.logs.hits import named_hits, numbered_hits
from replaybox.logs.paths import Roots

_NUMBERED = regex(r" *(\d{1,9})[→\t](.*)", re.DOTALL)
_CUT_LINE = regex(r"\.\.\. \[(?:line )?truncated[^\]\n]*\]$|… \[truncated\]$", re.MULTILINE)
_EMPTY_FILE = "<system-reminder>Warning: the file exists but the contents are empty"
_CUT_NOTE = regex(r"truncat|partial|showing lines", re.IGNORECASE)
# The client takes all before a line's first colon for a path, and tidies its slashes.
_TIDIED = regex(r"^(?>(?:[^:\n]*?-)??\d++-)[^:\n/]*+/[^:\n]*+:.*", re.MULTILINE)
_DEFAULT_LINES = 2000
_OLD_LINE_LIMIT = 2000
_SURELY_UNDER_CAP = 25_000  # characters; the cap is as many tokens


def details_suffice(tool: str, details: object) -> bool:
    """Whether the call's input and the text of its result would add nothing."""
    if not isinstance(details, dict):
        return False
    return "file" in details if tool == "Read" else tool in SEARCH_TOOLS and tool != "Grep"


def read_view(entry: LogEntry, given: object, details: object, text: str, base: Any) -> View:
    if isinstance(details, dict) and "file" in details:
        return _from_details(entry, "read", details, base)
    if text.startswith(_EMPTY_FILE):
        return View(**base, path=entry.path, origin="read", text="", total_lines=1)
    numbered, remarks = _numbered_lines(text)
    if not numbered.lines:
        return View(**base, path=entry.path, origin="read")
    content = "\n".join(numbered.lines)
    # With no line count, a view reaches the end only if nothing could have stopped it sooner.
    limit = get(given, "limit", 0) or int(_digits(given, "limit") or _DEFAULT_LINES)
    ends = (
        len(numbered.lines) < limit
        and not _CUT_NOTE.search(remarks)
        and (len(content) < _SURELY_UNDER_CAP or _ends_plainly(entry, numbered))
    )
    total = numbered.start + len(numbered.lines) - 1 if ends else None
    cut = any(len(line) == _OLD_LINE_LIMIT for line in numbered.lines)
    return _view(entry, "read", content, numbered.start, total, cut, base)


def attached_view(entry: LogEntry, body: object, base: Any) -> View:
    if entry.kind == "mention":
        return _from_details(entry, "mention", get(body, "content", {}), base, body)
    windows: list[tuple[int, list[str]]] = []
    snippet = get(body, "snippet", "")
    for line in snippet.split("\n"):
        if found := _NUMBERED.match(line):
            number, content = int(found[1]), found[2].removesuffix("\r")
            if not windows or number != windows[-1][0] + len(windows[-1][1]):
                windows.append((number, []))
            windows[-1][1].append(content.removeprefix(BOM) if number == 1 else content)
    return View(
        **base,
        path=entry.path,
        origin="notice",
        windows=tuple(Window(start, tuple(lines)) for start, lines in windows),
        lossy=_is_lossy(snippet),
        cut=re.search(r"^\.\.\. \[\d+ lines truncated", snippet, re.MULTILINE) is not None,
    )


def listing(
    entry: LogEntry, given: object, details: object, text: str, base: Any, roots: Roots
) -> Listing:
    paths = tuple(roots.resolve(path, entry.cwd) for path in _found_files(entry, details, text))
    if entry.kind != "Grep":
        return Listing(**base, paths=paths)
    if get(given, "output_mode", "") != "content":
        return Listing(**base, paths=paths, pattern=get(given, "pattern", ""))
    printed = get(details, "content", "") if isinstance(details, dict) else text
    place = roots.resolve(get(given, "path", "") or ".", entry.cwd)
    return Listing(**base, paths=paths, hits=_hits(given, printed, place, entry.cwd, roots))


def _hits(given: object, printed: str, place: str, cwd: str, roots: Roots) -> tuple[Hit, ...]:
    """`place` is the file or folder that was searched."""
    if ":" not in printed and "-" not in printed:  # one of them follows each name and number
        return ()
    printed = printed.partition("\n\n")[0]  # the client's remarks follow an empty line
    printed = _TIDIED.sub("", printed) if "/" in printed else printed
    numbered = get(given, "-n", True)
    if numbered and (hits := numbered_hits(printed, place)):
        return tuple(hits)
    hits = named_hits(printed, numbered=True) if numbered else []
    context = any(get(given, key, 0) for key in ("-A", "-B", "-C", "context"))
    if not (hits or context or get(given, "-n", False) or "." in posixpath.basename(place)):
        hits = [hit for hit in named_hits(printed, numbered=False) if "." in hit.path]
    paths = {name: roots.resolve(name, cwd) for name in {hit.path for hit in hits}}
    inside = (hit for hit in hits if f"{paths[hit.path]}/".startswith(f"{place}/"))
    return tuple(Hit(paths[hit.path], hit.number, hit.text) for hit in inside)


def _exact_bytes(file: dict[str, Any]) -> bytes | None:
    """A PDF or an image. One that the client resized no longer has its original size."""
    try:
        data = base64.b64decode(get(file, "base64", ""), validate=True)
    except ValueError:
        return None
    return data if data and len(data) == get(file, "originalSize", 0) else None


def _found_files(entry: LogEntry, details: object, text: str) -> list[str]:
    """The files that a search lists, as logged."""
    if isinstance(details, dict):
        return strings(details, "filenames")
    if entry.kind == "Grep" and not re.match(r"Found \d+ files?\b", text):
        return []
    lines = text.partition("\n\n")[0].split("\n")
    return [
        line
        for line in lines
        if line and not re.match(r"Found \d+ file|No files found|[(\[<].*[)\]>]$", line)
    ]


def _digits(value: object, key: str) -> str:
    text = get(value, key, "")
    return text if re.fullmatch(r"[0-9]{1,9}", text) else ""


def _ends_plainly(entry: LogEntry, numbered: Window) -> bool:
    """Whether a long view is safe from the token cap, which old clients report as an error."""
    return () < entry.client < (2, 1, 100) and numbered.lines[-1] == ""


def _numbered_lines(text: str) -> tuple[Window, str]:
    """The first run of consecutively numbered lines, and the client's remarks around it."""
    start, lines, remarks = 1, list[str](), []
    ended = False
    for line in text.split("\n"):
        found = None if ended else _NUMBERED.match(line)
        if found and not lines:
            start = int(found[1])
        if found and int(found[1]) == start + len(lines):
            lines.append(found[2])
        else:
            ended = bool(lines)
            remarks.append(line)
    return Window(max(start, 1), tuple(lines)), "\n".join(remarks)


def _from_details(
    entry: LogEntry,
    origin: Literal["read", "mention"],
    details: object,
    base: Any,
    outer: object = None,
) -> View:
    file: dict[str, Any] = get(details, "file", {})
    content = maybe(file, "content")
    start, total = max(get(file, "startLine", 1), 1), get(file, "totalLines", 0)
    shown = get(file, "numLines", 0)
    if content is None or get(details, "type", "text") != "text":
        return View(**base, path=entry.path, origin=origin, data=_exact_bytes(file))
    if not content and start == 1 and total <= 1:
        return View(**base, path=entry.path, origin=origin, text="", total_lines=1)
    if not content and not shown:
        return View(**base, path=entry.path, origin=origin, total_lines=total or None)
    capped = get(file, "truncatedByTokenCap", False) or get(outer, "truncated", False)
    if capped and start + content.count("\n") >= total:
        # The cut fell inside the last line.
        lines = tuple(content.split("\n")[:-1])
        windows = (Window(start, lines),) if lines else ()
        return View(**base, path=entry.path, origin=origin, windows=windows)
    return _view(entry, origin, content, start, total or None, "notText" in file, base)


def _view(
    entry: LogEntry,
    origin: Literal["read", "mention"],
    content: str,
    start: int,
    total: int | None,
    lossy: bool,
    base: Any,
) -> View:
    if "\r" in content:  # a search for one character is many times quicker than for two
        content = content.replace("\r\n", "\n")
    if start == 1:
        content = content.removeprefix(BOM)
    whole = start == 1 and content.count("\n") + 1 == total
    return View(
        **base,
        path=entry.path,
        origin=origin,
        text=content if whole else None,
        windows=() if whole else (Window(start, tuple(content.removesuffix("\r").split("\n"))),),
        total_lines=total,
        lossy=lossy or _is_lossy(content),
    )


def _is_lossy(text: str) -> bool:
    marked = "]" in text and "truncated" in text
    return "\ufffd" in text or (marked and _CUT_LINE.search(text) is not None)
