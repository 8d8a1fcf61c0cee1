"""Completes a restore point that the first release stored, which kept only the lines that went."""

from replaybox.replay.loss.work import Work, kept_tips, reachable
from replaybox.replay.state.points import RestorePoint, Sign


def complete(work: Work, point: RestorePoint) -> None:
    if not point.has(Sign.UNMEASURED):
        return
    point.signs &= ~Sign.UNMEASURED
    context, then = work.context, work.moment(point.moment).tree
    pooled = frozenset(point.absent.pop("", ()))
    gone = (context.name(path) for path in work.files(then) if context.space.kind(path) is None)
    point.after = dict.fromkeys([*point.lost, *gone])
    for name in point.lost:
        lines = work.lines(then.get(work.path(name))) & pooled
        point.absent[name] = sorted(work.not_in_tree(lines))
        point.lost[name] = max(len(lines), 1)
        if not point.absent[name]:
            del point.absent[name]
    old, kept = work.repository(then), reachable(context.repository())
    if old and point.has(Sign.COMMITS):
        point.tips = {ref: tip for ref, tip in kept_tips(old).items() if tip not in kept}
        dropped = list(old.ancestry(point.tips.values(), kept))[::-1]
        point.commits = [(name, c.subject) for name in dropped if (c := old.commit(name))]
