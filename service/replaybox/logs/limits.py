"""How much the reader takes on before it refuses."""

import sys
from itertools import accumulate
from typing import NamedTuple

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_STEPS = dict(zip(b"[{]}", (1, 1, -1, -1), strict=True))


class LogLimits(NamedTuple):
    line_bytes: int = sys.maxsize - 1
    nesting: int = sys.maxsize
    events: int = sys.maxsize  # calls, prompts and damaged lines, in all the logs together


UNLIMITED = LogLimits()


class PastLimitError(Exception):
    """For the caller that knows the log's name to report."""

    def __init__(self, line: int, fault: str, setting: str) -> None:
        self.line, self.fault, self.setting = line, fault, setting


def nests_deeper(line: bytes, limit: int) -> bool:
    """Whether this JSON has more than `limit` arrays and objects inside one another."""
    if len(line) <= limit:
        return False
    # Deleting a byte runs at the speed of memchr, and few lines have this many brackets at all.
    if len(line) - len(line.replace(b"{", b"", limit + 1).replace(b"[", b"", limit + 1)) <= limit:
        return False
    marks = line.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_STRUCTURE)
    brackets = b"".join(marks.replace(b'""', b"").split(b'"')[::2])
    return any(map(limit.__lt__, accumulate(map(_STEPS.__getitem__, brackets))))
