"""Counts, lists and times, as the summary words them."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from replaybox.core.text import one_line

Report = Mapping[str, Any]

COLUMNS = 100
_SHOWN, _LONGEST = 5, 200


def local_time(iso: str) -> str:
    return f"{datetime.fromisoformat(iso).astimezone():%Y-%m-%d %H:%M:%S %z}"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def shorten(text: str) -> str:
    return one_line(text, _LONGEST)


def name_a_few(names: Sequence[str]) -> str:
    few = ", ".join(map(shorten, names[:_SHOWN]))
    return f"{few} and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else few


def fill(start: str, names: Sequence[str], most: int = 1, indent: int = 2) -> list[str]:
    """`start` and as many names as fit in `most` lines, then a count of the others.

    The first name is always there, without its beginning if it is too long.
    """
    lines = [start]
    for number, name in enumerate(names):
        left = len(names) - number - 1
        more = f" and {left:,} more" if left else ""
        comma = "," if number else ""
        is_last = len(lines) == most
        fits = len(f"{lines[-1]}{comma} {name}{more if is_last else ','}") <= COLUMNS
        if not fits and is_last and number:
            lines[-1] += f" and {left + 1:,} more"
            break
        lines[-1] += comma
        if not fits and not is_last:
            lines.append(" " * (indent - 1))
        room = max(COLUMNS - len(f"{lines[-1]} {more if len(lines) == most else ','}"), 20)
        lines[-1] += f" {name}" if len(name) <= room else f" …{name[1 - room :]}"
    return lines
