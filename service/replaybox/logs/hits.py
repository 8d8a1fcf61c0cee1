"""Reads the lines that grep and ripgrep print."""

import re

from replaybox.logs.events import Hit

_BARE = re.compile(r"(\d{1,9})[:-](.*)", re.DOTALL)
_NAMED = re.compile(r"([^:\s]+):(\d{1,9}):")
_UNNUMBERED = re.compile(r"([^:\s]+):(.*)", re.DOTALL)
_IN_CONTEXT = re.compile(r"\.\w+-\d+-")
_CUT = re.compile(r"\[Omitted long|\[\.\.\. (omitted|\d+ more)|\[truncated|\ufffd")


def numbered_hits(text: str, path: str) -> list[Hit]:
    """The lines of a search of one file. Empty unless each has a number."""
    found = [_BARE.fullmatch(row) for row in _rows(text)]
    hits = [Hit(path, int(one[1]), one[2]) for one in found if one]
    return _uncut(hits) if len(hits) == len(found) else []


def named_hits(text: str, *, numbered: bool) -> list[Hit]:
    """The lines of a search of several files. Without numbers, there must be no context lines."""
    rows = _rows(text)
    if not numbered:
        found = filter(None, map(_UNNUMBERED.fullmatch, rows))
        return _uncut([Hit(one[1], None, one[2]) for one in found])
    # A context line has dashes for colons, so only a matching line tells where a name ends.
    names = {one[1] for one in map(_NAMED.match, rows) if one and not _IN_CONTEXT.search(one[1])}
    hits = []
    for row in rows:
        for place in re.finditer(r"([:-])(\d{1,9})(?=\1)", row[:1000]):
            if row[: place.start()] in names:
                hits.append(Hit(row[: place.start()], int(place[2]), row[place.end() + 1 :]))
                break
    return _uncut(hits)


def _rows(text: str) -> list[str]:
    rows = (row.removesuffix("\r") for row in text.split("\n"))
    return [row for row in rows if row not in ("", "--")]


def _uncut(hits: list[Hit]) -> list[Hit]:
    return [hit for hit in hits if hit.number != 0 and not _CUT.search(hit.text)]
