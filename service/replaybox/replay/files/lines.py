"""Pure work on files known only in part: windows, hunks and known lines."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from replaybox.core.hunks import Hunk
from replaybox.core.objects import object_id
from replaybox.core.patterns import regex
from replaybox.logs.events import Replacement, Window

_CONTEXT = 8  # unchanged lines on each side of a change, in the client's notices
_MAX_SCRAPS = 20
# What people put in place of words when they share a log. Code may hold the loose ones too.
_MARKER = regex(r"\[?REDACTED\w*\]?|<redacted>|(?:(?<=/home/)|(?<=Users[/\\]))USER\b")
_BLANKED = regex(rb"(?<![\w\[<*])REDACTED(?![\w\]>*])")
_LOOSE_MARKER = regex(rf"{_MARKER.pattern}|\bUSER\b|\*{{4,}}")
_MARKER_WORDS = ("REDACTED", "<redacted>", "USER", "****")


class KnownLines(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The known lines of a file that is not known whole."""

    lines: dict[int, str] = field(default_factory=dict)
    total: int | None = None
    scraps: tuple[str, ...] = ()  # text that was put in at an unknown place


def has_marker(text: str) -> bool:
    # Plain words are found many times faster than the pattern.
    return any(word in text for word in _MARKER_WORDS) and _LOOSE_MARKER.search(text) is not None


def gains_redaction(old: bytes | None, new: bytes) -> bool:
    """Whether a change put in the word that stands for a secret. Code mostly has it in brackets."""
    if b"REDACTED" not in new:
        return False
    return len(_BLANKED.findall(new)) > len(_BLANKED.findall(old or b""))


def is_redacted_name(path: str) -> bool:
    return "REDACTED" in path and re.search(r"/\.?\[?REDACTED\]?(\.\w+)*$", path) is not None


def is_redaction(shown: str, real: str, *, loosely: bool = False) -> bool:
    """Whether `shown` is `real` with words blanked out: surely so, or with `loosely` perhaps."""
    marker = _LOOSE_MARKER if loosely else _MARKER
    if not (has_marker(shown) and marker.search(shown)):
        return False
    a, b = shown.split("\n"), real.split("\n")
    return len(a) == len(b) and all(same_line(x, y, marker) for x, y in zip(a, b, strict=True))


def same_line(shown: str, real: str, marker: re.Pattern[str] = _MARKER) -> bool:
    if shown == real:
        return True
    first, *pieces = marker.split(shown)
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


def rebuild(old: bytes | None, hunks: Sequence[Hunk], blob_id: str) -> bytes | None:
    """The new side of a git diff, if it can be made to have this id."""
    # Hunks that cover the file need no old side.
    shown = "".join(f"{line}\n" for hunk in hunks for line in side(hunk, "+").lines).encode()
    choices = (data for data in (patch(old or b"", hunks), shown) if data is not None)
    return next((data for data in choices if object_id(b"blob", data).startswith(blob_id)), None)


def _exact_side(hunk: Hunk, sign: str) -> list[bytes]:
    following = (*hunk.lines[1:], "")
    return [
        line[1:].encode() + (b"" if after.startswith("\\") else b"\n")
        for line, after in zip(hunk.lines, following, strict=False)
        if line[:1] in (" ", sign)
    ]


def add_windows(known: KnownLines, windows: Sequence[Window], total: int | None) -> KnownLines:
    shown = {w.start + offset: line for w in windows for offset, line in enumerate(w.lines)}
    resized = None not in (total, known.total) and total != known.total
    changed = resized or any(known.lines.get(n, line) != line for n, line in shown.items())
    return KnownLines(shown if changed else known.lines | shown, total or known.total, known.scraps)


def whole_text(known: KnownLines) -> str | None:
    """The text, if the known lines cover the file."""
    numbers = range(1, (known.total or 0) + 1)
    if not numbers or not all(number in known.lines for number in numbers):
        return None
    return "\n".join(known.lines[number] for number in numbers)


def follow_edits(known: KnownLines, replacements: Sequence[Replacement]) -> KnownLines:
    """The known lines after an edit. What it may have moved or changed unseen loses its place."""
    for replacement in replacements:
        known = _follow_edit(known, replacement.old, replacement.new, replacement.everywhere)
    return known


def _follow_edit(known: KnownLines, old: str, new: str, everywhere: bool) -> KnownLines:
    growth = new.count("\n") - old.count("\n")
    if everywhere and new and "\n" not in old + new:
        return replace(known, lines={n: line.replace(old, new) for n, line in known.lines.items()})
    for window in runs(known) if new and not everywhere else ():
        if old in (text := "\n".join(window.lines)):
            end = window.start + len(window.lines)
            lines = {n: line for n, line in known.lines.items() if n < window.start}
            lines |= enumerate(text.replace(old, new, 1).split("\n"), window.start)
            lines |= {n + growth: line for n, line in known.lines.items() if n >= end}
            return replace(known, lines=lines, total=known.total and known.total + growth)
    return unplace(known, new)


def unplace(known: KnownLines, *more: str) -> KnownLines:
    """The lines as scraps: no longer sure to be in their places, but of use to a person."""
    scraps = (*known.scraps, *("\n".join(window.lines) for window in runs(known)), *more)
    return KnownLines(scraps=tuple(filter(None, scraps))[-_MAX_SCRAPS:])


def runs(known: KnownLines) -> Iterator[Window]:
    for start in sorted(number for number in known.lines if number - 1 not in known.lines):
        end = start
        while end in known.lines:
            end += 1
        yield Window(start, tuple(known.lines[number] for number in range(start, end)))
