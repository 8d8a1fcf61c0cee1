"""A log's records as lines of UTF-8, also when an editor or `jq` has saved it again."""

import codecs
import io
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

from replaybox.logs.limits import PastLimitError

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?([ \t]*)\{\s*$")
_BRACKET = re.compile(rb"(?:\xef\xbb\xbf)?[\[\]]\s*$")
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def numbered_lines(stream: BinaryIO, longest: int) -> Iterator[tuple[int, bytes]]:
    """An indented record comes as one line, with the number of its first."""
    held: list[bytes] = []
    first, size, closing = 0, 0, b""
    for number, line in enumerate(_utf8_lines(stream, longest + 1), 1):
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


def _too_long(number: int, longest: int) -> PastLimitError:
    return PastLimitError(number, f"a record is longer than {longest:,} bytes", "max_line_bytes")


def _utf8_lines(stream: BinaryIO, most: int) -> Iterator[bytes]:
    """No more than `most` characters are read at a time, however long a line is."""
    head = stream.read(4)
    stream.seek(0)
    # NUL runs, which a crash leaves, would pass for UTF-16 or UTF-32.
    if head.startswith((*_WIDE_MARKS, b'{\0"\0', b'\0{\0"')):
        text = io.TextIOWrapper(stream, json.detect_encoding(head), "replace")
        return map(str.encode, iter(partial(text.readline, most), ""))
    return iter(partial(stream.readline, most), b"")
