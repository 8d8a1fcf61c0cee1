"""The text that was cut short when the sandbox gave up a loop that waits."""

import re

from replaybox.core.patterns import regex
from replaybox.shell.syntax import parse

GIVEN_UP = "wait-loop"  # the stand-ins note such a loop as a call of this program on its source

_LOOPS = regex(r"\b(?:while|until)\s.*\bdone\b", re.DOTALL)
_ASSIGNED = regex(r"\b([A-Za-z_]\w*)(?:\+\+| ?[-+]?=)")
_FUNCTION = regex(r"\w\s*\(\)|\bfunction\s")


def affected_text(source: str) -> str:
    """The loops of a script; or all of it, if they may call its functions or hand it a value."""
    loops = _LOOPS.search(source)
    if not loops or _FUNCTION.search(source) or not parse(loops[0]).understood:
        return source
    used_later = set(re.findall(r"\$[{(]*(\w+)", source[loops.end() :]))
    return source if used_later.intersection(_ASSIGNED.findall(loops[0])) else loops[0]
