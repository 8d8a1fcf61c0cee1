"""Reads the lines that grep and ripgrep print."""

import re
from collections.abc import Iterator

from replaybox.core.patterns import regex
from replaybox.logs.events import Hit

_BARE = regex(r"(\d{1,9})[:-](.*)", re.DOTALL)
_NAMED = regex(r"([^:\s]+):(\d{1,9}):")
_UNNUMBERED = regex(r"([^:\s]+):(.*)", re.DOTALL)
_NUMBER = regex(r"([:-])(\d{1,9})(?=\1)")
_IN_CONTEXT = regex(r"\.\w+-\d+-")
_CUT = regex(r"\[Omitted long|\[\.\.\. (omitted|\d+ more)|\[truncated|\ufffd")


def numbered_hits(text: str, path: str) -> list[Hit]:
    """The lines of a search of one file. Empty unless each has a number."""
    hits = []
    for row in _rows(text):
        if not (found := _BARE.fullmatch(row)):
            return []
        hits.append(Hit(path, int(found[1]), found[2]))
    return _uncut(hits)


def named_hits(text: str, *, numbered: bool) -> list[Hit]:
    """The lines of a search of several files. Without numbers, there must be no context lines."""
    if ":" not in text:
        return []
    rows = list(_rows(text))
    if not numbered:
        found = filter(None, map(_UNNUMBERED.fullmatch, rows))
        return _uncut([Hit(one[1], None, one[2]) for one in found])
    # A context line has dashes for colons, so only a matching line tells where a name ends.
    named = {one[1] for one in map(_NAMED.match, rows) if one}
    names = {name for name in named if not _IN_CONTEXT.search(name)}
    hits = []
    for row in rows if names else ():
        for place in _NUMBER.finditer(row, 0, 1000):
            if row[: place.start()] in names:
                hits.append(Hit(row[: place.start()], int(place[2]), row[place.end() + 1 :]))
                break
    return _uncut(hits)


def _rows(text: str) -> Iterator[str]:
    for line in text.split("\n"):
        if (row := line.removesuffix("\r")) not in ("", "--"):
            yield row


def _uncut(hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if hit.number != 0 and not _CUT.search(hit.text)]
