"""A log's records as lines of UTF-8, also when an editor or `jq` has saved it again."""

import codecs
import io
import json
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import msgspec

from replaybox.core.patterns import regex
from replaybox.logs.limits import PastLimitError

_OPENING = regex(rb"(?:\xef\xbb\xbf)?([ \t]*)\{\s*$")
_BRACKET = regex(rb"(?:\xef\xbb\xbf)?[\[\]]\s*$")
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


class Position(msgspec.Struct, gc=False):
    """How far a log has been read."""

    lines: int = 0
    between_records: bool = True  # so what is appended cannot change what was read


def numbered_lines(
    stream: BinaryIO, longest: int, position: Position | None = None
) -> Iterator[tuple[int, bytes]]:
    """An indented record comes as one line, with the number of its first.

    The stream stands at `position`, which is moved once all has been read.
    """
    position = position or Position()
    number, line = position.lines, b"\n"
    wide = None if number else _wide_encoding(stream)
    lines: Iterator[bytes]
    if wide:
        text = io.TextIOWrapper(stream, wide, "replace")
        lines = map(str.encode, iter(partial(text.readline, longest + 1), ""))
    else:
        lines = iter(partial(stream.readline, longest + 1), b"")
    held: list[bytes] = []
    first, size, closing = 0, 0, b""
    for number, line in enumerate(lines, position.lines + 1):
        if len(line) > longest:
            raise _too_long(number, longest)
        if held:
            if line.startswith(closing):
                yield first, b"".join([*held, b"}"])
                held = []
                if not (line := line[len(closing) :].strip(b", \r\n")):
                    continue
            elif line.startswith(closing[:-1] + b"{"):  # the last one was cut short
                yield first, b"".join(held)
                held = []
            else:
                held.append(line.strip())
                if (size := size + len(line)) > longest:
                    raise _too_long(first, longest)
                continue
        if len(line) > 32:
            yield number, line
        elif opening := _OPENING.match(line):
            held, first, size, closing = [b"{"], number, 0, opening[1] + b"}"
        elif not _BRACKET.match(line):
            yield number, line
    if held:
        yield first, b"".join(held)
    position.lines = number
    position.between_records = line.endswith(b"\n") and not (held or wide)


def _too_long(number: int, longest: int) -> PastLimitError:
    return PastLimitError(number, f"a record is longer than {longest:,} bytes", "max_line_bytes")


def _wide_encoding(stream: BinaryIO) -> str | None:
    head = stream.read(4)
    stream.seek(0)
    # NUL runs, which a crash leaves, would pass for UTF-16 or UTF-32.
    wide = head.startswith((*_WIDE_MARKS, b'{\0"\0', b'\0{\0"'))
    return json.detect_encoding(head) if wide else None
