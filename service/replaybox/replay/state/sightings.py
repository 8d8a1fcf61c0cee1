"""Gives evidence from outside the logs its place among their events."""

import bisect
import itertools
import math
import posixpath
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from msgspec import Struct, field
from msgspec.structs import replace

from replaybox.core.patterns import regex
from replaybox.core.tree import Entry, Tree
from replaybox.logs.events import Bash, Change
from replaybox.logs.timeline import Timeline
from replaybox.plan.plan import Plan
from replaybox.replay.state.options import Sighting, Unseen

_MAY_TAKE_ANY = regex(r"\b(rm|mv|git +(clean|reset|checkout|restore|stash))\b")
_AT_ONCE = 50  # events that may be under way together


class Shown(Struct):
    """All that a sighting of a folder shows, by absolute path."""

    root: str
    entries: Tree = field(default_factory=dict)
    unseen: dict[str, bool] = field(default_factory=dict)  # true if it was work, and is lost
    count: int = 0  # of the sightings that it sums up


class Schedule(Struct, dict=True):
    # By the number of the event that they come before, and then by time. They take no number.
    placed: dict[int, list[Sighting]] = field(default_factory=dict)
    trees: list[Sighting] = field(default_factory=list)  # all of folders, placed or not
    _shown: dict[str, Shown] = field(default_factory=dict)

    def shown(self, one: Sighting, root: str) -> Shown:
        """With the folder at `root`. Quick if they are asked for in order."""
        assert one.tree is not None
        shown = self._shown.get(one.path)
        if shown is None or shown.root != root or shown.count > one.tree.number + 1:
            shown = self._shown[one.path] = Shown(root)
        for earlier in self.trees[shown.count : one.tree.number + 1]:
            assert earlier.tree is not None
            for name, new in earlier.tree.changes.items() if earlier.path == one.path else ():
                shown.entries.pop(path := f"{root}/{name}", None)
                shown.unseen.pop(path, None)
                if isinstance(new, Entry):
                    shown.entries[path] = new
                elif new is not None:
                    shown.unseen[path] = new is Unseen.LOST
        shown.count = one.tree.number + 1
        return shown

    def shows_work_after(self, one: Sighting, is_disposable: Callable[[str], bool]) -> bool:
        assert one.tree is not None
        later = self._novelties[one.tree.number + 1 :]
        return any(not is_disposable(path) for paths in later for path in paths)

    @cached_property
    def _novelties(self) -> list[list[str]]:
        """For each sighting of a folder, the working files with content that none had before."""
        seen, found = {""}, []
        for one in self.trees:
            new = [(n, e) for n, e in _entries(one) if e.size and e.digest not in seen]
            seen.update(entry.digest for _, entry in new)
            found.append([f"{one.path}/{name}" for name, _ in new if "/.git/" not in f"/{name}/"])
        return found


def schedule(
    timeline: Timeline,
    plan: Plan,
    sightings: Iterable[Sighting],
    events: range,
    cutoff: float | None,
) -> Schedule:
    """Those that lie among or next to the events. The last place is `events.stop`."""
    found = Schedule()
    if not (ordered := sorted(sightings, key=lambda one: one.time)):
        return found
    begun = list(itertools.accumulate((head.time for head in timeline.heads), max))
    placer = _TreePlacer(timeline, plan)
    for one in ordered:
        one = replace(one, path=timeline.project.resolve(one.path))
        if one.tree is not None:
            found.trees.append(one := replace(one, tree=replace(one.tree, number=len(found.trees))))
            if not timeline.logs and len(found.trees) > events.stop:
                continue  # it is an event itself, and one that was cut off
            places = list(placer.place(one))
        else:
            place = bisect.bisect_right(begun, one.time)
            places = [(place - bool(place and _is_overtaken(timeline, place - 1, one)), one)]
        for place, part in places:
            if events.start <= place <= events.stop and (cutoff is None or one.time < cutoff):
                found.placed.setdefault(place, []).append(part)
    return found


