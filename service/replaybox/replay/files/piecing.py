"""Pure guesses at a file's new text, from its old text and the parts that the logs show."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence

from replaybox.core.hunks import Hunk
from replaybox.logs.edits import BOM
from replaybox.logs.events import Hit, Window
from replaybox.replay.files import lines

_ANCHOR = 12  # characters that must agree at a window's end, so that a lone brace does not do
_SIMILAR = 0.7
_MAX_COMPARED = 400  # lines; difflib takes quadratic time


def graft(text: str, windows: Sequence[Window], total: int | None) -> str | None:
    """The text with each window whose two ends it has. None if that changes nothing."""
    held = text.split("\n")
    for window in windows:
        shown = list(window.lines)
        end = window.start - 1 + len(shown)
        if not shown or lines.has_marker("\n".join(set(shown).difference(held))):
            continue
        first = 0 if window.start == 1 else _anchor(held, shown, window.start - 1)
        after = len(held) - end if total is None else total - end
        last = 0 if end == total else _anchor(held[::-1], shown[::-1], after)
        if first is not None and last is not None:
            if 0 <= len(held) - last - first <= 2 * len(shown) + 50:
                held[first : len(held) - last] = shown
    return None if (new := "\n".join(held)) == text else new


def _anchor(held: list[str], shown: list[str], expected: int) -> int | None:
    """Where the first lines of `shown` lie in `held`."""
    runs: dict[int, int] = {}
    for start in (number for number, line in enumerate(held) if line == shown[0]):
        pairs = enumerate(zip(held[start : start + 20], shown, strict=False))
        runs[start] = next((n for n, (a, b) in pairs if a != b), min(20, len(held) - start))
    longest = max(runs.values(), default=0)
    best = [start for start, run in runs.items() if run == longest]
    if expected in best:
        return expected
    telling = sum(len(line.strip()) for line in shown[:longest]) >= _ANCHOR
    return best[0] if len(best) == 1 and telling else None


def retab(windows: Sequence[Window], text: str) -> Sequence[Window]:
    """Undo what the client's patches do to leading tabs, if the text is indented with tabs."""
    if "\n\t" not in text:
        return windows
    originals = {_spaced(line): line for line in text.split("\n")}

    def restore(line: str) -> str:
        return originals.get(line) or re.sub(r"^(  )+", lambda m: "\t" * (len(m[0]) // 2), line)

    return [Window(window.start, tuple(map(restore, window.lines))) for window in windows]


def _spaced(line: str) -> str:
    rest = line.lstrip("\t")
    return "  " * (len(line) - len(rest)) + rest


def windows_of(hits: Sequence[Hit]) -> list[Window]:
    return list(lines.runs(lines.KnownLines({h.number: h.text for h in hits if h.number})))


def misses(text: str, hits: Sequence[Hit]) -> list[Hit]:
    """The hits that the text does not have."""
    held = text.split("\n")

    def has(hit: Hit) -> bool:
        shown = hit.text.removeprefix(BOM).strip()
        if hit.number is None:
            return shown in text or lines.has_marker(shown) or "REDACTED" in text
        if hit.number > len(held):
            return False
        line = held[hit.number - 1].strip()
        return lines.same_line(shown, line) or lines.same_line(line, shown)

    return [hit for hit in hits if not has(hit)]


def take_hits(text: str, hits: Sequence[Hit]) -> str | None:
    """The text with the hits' context grafted in, or with lines that were reworded in place."""
    grafted = graft(text, [one for one in windows_of(hits) if len(one.lines) > 3], None)
    held = (grafted or text).split("\n")
    present = {line.strip() for line in held}
    for hit in misses(grafted or text, hits):
        if not hit.number or hit.number > len(held) or hit.text.strip() in present:
            return grafted  # lines have moved, so numbers are no guide
        old, new = held[hit.number - 1].strip(), hit.text.strip()
        extended = len(old) > 5 and new.startswith(old)
        similar = extended or difflib.SequenceMatcher(None, old[:300], new[:300]).ratio() > _SIMILAR
        if not similar or lines.has_marker(new) or any(h.text.strip() == old for h in hits):
            return grafted
        held[hit.number - 1] = hit.text
    return "\n".join(held)


def take_hunks(text: str, hunks: Sequence[Hunk]) -> str | None:
    """The text with the changes that it lacks and that have one clear place. None if none has."""
    new = f"\n{text}\n"
    for hunk in hunks:
        taken, given = (lines.side(hunk, sign) for sign in "-+")
        before, after = ("\n".join(("", *side.lines, "")) for side in (taken, given))
        if after in new or lines.has_marker(after):
            continue
        if taken.lines and new.count(before) == 1 and any(row[:1] == "-" for row in hunk.lines):
            new = new.replace(before, after)
        elif grafted := graft(new[1:-1], [Window(given.start + 1, given.lines)], None):
            new = f"\n{grafted}\n"
    return None if new[1:-1] == text else new[1:-1]


def peel(text: str, parts: Sequence[str | None]) -> tuple[range, str]:
    """Take the parts that fit off both ends of the text. Returns the other parts, and the rest."""
    first, end, rest = 0, len(parts), text.strip()
    while first < end and (part := parts[first]) is not None and rest.startswith(part.strip()):
        first, rest = first + 1, rest[len(part.strip()) :].strip()
    while first < end and (part := parts[end - 1]) is not None and rest.endswith(part.strip()):
        end, rest = end - 1, rest.removesuffix(part.strip()).strip()
    return range(first, end), rest


def may_differ_by(old: bytes, new: bytes, count: int) -> bool:
    """Whether git could count this many added and removed lines between the two."""
    if b"\r" in old or b"\r" in new:
        return True  # git may have converted them
    a, b = (re.findall(rb"[^\n]*\n|[^\n]+", data) for data in (old, new))
    surplus = Counter(a)
    surplus.subtract(b)
    least = sum(map(abs, surplus.values()))
    if count <= least or (count - least) % 2:
        return count == least
    while a and b and a[-1] == b[-1]:
        del a[-1], b[-1]
    same = next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    a, b = (side[min(len(a), len(b)) if same is None else same :] for side in (a, b))
    if max(len(a), len(b)) > _MAX_COMPARED:
        return count <= len(a) + len(b)
    blocks = difflib.SequenceMatcher(None, a, b, autojunk=False).get_matching_blocks()
    most = len(a) + len(b) - 2 * sum(block.size for block in blocks)
    return count <= most + most // 5  # git does not always find the shortest diff
