"""Times as people type them. A form that could mean two days, such as 01/02, is refused."""

import re
from datetime import UTC, date, datetime, timedelta

from replaybox.core.patterns import regex

_SPAN = r"(\d+(?:\.\d+)?|an? ) ?(s|sec|second|m|min|minute|h|hr|hour|d|day|w|week)s?(?![a-z])"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_DAY = regex(r"(?:(today|yesterday)|(\d{4})[-/.](\d\d?)[-/.](\d\d?))(?:t|,? (?:at )?|$)")
_CLOCK = regex(r"(\d\d?)(?=:| ?[ap]m)(:\d\d)?(:\d\d(?:\.\d+)?)? ?([ap]m)? ?(.*)")


def read_time(typed: str) -> datetime:
    words = " ".join(typed.lower().split()).strip("\"'")
    try:
        if re.fullmatch(rf"(?:{_SPAN} ?)+ ago", words):
            age = sum(
                (1 if count.startswith("a") else float(count)) * _SECONDS[unit[0]]
                for count, unit in re.findall(_SPAN, words)
            )
            return datetime.now(UTC) - timedelta(seconds=age)
        iso = _iso(re.sub(r" ?(?:utc|gmt)$", "z", words))
        return datetime.fromisoformat(iso.upper()).astimezone()
    except (ValueError, OverflowError):
        raise ValueError(
            f"cannot read {typed!r} as a time. Write 2026-05-29T13:20:00Z, "
            "'2026-05-29 13:20' (local time), 'yesterday 13:20' or '2h ago'."
        ) from None


def read_age(typed: str) -> datetime:
    """A time, or an age with or without "ago". A bare number has no unit, and is refused."""
    words = " ".join(typed.lower().split()).strip("\"'")
    try:
        return read_time(f"{words} ago" if re.fullmatch(rf"(?:{_SPAN} ?)+", words) else words)
    except ValueError:
        raise ValueError(
            f"cannot read {typed!r}. Write an age in hours, days or weeks, such as 30d, or a "
            "time, such as 2026-05-29 or 'yesterday 13:20'."
        ) from None


def read_exact_age(typed: str) -> datetime:
    """As `read_age`, for deleting: `m` could be minutes or months, and is refused."""
    if unclear := re.search(r"(\d+(?:\.\d+)?|\ban?\s)\s*ms?(?![a-z])", typed, re.IGNORECASE):
        raise ValueError(
            f"{unclear[0]!r} could mean minutes or months. Write days, such as 180d, or spell "
            "out minutes, such as 6min."
        )
    return read_age(typed)


def _iso(words: str) -> str:
    day, rest = date.today(), words
    if named := _DAY.match(words):
        rest = words[named.end() :] or "0:00"
        if named[2]:
            day = date(int(named[2]), int(named[3]), int(named[4]))
        elif named[1] == "yesterday":
            day -= timedelta(days=1)
    if not (clock := _CLOCK.fullmatch(rest)):
        return words
    hour, minute, second, half, zone = clock.groups("")
    hours = int(hour) % 12 + (12 if half == "pm" else 0) if half else int(hour)
    return f"{day}T{hours:02}{minute or ':00'}{second}{zone}"
