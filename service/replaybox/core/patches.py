"""Differences between files, as patches that `git apply` takes."""

import base64
import difflib
import io
import re
import zlib
from collections.abc import Iterator

from replaybox.core.objects import bytes_of, object_id

Side = tuple[int, bytes]  # a git mode, which is 0 for no file, and the content

_NO_FILE: Side = (0, b"")
_CONTEXT = 3
_KIND = 0o170000
_MAX_MATCHED = 20_000  # lines; matching more takes too long, so they are shown as replaced


def file_patch(path: str, old: Side, new: Side) -> bytes:
    if old[0] and new[0] and (old[0] ^ new[0]) & _KIND:
        return file_patch(path, old, _NO_FILE) + file_patch(path, _NO_FILE, new)
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    lines = [b"diff --git %s %s\n" % (a, b)]
    if not old[0] or not new[0]:
        lines.append(b"%s file mode %o\n" % (b"deleted" if old[0] else b"new", old[0] or new[0]))
    elif old[0] != new[0]:
        lines.append(b"old mode %o\nnew mode %o\n" % (old[0], new[0]))
    ids = [object_id(b"blob", data) if mode else "0" * 40 for mode, data in (old, new)]
    if ids[0] != ids[1]:
        mode = f" {new[0]:o}" if old[0] == new[0] else ""
        lines.append(f"index {ids[0]}..{ids[1]}{mode}\n".encode())
    if old[1] != new[1] and b"\0" in old[1] + new[1]:
        lines += [b"GIT binary patch\n", *_literal(new[1])]
    elif old[1] != new[1]:
        end = b"\t\n" if b" " in a else b"\n"
        lines.append(b"--- " + (a + end if old[0] else b"/dev/null\n"))
        lines.append(b"+++ " + (b + end if new[0] else b"/dev/null\n"))
        lines += _hunks(io.BytesIO(old[1]).readlines(), io.BytesIO(new[1]).readlines())
    return b"".join(lines)


def _hunks(old: list[bytes], new: list[bytes]) -> Iterator[bytes]:
    """Only the part between the common start and the common end is matched."""
    start = next((n for n, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), None)
    start = min(len(old), len(new)) if start is None else start
    tails = zip(reversed(old[start:]), reversed(new[start:]), strict=False)
    end = next((n for n, (a, b) in enumerate(tails) if a != b), min(len(old), len(new)) - start)
    i, j = len(old) - end, len(new) - end
    edits = [(start, i, start, j)]
    if i + j - 2 * start <= _MAX_MATCHED:
        matcher = difflib.SequenceMatcher(None, old[start:i], new[start:j])
        edits = [
            (start + i1, start + i2, start + j1, start + j2)
            for tag, i1, i2, j1, j2 in matcher.get_opcodes()
            if tag != "equal"
        ]
    # Context comes from the whole file: git takes a hunk with none after it to end the file.
    groups: list[list[tuple[int, int, int, int]]] = []
    for edit in edits:
        if groups and edit[0] - groups[-1][-1][1] <= 2 * _CONTEXT:
            groups[-1].append(edit)
        else:
            groups.append([edit])
    for group in groups:
        (i1, _, j1, _), (_, i2, _, j2) = group[0], group[-1]
        above, below = min(_CONTEXT, i1), min(_CONTEXT, len(old) - i2)
        spans = [(i1 - above, i2 + below), (j1 - above, j2 + below)]
        numbers = [n for first, last in spans for n in (first + (last > first), last - first)]
        yield b"@@ -%d,%d +%d,%d @@\n" % tuple(numbers)
        done = i1 - above
        for i1, i2, j1, j2 in group:
            yield from _rows(b" ", old[done:i1])
            yield from _rows(b"-", old[i1:i2])
            yield from _rows(b"+", new[j1:j2])
            done = i2
        yield from _rows(b" ", old[done : done + below])


def _rows(sign: bytes, lines: list[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield sign + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")


def _literal(data: bytes) -> Iterator[bytes]:
    yield b"literal %d\n" % len(data)
    packed = zlib.compress(data)
    for offset in range(0, len(packed), 52):
        piece = packed[offset : offset + 52]
        length = len(piece) + (64 if len(piece) <= 26 else 70)  # A-Z, then a-z
        yield bytes([length]) + base64.b85encode(piece, pad=True) + b"\n"
    yield b"\n"


def _quoted(name: str) -> bytes:
    raw = bytes_of(name)
    escaped = re.sub(rb'[\x00-\x1f"\\\x7f]', lambda match: b"\\%03o" % match[0][0], raw)
    return raw if escaped == raw else b'"%s"' % escaped
