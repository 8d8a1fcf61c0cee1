"""Says what a replay would do with each event, and does none of it."""

from collections.abc import Callable

from msgspec.structs import replace

from replaybox.core.text import one_line
from replaybox.logs.events import Bash, Change, Status
from replaybox.logs.timeline import Timeline
from replaybox.plan.plan import Decision, Plan
from replaybox.replay.report import outline
from replaybox.replay.state.options import Options
from replaybox.replay.state.report_format import DecisionRow, Report, iso
from replaybox.replay.tools import foresee_tools

_APPLIED = Decision("execute", "what it states is applied, and what it only names is flagged")


def chosen_events(timeline: Timeline, options: Options) -> range:
    def first_at(time: float) -> int:
        later = (index for index, head in enumerate(timeline.heads) if head.time >= time)
        return next(later, len(timeline))

    stop = len(timeline) if options.cutoff is None else first_at(options.cutoff)
    stop = stop if options.until_index is None else min(stop, options.until_index)
    stop = min(stop, options.cutoff_event) if isinstance(options.cutoff_event, int) else stop
    start = max(options.from_index, 0 if options.start is None else first_at(options.start))
    return range(min(start, stop), stop)


def decision_row(timeline: Timeline, plan: Plan, index: int) -> DecisionRow:
    head, decision = timeline.heads[index], plan.decision(index)
    summary = head.path.removeprefix(f"{timeline.roots[0]}/")
    if head.kind is Bash and isinstance(event := timeline[index], Bash):
        summary = one_line(decision.command or event.command, 200)
    tool, time = head.kind.__name__, iso(head.time)
    if head.kind is Change and isinstance(change := timeline[index], Change):
        summary = one_line(change.command or change.tool, 200)
        if decision.action == "check":
            ran = change.status is not Status.DENIED
            decision = _APPLIED if ran else Decision("skip", "it was denied and never ran")
    return DecisionRow(
        index, time, tool, summary, decision.action, decision.reason, decision.source
    )


def classify_line(row: DecisionRow) -> str:
    return (
        f"CLASSIFY {row.event} {row.action} {row.tool} {row.summary} ({row.source}: {row.reason})"
    )


def dry_run(
    timeline: Timeline, plan: Plan, options: Options, trace: Callable[[str], None]
) -> Report:
    events = chosen_events(timeline, options)
    rows = [decision_row(timeline, plan, index) for index in events]
    for row in rows:
        trace(classify_line(row))
    report = outline(timeline.roots[0], len(timeline), events, options)
    return replace(
        report, dry_run=True, decisions=rows, tools=foresee_tools(timeline, plan, events)
    )