def _entries(one: Sighting) -> Iterator[tuple[str, Entry]]:
    changes = one.tree.changes if one.tree else {}
    return ((name, entry) for name, entry in changes.items() if isinstance(entry, Entry))


def _is_overtaken(timeline: Timeline, index: int, one: Sighting) -> bool:
    """A call that waits for the user's leave takes effect at its end, not at its start."""
    event = timeline[index]
    if event.ended <= one.time:
        return False
    if isinstance(event, Bash | Change):
        named = posixpath.basename(one.path) in event.command
        return named or _MAY_TAKE_ANY.search(event.command) is not None
    return timeline.heads[index].path == one.path


class _TreePlacer:
    """A folder takes time to read, and the next step need not wait for that."""

    def __init__(self, timeline: Timeline, plan: Plan) -> None:
        self._timeline, self._plan, self._last = timeline, plan, 0

    @cached_property
    def _calls(self) -> dict[str, int]:
        return {entry.key: at for at, entry in reversed(list(enumerate(self._timeline.entries)))}

    @cached_property
    def _begun(self) -> list[float]:
        times = (max(entry.time, entry.order) for entry in self._timeline.entries)
        return list(itertools.accumulate(times, max))

    def _ended(self, index: int) -> float:
        entry = self._timeline.entries[index]
        return entry.result.time if entry.result else entry.time

    def place(self, one: Sighting) -> Iterator[tuple[int, Sighting]]:
        """It goes before the steps under way. Each file that they may have written goes after."""
        assert one.tree is not None
        tree, call = one.tree, self._calls.get(one.tree.call)
        if not self._timeline.logs:
            yield tree.number, one
            return
        place = bisect.bisect_right(self._begun, one.time)
        place -= bool(place and self._ended(place - 1) > one.time)
        result = None if call is None else self._timeline.entries[call].result
        if result and result.time < tree.ended:
            tree = replace(tree, waited_for=False)  # the hook gave up on it
        if call is not None and one.tree.waited_for:
            place = min(place, call)
        elif call is not None and result:
            # A call's result is logged only after its hooks.
            place, one = max(place, call + 1), replace(one, time=max(one.time, result.time))
        self._last = place = max(place, self._last)
        end = max(one.time, tree.ended)
        busy = list(self._under_way(place, end, call if tree.waited_for else None))
        heads, since, files = self._timeline.heads, math.inf, dict[str, float]()
        for at in busy:
            if heads[at].kind in (Bash, Change):
                since = min(since, self._begun[at])
            else:
                files.setdefault(heads[at].path, heads[at].time)
        in_flux = {
            name: entry
            for name, entry in (_entries(one) if busy else ())
            if entry.kind != "dir"
            if min(since, files.get(f"{one.path}/{name}", since)) <= entry.mtime_ns / 1e9 <= end
        }
        tree = replace(tree, calm=since == math.inf, in_flux=frozenset(in_flux))
        yield place, replace(one, tree=tree)
        for name, entry in in_flux.items():
            if entry.kind == "file":
                path, executable = f"{one.path}/{name}", bool(entry.mode & 0o100)
                yield busy[-1] + 1, Sighting(one.time, path, one.source, entry.digest, executable)

    def _under_way(self, place: int, end: float, waiting: int | None) -> Iterator[int]:
        """The steps from there on that change files, and may have begun by that time."""
        entries = self._timeline.entries
        held_up = None if waiting is None else (entries[waiting].log, entries[waiting].agent)
        for at in range(place, min(place + _AT_ONCE, len(entries))):
            kind, decision = self._timeline.heads[at].kind, self._plan.decision(at)
            begun = self._begun[at] if kind in (Bash, Change) else entries[at].time
            if begun <= end and (entries[at].log, entries[at].agent) != held_up:
                if decision.action == "execute" or decision.effectful or kind is Change:
                    yield at
