"""Text from logs, made fit to show and to search."""

import unicodedata

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex

_TERM = regex(r'(?<!\S)["“]([^"“”]+)["”](?!\S)|(\S+)')
_LONGEST_QUERY = 1000
_UNSAFE = regex(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def visible(text: str) -> str:
    """With each character that could move a cursor or reorder a line spelt out, as `\\x1b`."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, most: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= most else line[: most - 1] + "…"


def normalized(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\0", "\ufffd"))


def terms_of(query: str) -> list[str]:
    """Its words, and its phrases in double quotes."""
    terms = [quoted or bare for quoted, bare in _TERM.findall(normalized(query))]
    if not terms or len(query) > _LONGEST_QUERY:
        raise BadInputError(f"Give a query of 1 to {_LONGEST_QUERY:,} characters.")
    return list(dict.fromkeys(terms))
