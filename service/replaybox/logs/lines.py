"""A log's records as lines of UTF-8, also when an editor or `jq` has saved it again."""

import codecs
import json
import re
from collections.abc import Iterable, Iterator
from typing import BinaryIO

_OPENING = re.compile(rb"(?:\xef\xbb\xbf)?([ \t]*)\{\s*$")
_BRACKET = re.compile(rb"(?:\xef\xbb\xbf)?[\[\]]\s*$")
_WIDE_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def numbered_lines(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    """An indented record comes as one line, with the number of its first."""
    held: list[bytes] = []
    first, closing = 0, b""
    for number, line in enumerate(_utf8_lines(stream), 1):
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
                continue
        if len(line) > 32:
            yield number, line
        elif opening := _OPENING.match(line):
            held, first, closing = [b"{"], number, opening[1] + b"}"
        elif not _BRACKET.match(line):
            yield number, line
    if held:
        yield first, b"".join(held)


def _utf8_lines(stream: BinaryIO) -> Iterable[bytes]:
    head = stream.readline()
    # NUL runs, which a crash leaves, would pass for UTF-16 or UTF-32.
    wide = head.startswith((*_WIDE_MARKS, b'{\0"\0', b'\0{\0"'))
    if wide:
        data = head + stream.read()
        yield from data.decode(json.detect_encoding(data), "replace").encode().splitlines()
    elif head:
        yield head
        yield from stream
