"""Tool calls by day, as bars."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta

_DAYS = 90


@dataclass(frozen=True)
class Plot:
    bars: list[tuple[date, int]]  # one for each day, oldest first
    most: int


def activity(days: Mapping[str, int], today: date) -> Plot | None:
    """Up to today or, if that would show nothing, up to the last day with any work."""
    if not days:
        return None
    last = date.fromisoformat(max(days))
    end = today if 0 <= (today - last).days < _DAYS else last
    shown = (end - timedelta(days=ago) for ago in reversed(range(_DAYS)))
    bars = [(day, days.get(day.isoformat(), 0)) for day in shown]
    return Plot(bars, max(count for _, count in bars))
