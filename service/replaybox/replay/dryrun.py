"""Says what a replay would do with each event, and does none of it."""

from collections.abc import Callable

from replaybox.logs.events import Bash
from replaybox.logs.timeline import Timeline
from replaybox.plan.plan import Plan
from replaybox.replay.bash.commands import brief
from replaybox.replay.report import Json, iso, outline
from replaybox.replay.state.options import Options


def chosen_events(timeline: Timeline, options: Options) -> range:
    def first_at(time: float) -> int:
        later = (index for index, head in enumerate(timeline.heads) if head.time >= time)
        return next(later, len(timeline))

    stop = len(timeline) if options.cutoff is None else first_at(options.cutoff)
    stop = stop if options.until_index is None else min(stop, options.until_index)
    start = max(options.from_index, 0 if options.start is None else first_at(options.start))
    return range(min(start, stop), stop)


def decision_row(timeline: Timeline, plan: Plan, index: int) -> Json:
    head, decision = timeline.heads[index], plan.decision(index)
    summary = head.path.removeprefix(f"{timeline.roots[0]}/")
    if head.kind is Bash and isinstance(event := timeline[index], Bash):
        summary = brief(decision.command or event.command, 200)
    return {
        "event": index,
        "time": iso(head.time),
        "tool": head.kind.__name__,
        "summary": summary,
        "action": decision.action,
        "reason": decision.reason,
        "source": decision.source,
    }


def classify_line(row: Json) -> str:
    return "CLASSIFY {event} {action} {tool} {summary} ({source}: {reason})".format(**row)


def dry_run(timeline: Timeline, plan: Plan, options: Options, trace: Callable[[str], None]) -> Json:
    events = chosen_events(timeline, options)
    rows = [decision_row(timeline, plan, index) for index in events]
    for row in rows:
        trace(classify_line(row))
    report = outline(timeline.roots[0], len(timeline), events, options)
    return report | {"dry_run": True, "decisions": rows}
