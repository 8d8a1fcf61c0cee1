"""Chooses the restore point that the result ends before. Pure."""

from collections.abc import Iterable

from replaybox.replay.state.checkpoint import RestorePoint

NEARLY_ALL = 0.9  # of the project's lines
MOST = 0.5
SOME = 0.1
MANY_LINES = 200
FEW_LINES = 20
OUTGROWN = 3  # times as much new work since


def choose(points: Iterable[RestorePoint]) -> RestorePoint | None:
    """The accident that left the most work behind it, if there is one."""
    return max(filter(is_accident, points), key=lambda p: (p.total, -p.event), default=None)


def is_accident(point: RestorePoint) -> bool:
    lost = len(point.lines)
    share = lost / max(point.total + point.unseen, 1)
    if point.made_up or point.later >= max(OUTGROWN * lost, MANY_LINES):
        return False
    if point.alarm:
        return share >= SOME or lost >= FEW_LINES or point.repository
    if point.asked:
        return False
    several = len(point.paths) > 1
    if share >= NEARLY_ALL and (several or point.later <= 0):
        return True
    much = several and (share >= MOST or lost >= MANY_LINES)
    much |= point.commits >= 2 and share >= SOME
    history = point.repository and point.commits >= 2
    return ((much and point.swept) or history) and point.later < max(lost, FEW_LINES)


def is_notable(point: RestorePoint) -> bool:
    lost = len(point.lines)
    return point.repository or lost >= FEW_LINES or lost >= SOME * point.total > 0


def worth_telling(points: Iterable[RestorePoint]) -> list[RestorePoint]:
    lasting = (c for c in points if not c.made_up and is_notable(c))
    return [c for c in lasting if c.repository or len(c.lines) > 2]
