"""Which texts may hold a term, and how often at most. The texts themselves have the last word.

Texts are indexed by their words, and only the vocabulary by trigrams. That finds any part of any
word, at a small share of the cost of indexing every trigram of every text.
"""

import math
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from replaybox.archive.index import Index

_SIGNS = string.punctuation.replace("'", "''").replace('"', '""')
TABLES = f"""
CREATE VIRTUAL TABLE words USING fts5 (
    text, content='', columnsize=0, tokenize="ascii tokenchars '{_SIGNS}'");
INSERT INTO words (words, rank) VALUES ('hashsize', 16000000);
CREATE VIRTUAL TABLE places USING fts5vocab (words, instance);
CREATE TABLE vocabulary (id INTEGER PRIMARY KEY, word TEXT UNIQUE, uses INT);
CREATE VIRTUAL TABLE trigrams USING fts5 (
    word, content='', columnsize=0, detail=none, tokenize='trigram case_sensitive 1');
"""

_ALONE = "\u0e00"  # from here on are symbols, and the scripts that use no spaces
_LETTERS = bytes(n if n > 127 or chr(n).isalnum() else 32 for n in range(256))
_RUN_OF_SIGNS = re.compile(rb"[!-/:-@\[-`{-~][!-/:-@\[-`{-~]+")
_LONGEST_WORD = 4000
_TOO_LONG = "?"  # stands for a longer one. It is no word, since those have two signs or more.
_TRIGRAMS_ASKED = 8
# Costs, where reading one place of a word is 1
_LOOK_UP, _READ_TEXT, _SCAN_VOCABULARY = 100, 50, 50_000


class Piece(NamedTuple):
    """One word of a term."""

    cost: int
    uses: int
    within: dict[str, int]  # how often each word of the vocabulary holds it


class Holders(NamedTuple):
    most: dict[int, float] | None  # by text; None if any text may hold the term
    number: float  # about how many do


def folded(text: str) -> str:
    """Letter by letter, so that a part of a text folds to a part of the folded text."""
    return text.lower().replace("ς", "σ").replace("µ", "μ").replace("ſ", "s")


def _words(text: str) -> list[bytes]:
    """Of folded text: runs of letters and digits, runs of signs, and what stands alone."""
    if not text.isascii():
        text = " ".join(re.split(f"([^\0-{chr(ord(_ALONE) - 1)}])", text))
    data = text.encode()
    found = data.translate(_LETTERS).split() + _RUN_OF_SIGNS.findall(data)
    if len(data) > _LONGEST_WORD and max(map(len, found), default=0) > _LONGEST_WORD:
        return [word if len(word) <= _LONGEST_WORD else _TOO_LONG.encode() for word in found]
    return found


def add(index: "Index", texts: Iterable[tuple[int, str]]) -> None:
    (known,) = index.sql("SELECT coalesce(max(id), 0) FROM vocabulary").fetchone()
    uses = _write(index, "INSERT INTO words (rowid, text) VALUES (?, ?)", texts)
    query = "INSERT INTO vocabulary (word, uses) VALUES (?1, ?2)"
    index.many(f"{query} ON CONFLICT (word) DO UPDATE SET uses = uses + ?2", uses)
    new = "SELECT id, word FROM vocabulary WHERE id > ?"
    index.sql(f"INSERT INTO trigrams (rowid, word) {new}", [known])


def remove(index: "Index", texts: Iterable[tuple[int, str]]) -> None:
    """Their words stay in the file until `purge`."""
    uses = _write(index, "INSERT INTO words (words, rowid, text) VALUES ('delete', ?, ?)", texts)
    index.many("UPDATE vocabulary SET uses = uses - ?2 WHERE word = ?1", uses)


def purge(index: "Index") -> None:
    unused = "FROM vocabulary WHERE uses = 0"
    index.sql(f"INSERT INTO trigrams (trigrams, rowid, word) SELECT 'delete', id, word {unused}")
    index.sql(f"DELETE {unused}")
    for table in ("words", "trigrams"):
        index.sql(f"INSERT INTO {table} ({table}) VALUES ('optimize')")


def _write(index: "Index", query: str, texts: Iterable[tuple[int, str]]) -> list[tuple[str, int]]:
    """Returns how often each word was met."""
    uses = Counter[bytes]()

    def spaced(text: str) -> bytes:
        uses.update(found := _words(folded(text)))
        return b" ".join(found)

    index.many(query, ((id, spaced(text)) for id, text in texts))
    return [(word.decode(), count) for word, count in uses.items()]


def holders(index: "Index", terms: Sequence[str], texts: int) -> list[Holders]:
    """For each folded term. The rarest pieces go first, while they save more than they cost."""
    pieces = [(piece, n) for n, term in enumerate(terms) for piece in _pieces(index, term)]
    found, left = [Holders(None, texts)] * len(terms), texts
    unread = dict.fromkeys(_places(index, _TOO_LONG), math.inf)
    for piece, number in sorted(pieces, key=lambda pair: pair[0].cost):
        before = found[number]
        # Where it is cheap, each term's own count is worth having for the ranking.
        if piece.cost > max(left * _READ_TEXT, _SCAN_VOCABULARY * (before.most is None)):
            if before.most is None:  # as if it were spread by chance
                spread = -texts * math.expm1(-piece.uses / texts)
                found[number] = Holders(None, min(before.number, spread))
            continue
        counts = Counter[int]()
        for word, times in piece.within.items():
            counts.update(_places(index, word) * times)
        most: dict[int, float] = {**counts, **unread}
        if before.most is not None:
            most = {id: min(n, most[id]) for id, n in before.most.items() if id in most}
        found[number], left = Holders(most, len(most)), min(left, len(most))
    return found


def _places(index: "Index", word: str) -> list[int]:
    """The text of each use."""
    (ids,) = index.sql("SELECT group_concat(doc) FROM places WHERE term = ?", [word]).fetchone()
    return list(map(int, ids.split(","))) if ids else []


def _pieces(index: "Index", term: str) -> list[Piece]:
    """A term's first word may be the end of a longer one, and its last the start of one."""
    found: list[Piece] = []
    for word in sorted({each.decode() for each in _words(term)}, key=lambda w: (-len(w), w)):
        alone = word >= _ALONE
        starts, ends = alone or not term.startswith(word), alone or not term.endswith(word)
        if starts:
            where, value = "word = ?1" if ends else "word BETWEEN ?1 AND ?1 || char(0x10ffff)", ""
        elif len(word) >= 3:
            some = [word[at : at + 3] for at in range(len(word) - 2)][:_TRIGRAMS_ASKED]
            value = " ".join('"' + trigram.replace('"', '""') + '"' for trigram in some)
            where = "id IN (SELECT rowid FROM trigrams(?2)) AND instr(word, ?1)"
        elif any(piece.cost < _SCAN_VOCABULARY for piece in found):
            continue
        else:
            where, value = "instr(word, ?1)", ""
        query = f"SELECT word, uses FROM vocabulary WHERE {where}"
        rows = index.sql(query, [word, value] if value else [word])
        held = {each: uses for each, uses in rows if not ends or each.endswith(word)}
        uses, within = sum(held.values()), {each: each.count(word) for each in held}
        found.append(Piece(uses + len(held) * _LOOK_UP, uses, within))
    return found
