"""The report's rows on programs that can be fetched."""

from collections.abc import Iterator, Mapping, Sequence

from replaybox.logs.events import Bash, Write
from replaybox.logs.timeline import Timeline
from replaybox.plan.plan import Plan
from replaybox.replay.files.record import Cause
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.report_format import FileRow, ToolRow
from replaybox.shell.fetchable import FORMATTERS, RESOLVERS, runs_whole
from replaybox.shell.footprint import Footprint, footprint, script_footprints
from replaybox.shell.tasks import announced_task, find_task

_MAX_NESTING = 5


def describe_tools(context: ReplayContext, files: Mapping[str, FileRow]) -> Iterator[ToolRow]:
    """Each that ran, and each that could have settled one of these files."""
    doubts = {
        path: record.doubts
        for path, record in sorted(context.ledger.records.items())
        if record.doubts and (row := files.get(context.name(path))) and row.doubts
    }
    for name, use in sorted(context.state.standins.tools.items()):
        made = [
            context.name(path)
            for path, found in doubts.items()
            if any((doubt.cause, doubt.program) == (Cause.REGENERATED, name) for doubt in found)
        ]
        awaited = [
            context.name(path)
            for path, event in sorted(use.awaited.items())
            if any(
                doubt.event >= event and doubt.program and doubt.cause is not Cause.REGENERATED
                for doubt in doubts.get(path, ())
            )
            and not context.is_disposable(path)
        ]
        wanted = sorted(set(filter(None, use.versions.values())))
        if use.versions:
            yield ToolRow(name, "ran", list(use.versions), wanted, made, awaited, use.problem)
        elif use.problem:
            yield ToolRow(name, "unavailable", could_settle=awaited, reason=use.problem)
        elif awaited and context.toolbox is None:
            yield ToolRow(name, "not_fetched", could_settle=awaited)


def foresee_tools(timeline: Timeline, plan: Plan, events: range) -> list[ToolRow]:
    """What the commands call for. With no tree, a task is known only if the logs show its text."""
    finder = _Finder()
    for index in events:
        head = timeline.heads[index]
        if head.kind is Write and head.path.endswith(("/package.json", "/Makefile")):
            if isinstance(write := timeline[index], Write):
                finder.tasks[write.path] = write.content.encode()
        elif head.kind is Bash and plan.decision(index).action == "execute":
            if isinstance(event := timeline[index], Bash):
                finder.read(event, event.script or event.command, event.cwd)
    return [ToolRow(name, "not_fetched") for name in sorted(finder.names)]


class _Finder:
    def __init__(self) -> None:
        self.names: set[str] = set()
        self.tasks: dict[str, bytes] = {}

    def read(self, event: Bash, text: str, start: str, depth: int = 0) -> None:
        def judge(argv: Sequence[str], cwd: str, command: str) -> list[Footprint]:
            task = find_task(argv, cwd, self.tasks.get)
            task = task or announced_task(argv, cwd, command, event.output)
            if task and depth < _MAX_NESTING:
                self.read(event, task.command, task.cwd, depth + 1)
            run = footprint(argv, cwd).formats
            formatter = FORMATTERS.get(run.tool) if run and run.fixes else None
            self.names.update(filter(None, (formatter, runs_whole(argv))), RESOLVERS & {argv[0]})
            return []

        script_footprints(text, start, judge=judge)
