"""Gives evidence from outside the logs its place among their events."""

import bisect
import itertools
import posixpath
import re
from collections.abc import Iterable
from typing import TypeAlias

from msgspec.structs import replace

from replaybox.logs.events import Bash, Change
from replaybox.logs.timeline import Timeline
from replaybox.replay.state.options import Sighting

_MAY_TAKE_ANY = re.compile(r"\b(rm|mv|git +(clean|reset|checkout|restore|stash))\b")

# By the number of the event that they come before, and then by time. They take no number.
Schedule: TypeAlias = dict[int, list[Sighting]]


def schedule(
    timeline: Timeline, sightings: Iterable[Sighting], events: range, cutoff: float | None
) -> Schedule:
    """Those that lie among or next to the events. The last place is `events.stop`."""
    found: Schedule = {}
    if not (ordered := sorted(sightings, key=lambda one: one.time)):
        return found
    begun = list(itertools.accumulate((head.time for head in timeline.heads), max))
    for one in ordered:
        one = replace(one, path=timeline.project.resolve(one.path))
        place = bisect.bisect_right(begun, one.time)
        if place and _is_overtaken(timeline, place - 1, one):
            place -= 1
        if events.start <= place <= events.stop and (cutoff is None or one.time < cutoff):
            found.setdefault(place, []).append(one)
    return found


def _is_overtaken(timeline: Timeline, index: int, one: Sighting) -> bool:
    """A call that waits for the user's leave takes effect at its end, not at its start."""
    event = timeline[index]
    if event.ended <= one.time:
        return False
    if isinstance(event, Bash | Change):
        named = posixpath.basename(one.path) in event.command
        return named or _MAY_TAKE_ANY.search(event.command) is not None
    return timeline.heads[index].path == one.path
