"""Reads what follows a restore point: does it go looking for what went, or get on?"""

from bisect import bisect_left
from collections.abc import Iterable
from itertools import takewhile

from msgspec import Struct, field

from replaybox.logs.events import Write
from replaybox.replay.loss import words
from replaybox.replay.loss.turns import Turn, Turns, Written
from replaybox.replay.loss.work import lines_of
from replaybox.replay.state.points import RestorePoint, Sign

NEAR = 3  # prompts within which a weak sign counts
_EXPLAINED = Sign.ASKED | Sign.FRESH | Sign.SCRATCH | Sign.ELSEWHERE


class Reaction(Struct):
    why: str = ""  # the first sign of looking, if there is one
    looking: list[range] = field(default_factory=list)  # with no other work after them
    rewritten: dict[str, int] = field(default_factory=dict)  # lost files, by the first repair
    last_work: int = -1  # where the last turn with other work begins
    works_after: bool = False  # there is other work, in its own turn or a later one

    def was_gone_on_from(self, event: int) -> bool:
        return self.last_work > event


def read_reaction(turns: Turns, point: RestorePoint, *, vague: bool = True) -> Reaction:
    """A `vague` sign does not say which loss it is about."""
    found, own = Reaction(), turns.number(point.event)
    # What only evidence shows happened before the prompt of the turn that shows it.
    noticed = point.has(Sign.UNSEEN) and point.event == point.last and not point.command
    gone = _with_folders(point.lost)
    for number in _telling(turns, point, own):
        distance, turn = number - own, turns.all[number]
        since = turn.span.start if distance or noticed else point.event + 1
        since = point.event if point.has(Sign.DATED) and not distance else since
        seen = _Stretch(point, gone, turn, since, vague=vague)
        idle_after = distance == 1 and own >= max(turns.writing[-1:], default=own)
        why = seen.looks(max(distance, noticed), idle_after=idle_after)
        for one in seen.written if why else seen.rewrites:
            if one.name in point.after:
                found.rewritten.setdefault(one.name, one.event)
        if why:
            found.why = found.why or why
            found.looking.append(range(seen.start, turn.span.stop))
        elif len(seen.written) > len(seen.rewrites):
            found.works_after, found.last_work = True, turn.span.start
            found.looking.clear()
    return found


def _telling(turns: Turns, point: RestorePoint, own: int) -> list[int]:
    """The turns from `own` on that can change the reaction, so that its cost is not the log's.

    Past `NEAR`, only one that regrets can look for anything. Of the others, the first to write
    each file anew counts, and the last with other work.
    """
    far = min(own + NEAR + 1, len(turns.all))
    found = {*range(own, far), *turns.regretting[bisect_left(turns.regretting, far) :]}
    replaced = {name for name in point.after if _is_replaced(point, name)}
    for name in replaced:
        numbers = turns.writing_whole.get(name, [])
        first = bisect_left(numbers, far)
        found.update(numbers[first : first + 1])
    for number in takewhile(lambda number: number >= far, reversed(turns.writing)):
        turn = turns.all[number]
        if not (turn.regrets or all(one.whole and one.name in replaced for one in turn.written)):
            found.add(number)
            break
    return sorted(found)


def _is_replaced(point: RestorePoint, name: str) -> bool:
    """Writing a file that was only set back is work on it, and no repair."""
    return name in point.after and (point.after[name] is None or not point.has(Sign.RESET))


def _with_folders(names: Iterable[str]) -> set[str]:
    found = set[str]()
    for name in names:
        found.add(".")
        while name and name not in found:
            found.add(name)
            name = name.rpartition("/")[0]
    return found


class _Stretch:
    """One turn, or what is left of the point's own, as it bears on the point."""

    def __init__(
        self, point: RestorePoint, gone: set[str], turn: Turn, since: int, *, vague: bool
    ) -> None:
        self._point, self._gone, self._turn, self._vague = point, gone, turn, vague
        self._said = turn.said if since <= turn.span.start else ""
        self.written = [one for one in turn.written if one.event >= since]
        self.rewrites = [one for one in self.written if one.whole and _is_replaced(point, one.name)]
        self._searches = [index for index in turn.searches if index >= since]
        self._misses = [i for i, name in turn.misses if i >= since and self._went(name)]
        sought = [*self._searches, *self._misses]
        self.start = since if self._said else min(sought, default=since)

    def looks(self, distance: int, *, idle_after: bool) -> str:
        """Why this is looking for what went; empty if it is not. `distance` counts prompts."""
        point, said, near = self._point, self._said, distance <= NEAR
        others = [
            one for one in self.written if one.event >= self.start and not self._went(one.name)
        ]
        edits = [one for one in self.written if one.event >= self.start and not one.whole]
        idle = not others and not edits
        if point.has(Sign.EDIT) and not point.has(Sign.GUTTED):
            if not point.has(Sign.CUT) or any(self._went(one.name) for one in self.written):
                return ""  # edits are changed back all the time
        regrets = bool(said) and self._turn.regrets
        names = (near or regrets) and any(words.mentions(said, label) for label in point.labels)
        if names and regrets and (not others or self.rewrites or self._misses or self._searches):
            return "a prompt asks after it"
        stops = self._vague and (not self.written or self.rewrites or self._misses)
        if distance == 1 and regrets and stops:
            return "the next prompt asks after it"
        if point.has(Sign.EDIT):
            return self._looks_past_edit(distance, names=names, idle_after=idle_after)
        about = names or (self._vague and (distance <= 1 or regrets))
        if self._searches and about and (idle or self.rewrites):
            return "what follows searches for lost work"
        if not near or point.has(_EXPLAINED):
            return ""
        if self._misses and (idle or (self.rewrites and all(one.whole for one in others))):
            return "what follows tries to read it"
        # People also speak of a file that they have just removed themselves.
        if names and not (self.written or self._commits() or point.has(Sign.UNSEEN)):
            return "a prompt asks after it"
        if said and self.rewrites and all(one.whole for one in others):
            if not point.has(Sign.UNSEEN) or len(self.rewrites) > 1 or self._retypes():
                return "what follows writes it anew"
        return ""

    def _looks_past_edit(self, distance: int, *, names: bool, idle_after: bool) -> str:
        point = self._point
        if distance != 1 or not point.has(Sign.GUTTED) or self._commits():
            return ""
        if self._retypes():
            return "what follows writes it anew"
        if idle_after and not point.has(Sign.ASKED | Sign.UNSEEN):
            if names or (self._vague and not words.is_short(self._said)):
                return "the next prompt stops the work"
        return ""

    def _went(self, name: str) -> bool:
        return name in self._gone

    def _commits(self) -> bool:
        return any(index in self._turn.context.plan.commits for index in self._turn.commands)

    def _retypes(self) -> bool:
        return any(map(self._brings_back, self.rewrites))

    def _brings_back(self, one: Written) -> bool:
        point, call = self._point, self._turn.context.timeline[one.event]
        if not isinstance(call, Write) or not (count := point.lost.get(one.name)):
            return False
        absent = point.absent.get(one.name, ())
        back = count - len(absent) + len(lines_of(call.content.encode()).intersection(absent))
        return 0.3 * count <= back < count
