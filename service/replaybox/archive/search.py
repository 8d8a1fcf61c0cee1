"""Ranked search for any text, on an index of trigrams."""

import re
from collections.abc import Sequence

from replaybox.archive.index import Index
from replaybox.archive.queries import EVENT_COLUMNS, Filter, condition, event_of
from replaybox.core.sessions import SessionEvent

_BEFORE, _AFTER = 60, 180  # characters around a match
_MOST_TRIGRAMS = 300


def search(
    index: Index, terms: Sequence[str], wanted: Filter, tool: str, limit: int, offset: int
) -> list[SessionEvent]:
    """By BM25 or, if no term can use the index, by how densely the first one occurs.

    With no terms, the newest come first.
    """
    phrases = {term: _phrase(index, term) for term in terms}
    unindexed = [term for term in terms if not phrases[term]]
    chosen, values = condition(index, wanted)
    values |= {f"pattern{number}": _anywhere(term) for number, term in enumerate(unindexed)}
    values |= {"match": " AND ".join(filter(None, phrases.values())), "tool": tool}
    if len(terms) > 1 and not unindexed:  # finds no more, but ranks words that adjoin higher
        values["match"] += f" OR {_quoted(' '.join(terms))}"
    tests = [f"texts.text GLOB :pattern{number}" for number in range(len(unindexed))]
    if tool:
        tests.append("tool = :tool COLLATE NOCASE")
    if wanted != Filter():
        tests.append(f"time >= :since AND session IN (SELECT id FROM sessions WHERE {chosen})")
    if values["match"]:
        source, order = "trigrams.rowid FROM trigrams(:match)", "rank, trigrams.rowid DESC"
        source += " CROSS JOIN events ON events.id = trigrams.rowid" if tests else ""
    elif not terms:
        source, order = "id FROM events", "time DESC, number DESC, session"
    else:
        values["first"], source = terms[0].lower(), "id FROM events"
        count = "max(length(text) - length(replace(lower(text), :first, '')), 1)"
        order = f"{count} / (length(text) + 500.0) DESC, time DESC"
    source += " CROSS JOIN texts USING (id)" if unindexed else ""
    query = f"SELECT {source} WHERE {' AND '.join(tests) or 1} ORDER BY {order}"
    found = index.sql(f"{query} LIMIT {limit} OFFSET {offset}", values).fetchall()
    longest = re.compile(re.escape(max(terms, key=len, default="")), re.IGNORECASE)
    return [_around(index, id, longest) for (id,) in found]


def _phrase(index: Index, term: str) -> str:
    """A term shorter than a trigram stands for all that begin with it; empty if those are many."""
    if len(term) >= 3:
        return _quoted(term)
    query = f"SELECT term FROM vocabulary WHERE term >= ? AND term <= ? LIMIT {_MOST_TRIGRAMS + 1}"
    found = [
        trigram
        for start in {term, term.lower(), term.casefold()}
        if len(start) == len(term)
        for (trigram,) in index.sql(query, [start, start + "\U0010ffff" * 2])
    ]
    if len(found) > _MOST_TRIGRAMS:
        return ""
    return f"({' OR '.join(map(_quoted, found or [term.ljust(3)]))})"


def _quoted(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def _anywhere(term: str) -> str:
    """A GLOB pattern. LIKE would ignore case only in ASCII."""

    def either(letter: str) -> str:
        cases = "".join(
            {case for case in (letter, letter.lower(), letter.upper()) if len(case) == 1}
        )
        return f"[{cases}]" if len(cases) > 1 or letter in "*?[" else letter

    return f"*{''.join(map(either, term))}*"


def _around(index: Index, id: int, match: re.Pattern[str]) -> SessionEvent:
    query = f"SELECT {EVENT_COLUMNS}, text FROM events JOIN texts USING (id) WHERE id = ?"
    *row, text = index.sql(query, [id]).fetchone()
    start, end = place.span() if (place := match.search(text)) else (0, 0)
    start, end = max(start - _BEFORE, 0), end + _AFTER
    part = ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
    return event_of(row, part, cut=part != text)
