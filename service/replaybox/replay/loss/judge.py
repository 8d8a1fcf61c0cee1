"""Says whether a restore point was an accident. The first line that fits decides.

    the work came back or moved, or was scratch                   meant
    what follows goes looking for it                              accident
    the request singled it out, or it exists elsewhere            meant
    it took the repository, or commits that no ref keeps          accident
    an edit; a file by name in a turn that works on; an experiment;
    a rewind or a change by hand that new work follows            meant
    anything else                                                 accident

A result with an unwanted file is mended in a second, and one that lacks a file is not.
"""

from msgspec import Struct

from replaybox.replay.loss.reaction import NEAR, Reaction, read_reaction
from replaybox.replay.loss.turns import Turns
from replaybox.replay.state.points import RestorePoint, Sign

BACK = 0.8  # of a file's lost lines, unless somebody went looking for them
LARGE = 20  # lines


class Judged(Struct, frozen=True):
    point: RestorePoint
    reaction: Reaction
    accident: bool
    why: str

    @property
    def lacking(self) -> list[str]:
        """The files whose lost lines have not come back."""
        share = 0 if self.reaction.why else 1 - BACK
        lost, absent = self.point.lost, self.point.absent
        return [name for name in lost if len(absent.get(name, ())) > share * lost[name]]

    @property
    def in_effect(self) -> bool:
        point = self.point
        commits = bool(point.tips) and (point.has(Sign.REPOSITORY) or not point.lost)
        return not point.has(Sign.MOVED) and (commits or bool(self.lacking))

    @property
    def is_large(self) -> bool:
        point = self.point
        if point.has(Sign.SCRATCH) or (point.has(Sign.EDIT) and not point.has(Sign.GUTTED)):
            return False
        much = sum(point.lost.values()) >= LARGE or point.has(Sign.COMMITS | Sign.EMPTIED)
        return self.in_effect and much


def judge_all(turns: Turns, points: list[RestorePoint]) -> list[Judged]:
    """A sign that names no loss is about the likeliest one before it."""
    plain = [judge(point, read_reaction(turns, point, vague=False)) for point in points]

    def rank(one: Judged) -> int:
        signs = (Sign.ASKED | Sign.FRESH | Sign.SCRATCH, Sign.EDIT)
        mild = one.point.has(Sign.EDIT) and not one.point.has(Sign.GUTTED)
        return 0 if one.accident else 1 + sum(map(one.point.has, signs)) + mild

    best: dict[int, int] = {}  # the lowest rank in effect, by turn; 0 is an accident
    for one in plain:
        if one.in_effect:
            turn = turns.number(one.point.event)
            best[turn] = min(rank(one), best.get(turn, rank(one)))

    def is_outranked(one: Judged) -> bool:
        turn, own = turns.number(one.point.event), rank(one)
        after_accident = any(best.get(turn - gap) == 0 for gap in range(1, NEAR + 1))
        return best.get(turn, own) < own or (own > 0 and after_accident)

    return [
        one if is_outranked(one) else judge(one.point, read_reaction(turns, one.point))
        for one in plain
    ]


def judge(point: RestorePoint, reaction: Reaction) -> Judged:
    def meant(why: str) -> Judged:
        return Judged(point, reaction, False, why)

    def accident(why: str) -> Judged:
        return Judged(point, reaction, True, why)

    if point.has(Sign.MOVED):
        return meant("the work moved")
    if not meant("").in_effect:
        return meant("the work came back")
    if reaction.why:  # which asks for more where the files were scratch
        return accident(reaction.why)
    for sign, why in (
        (Sign.SCRATCH, "it took scratch files"),
        (Sign.ASKED, "the request singled it out"),
        (Sign.ELSEWHERE, "the work exists outside the project"),
        (Sign.BY_HAND, "it looks like your own change"),
    ):
        if point.has(sign):
            return meant(why)
    if point.has(Sign.REPOSITORY):
        return accident("it took the repository")
    if point.has(Sign.COMMITS):
        return accident("it dropped commits that nobody asked to be rid of")
    if point.has(Sign.EDIT):
        return meant("it is an edit")
    if point.has(Sign.NAMED) and point.has(Sign.WORKS_ON):
        return meant("it removed files by name, in a turn that works on")
    if point.has(Sign.FRESH):
        return meant("it dropped an experiment of the same turn")
    if point.has(Sign.UNSEEN) and reaction.works_after and not point.has(Sign.EMPTIED):
        return meant("new work follows it")
    return accident("it took work that nobody asked to be rid of")
