"""Pure work on files known only in part: windows, hunks and sketches."""

import re
from collections.abc import Iterator, Sequence

from replaybox.core.hunks import Hunk
from replaybox.logs.events import Replacement, Window
from replaybox.replay.state.checkpoint import Sketch

_CONTEXT = 8  # unchanged lines on each side of a change, in the client's notices
_REDACTED = re.compile(r"\[?REDACTED\w*\]?|<redacted>|\bUSER\b|\*{4,}")


def is_redaction(shown: str, real: str) -> bool:
    """Whether `shown` is `real` with some words blanked out by whoever shared the log."""
    if not _REDACTED.search(shown):
        return False
    a, b = shown.split("\n"), real.split("\n")
    return len(a) == len(b) and all(map(same_line, a, b))


def same_line(shown: str, real: str) -> bool:
    if shown == real:
        return True
    first, *pieces = _REDACTED.split(shown)
    position = len(first) if pieces and real.startswith(first) else -1
    for piece in pieces:
        if position < 0 or (found := real.find(piece, position)) < 0:
            return False
        position = found + len(piece)
    return bool(pieces) and real.endswith(pieces[-1])


def fit(text: str, windows: Sequence[Window], total: int | None) -> bool:
    lines = text.split("\n")
    if total is not None and total != len(lines):
        return False
    for window in windows:
        held = lines[window.start - 1 : window.start - 1 + len(window.lines)]
        if len(held) != len(window.lines) or not all(map(same_line, window.lines, held)):
            return False
    return True


def side(hunk: Hunk, sign: str) -> Window:
    """The lines that a hunk shows of the old file ("-") or the new ("+")."""
    lines = tuple(line[1:].removesuffix("\r") for line in hunk.lines if line[:1] in (" ", sign))
    return Window(max(1, hunk.old_start if sign == "-" else hunk.new_start), lines)


def fit_loosely(text: str, windows: Sequence[Window]) -> bool:
    """Like `fit`, for the client's patches, which do not keep indentation exact."""
    lines = text.split("\n")
    for window in windows:
        held = lines[window.start - 1 : window.start - 1 + len(window.lines)]
        if tuple(held) != window.lines and not (
            len(held) == len(window.lines)
            and all(map(same_line, map(_bare, window.lines), map(_bare, held)))
        ):
            return False
    return True


def _bare(line: str) -> str:
    return line.strip(" \t\ufeff")


def splice(text: str, windows: Sequence[Window]) -> str | None:
    """The new file, given the old one and windows that show every change with its context."""
    old, new, position = text.split("\n"), list[str](), 0
    for number, window in enumerate(windows):
        gap = window.start - 1 - len(new)
        if gap < 0 or position + gap > len(old):
            return None
        new += old[position : position + gap]
        position += gap
        lines = list(window.lines)
        if window.start > 1 and old[position : position + 3] != lines[:3]:
            return None
        new += lines
        tail = lines[-_CONTEXT:]
        ends = [
            end
            for end in range(position + len(tail), len(old) + 1)
            if old[end - 1] == tail[-1] and old[end - len(tail) : end] == tail
        ]
        if ends:
            expected = position + len(lines)
            position = min(ends, key=lambda end: abs(end - expected))
        elif number + 1 < len(windows):
            return None
        else:  # no context follows, so the change runs to the end of the file
            position = len(old) - (old[-1] == "" and lines[-1] != "")
    return "\n".join(new + old[position:])


def patch(old: bytes, hunks: Sequence[Hunk]) -> bytes | None:
    """Apply exact hunks. None if they do not fit."""
    lines = re.findall(rb"[^\n]*\n|[^\n]+", old)
    new, position = list[bytes](), 0
    for hunk in hunks:
        taken, given = _exact_side(hunk, "-"), _exact_side(hunk, "+")
        start = hunk.old_start - 1 if taken else min(hunk.old_start, len(lines))
        if start < position or lines[start : start + len(taken)] != taken:
            return None
        new += lines[position:start] + given
        position = start + len(taken)
    return b"".join(new + lines[position:])


def _exact_side(hunk: Hunk, sign: str) -> list[bytes]:
    following = (*hunk.lines[1:], "")
    return [
        line[1:].encode() + (b"" if after.startswith("\\") else b"\n")
        for line, after in zip(hunk.lines, following, strict=False)
        if line[:1] in (" ", sign)
    ]


def draw(sketch: Sketch, windows: Sequence[Window], total: int | None) -> str | None:
    """Add windows to a sketch, and return the whole text once they cover it."""
    shown = {w.start + offset: line for w in windows for offset, line in enumerate(w.lines)}
    resized = None not in (total, sketch.total) and total != sketch.total
    if resized or any(sketch.lines.get(number, line) != line for number, line in shown.items()):
        sketch.lines.clear()  # the file changed between the two views
    sketch.lines.update(shown)
    sketch.total = total or sketch.total
    numbers = range(1, (sketch.total or 0) + 1)
    if not numbers or not all(number in sketch.lines for number in numbers):
        return None
    return "\n".join(sketch.lines[number] for number in numbers)


def redraw(sketch: Sketch, replacement: Replacement) -> None:
    """Follow an edit. What it may have moved or changed unseen is dropped."""
    old, new = replacement.old, replacement.new
    growth = new.count("\n") - old.count("\n")
    if replacement.everywhere and new and "\n" not in old + new:
        sketch.lines = {n: line.replace(old, new) for n, line in sketch.lines.items()}
        return
    for window in runs(sketch) if new and not replacement.everywhere else ():
        if old in (text := "\n".join(window.lines)):
            end = window.start + len(window.lines)
            lines = {n: line for n, line in sketch.lines.items() if n < window.start}
            lines |= enumerate(text.replace(old, new, 1).split("\n"), window.start)
            lines |= {n + growth: line for n, line in sketch.lines.items() if n >= end}
            sketch.lines, sketch.total = lines, sketch.total and sketch.total + growth
            return
    erase(sketch)
    sketch.scraps += [new] if new else []


def erase(sketch: Sketch) -> None:
    """The lines are no longer sure to be in their places, though they may still help a person."""
    sketch.scraps += ["\n".join(window.lines) for window in runs(sketch)]
    sketch.lines, sketch.total = {}, None


def runs(sketch: Sketch) -> Iterator[Window]:
    for start in sorted(number for number in sketch.lines if number - 1 not in sketch.lines):
        end = start
        while end in sketch.lines:
            end += 1
        yield Window(start, tuple(sketch.lines[number] for number in range(start, end)))
