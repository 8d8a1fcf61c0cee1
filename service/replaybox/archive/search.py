"""Ranked search for any text. The index bounds each score, so that few texts have to be read."""

import heapq
import json
import math
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from replaybox.archive.index import Index
from replaybox.archive.queries import EVENT_COLUMNS, Filter, condition, event_of
from replaybox.archive.words import folded, holders
from replaybox.core.sessions import SessionEvent

_BEFORE, _AFTER = 60, 180  # characters around a match
_K1, _B = 1.2, 0.75  # of BM25
_SAMPLE = 500  # of texts, which tell how often the terms adjoin


def search(
    index: Index, terms: Sequence[str], wanted: Filter, tool: str, limit: int, offset: int
) -> list[SessionEvent]:
    """By BM25 or, with no terms, the newest first."""
    chosen, values = condition(index, wanted)
    values["tool"], tests = tool, ["tool = :tool COLLATE NOCASE" if tool else "1"]
    if wanted != Filter():
        tests.append(f"time >= :since AND session IN (SELECT id FROM sessions WHERE {chosen})")
    where = " AND ".join(tests)
    if terms:
        found = _best(index, list(map(folded, terms)), where, values, offset + limit)[offset:]
    else:
        query = f"SELECT id FROM events WHERE {where} ORDER BY time DESC, number DESC, session"
        found = [id for (id,) in index.sql(f"{query} LIMIT {limit} OFFSET {offset}", values)]
    longest = re.compile(re.escape(max(terms, key=len, default="")), re.IGNORECASE)
    return [_around(index, id, longest) for id in found]


def _best(
    index: Index, terms: list[str], where: str, values: dict[str, Any], count: int
) -> list[int]:
    texts, letters = index.sql("SELECT total(events), total(size) FROM sessions").fetchone()
    if not letters:
        return []
    held = holders(index, terms, int(texts))
    source = "events"
    if narrowed := [each.most.keys() for each in held if each.most is not None]:
        values["ids"] = json.dumps(sorted(set(narrowed[0]).intersection(*narrowed[1:])))
        source = "json_each(:ids) CROSS JOIN events ON events.id = value"
    rows = index.sql(f"SELECT events.id, size FROM {source} WHERE {where}", values)
    slack = {id: _K1 * (1 - _B + _B * size * texts / letters) for id, size in rows}
    sought = [*terms, " ".join(terms)] if len(terms) > 1 else terms  # words that adjoin rank higher

    def weight(holding: float) -> float:
        return max(math.log((texts - holding + 0.5) / (holding + 0.5)), 1e-6)

    @cache
    def uses(id: int) -> tuple[int, ...]:
        """Empty unless it holds every term."""
        found = tuple(map(folded(index.text(id)).count, sought))
        return found if all(found[: len(terms)]) else ()

    weights = [weight(each.number) for each in held]
    bounds = [
        [each.most[id] for id in slack] if each.most else [math.inf] * len(slack) for each in held
    ]
    if len(terms) > 1:
        sample = list(slack)[:: len(slack) // _SAMPLE + 1]
        adjoining = sum(any(uses(id)[-1:]) for id in sample) * len(slack) / (len(sample) or 1)
        weights.append(weight(adjoining))
        bounds.append(list(map(min, *bounds)))

    def scores(counts: Sequence[Sequence[float]], slacks: Sequence[float]) -> list[float]:
        """`counts` has a row for each thing sought, and a column for each text."""
        sums = [0.0] * len(slacks)
        for w, row in zip(weights, counts, strict=True):
            each = zip(sums, row, slacks, strict=True)
            sums = [s + w / (1 + k / n) if n else s for s, n, k in each]
        return sums

    best: list[tuple[float, int]] = []
    for hope in sorted(zip(scores(bounds, [*slack.values()]), slack, strict=True), reverse=True):
        if len(best) == count and hope < best[0]:
            break
        if found := uses(id := hope[1]):
            (score,) = scores([[n] for n in found], [slack[id]])
            (heapq.heappush if len(best) < count else heapq.heappushpop)(best, (score, id))
    return [id for _, id in sorted(best, reverse=True)]


def _around(index: Index, id: int, match: re.Pattern[str]) -> SessionEvent:
    row = index.sql(f"SELECT {EVENT_COLUMNS} FROM events WHERE id = ?", [id]).fetchone()
    text = index.text(id)
    start, end = place.span() if (place := match.search(text)) else (0, 0)
    start, end = max(start - _BEFORE, 0), end + _AFTER
    part = ("…" if start else "") + text[start:end] + ("…" if end < len(text) else "")
    return event_of(row, part, cut=part != text)
