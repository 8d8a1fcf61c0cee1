"""Patterns for all that a word could expand to."""

import re
from functools import lru_cache

from replaybox.core.patterns import regex
from replaybox.shell.syntax import Part

_VARIABLE = regex(r"\$(\w+)|\$\{(\w+)\}")
_TEMPORARY = regex(r"\"?\$\(mktemp( -[dqu]+)*( -t \S+| /tmp/[\w./-]+)?\)\"?")
_PLAIN = regex(r"""(["']?)(/[\w./@+-]*)\1(?=[\s;&)]|$)""")


def pattern_of(word: str, part: Part, command: str) -> str:
    """An fnmatch pattern. `command` holds the part, and may set its variables."""
    if word not in part.expanding:
        return word
    word = _VARIABLE.sub(lambda found: _value(found[1] or found[2], command) or found[0], word)
    word = re.sub(r"^(~|\$HOME\b|\$\{HOME\})", "/*", re.sub(r"[\"'\\]", "", word))
    return re.sub(r"(\$\w+|\$\{[^{}]*\}|[$`].*|\{.*\})+", "*", word, flags=re.DOTALL)


@lru_cache(maxsize=32)  # or each use of a variable would read the whole command
def _value(name: str, command: str) -> str:
    """Known only if the command sets it once, to an absolute path or a temporary file."""
    sets = list(re.finditer(rf"(?<![\w$-]){name}\+?=|\b(?:for|read)\b[^;\n$]*\b{name}\b", command))
    if len(sets) != 1 or sets[0][0] != f"{name}=":
        return ""
    if _TEMPORARY.match(command, sets[0].end()):
        return "/tmp/tmp.*"
    plain = _PLAIN.match(command, sets[0].end())
    return plain[2] if plain else ""
