"""Reads the commit message out of a command, without running it."""

import re

from replaybox.shell.syntax import Part, parse
from replaybox.shell.words import Arguments

_HEREDOC = r"""\$\(\s*cat\s*<<-?\s*['"]?(\w+)['"]?\n(.*?)\n\s*\1\s*\)"""


def message_of(given: Arguments, part: Part, command: str) -> str:
    """Empty if there is none, or if its subject is only known once the command runs."""
    words = given.values("-m --message --title") + given.values("--body")
    texts = [_expand(word, command) if word in part.expanding else word for word in words]
    if not texts or not texts[0] or any(w.startswith("--message=") for w in part.expanding):
        return ""
    return "\n\n".join(filter(None, texts)).strip()


def _expand(word: str, command: str) -> str:
    if found := re.fullmatch(rf'"?{_HEREDOC}"?', word, re.S):
        return found[2]
    variable = re.fullmatch(r'"?\$\{?(\w+)\}?"?', word)
    assigned = re.search(rf"(?:^|[\s;&]){variable[1]}=", command) if variable else None
    if assigned is None:
        return ""
    rest = command[assigned.end() :]
    if found := re.match(rf'"?{_HEREDOC}', rest, re.S):
        return found[2]
    quoted = re.match(r""""(?:[^"\\]|\\.)*"|'[^']*'""", rest, re.S)
    parts = parse(f": {quoted[0]}").parts if quoted else ()
    return parts[0].argv[1] if len(parts) == 1 and parts[0].literal else ""
