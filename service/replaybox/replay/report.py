"""Turns what a replay knows into its report."""

from msgspec import UNSET
from msgspec.structs import replace

from replaybox.core.tree import Tree, subtree
from replaybox.replay.commits.rows import describe_commits
from replaybox.replay.files import lines
from replaybox.replay.files.record import Doubt, Verdict
from replaybox.replay.loss.choice import is_accident, worth_telling
from replaybox.replay.overview import Flagged, group_files, rank_files
from replaybox.replay.state import report_format as rows
from replaybox.replay.state.checkpoint import Halt, RestorePoint
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.options import Options
from replaybox.replay.state.report_format import FileRow, Report, iso


def outline(root: str, total: int, events: range, options: Options) -> Report:
    window = rows.TimeWindow(iso(options.start), iso(options.cutoff))
    return Report(
        root=root, events=rows.EventRange(total, events.start, events.stop), window=window
    )


def describe_result(
    context: ReplayContext, end: int, tree: Tree, disabled: list[dict[str, str]], halt: Halt | None
) -> Report:
    """The report on the project before event `end`. `tree` is that project, made safe."""
    state, standins = context.state, context.state.standins
    files, flagged = _files(context, end, tree)
    for rank, name in enumerate(rank_files(flagged), 1):
        files[name].rank = rank
    cost: dict[str, list[str]] = {program: [] for program in standins.absent}
    for path, record in sorted(context.ledger.records.items()):
        for program in {doubt.program for doubt in record.doubts}.intersection(cost):
            cost[program] += [context.name(path)] if context.name(path) in files else []
    notes = list(state.remarks)
    if state.has_unknown_past and not state.commits.base:
        notes.append("The project held files that the logs did not make; others may never show.")
    events = range(context.events.start, end)
    return replace(
        outline(state.root, len(context.timeline), events, context.options),
        status="halted" if halt else "complete",
        halt=halt and rows.Stop(halt.event, halt.reason),
        files=files,
        overview=group_files(flagged),
        commits=sorted(describe_commits(context, end), key=lambda row: row.time or "~"),
        halts=[rows.HaltRow(one.event, one.reason, one.action) for one in state.halts],
        missing_programs=[rows.MissingProgram(*pair) for pair in cost.items()],
        assumed_harmless=[rows.AssumedHarmless(*pair) for pair in standins.assumed.items()],
        next_steps=[rows.NextStep(*pair) for pair in standins.restores.items()],
        notes=notes,
        advice=state.advice,
        damage=[rows.DamageRow(d.log, d.line, d.reason, d.lost) for d in context.timeline.damage],
        disabled=[rows.Disabled(**one) for one in disabled],
    )


def add_restore_points(report: Report, context: ReplayContext, loss: RestorePoint | None) -> Report:
    """`context` is the replay as it ended, which is past the loss."""
    points = [point for point in context.state.restore_points if point.lines or point.commits]
    others = [point for point in worth_telling(points) if point is not loss]
    return replace(
        report,
        loss=loss and _point(context, loss),
        loss_candidates=[_point(context, point) for point in others],
        restore_points=[_point(context, point) for point in points],
    )


def _point(context: ReplayContext, point: RestorePoint) -> rows.RestorePointRow:
    def count(number: int, noun: str) -> str:
        return f"{number} {noun}{'' if number == 1 else 's'}"

    lost = f"{count(len(point.lines), 'line')} in {count(len(point.paths), 'file')}"
    parts = [lost] if point.lines else []
    parts += [count(point.commits, "commit")] if point.commits else []
    later = [
        context.name(path)
        for path, record in sorted(context.ledger.records.items())
        if record.ended > context.timeline[point.event].ended and context.inside(path)
    ]
    return rows.RestorePointRow(
        point.event,
        iso(context.timeline.heads[point.event].time),
        f"{point.reason}: {' and '.join(parts)} lost",
        context.events.stop - point.event - 1,
        point.paths,
        "accident" if is_accident(point) else "meant",
        later,
    )


def _files(
    context: ReplayContext, end: int, result: Tree
) -> tuple[dict[str, FileRow], dict[str, Flagged]]:
    """A row for each file, and what the overview needs of those that are in doubt."""
    root, records = context.state.root, context.ledger.records
    made_safe = FileRow("replayed", "made while disabling git hooks", None)
    files = {name: made_safe for name, entry in result.items() if entry.kind != "dir"}
    tree, flagged = subtree(context.space.tree, root), {}
    for path in {*context.space.files(root), *filter(context.inside, records)}:
        name = context.name(path)
        folder = name == "." or (name in tree and tree[name].kind == "dir")
        if (said := context.verdict(path, end)) is None:
            continue
        if not folder or any(doubt.program for doubt in said.doubts):
            known = records[path].lines if path in records else None
            name = f"{name}/" if folder else name
            files[name] = _file(said, known or lines.KnownLines())
            if said.doubts:
                flagged[name] = Flagged(said, records[path].ended > 0, context.is_disposable(path))
    files = {name: files[name] for name in sorted(files) if ".git" not in name.split("/")}
    return files, {name: one for name, one in flagged.items() if name in files}


def _file(said: Verdict, known: lines.KnownLines) -> FileRow:
    row = FileRow(said.word, said.reason, said.event if said.event >= 0 else None)
    if said.doubts:
        row.doubts = list(map(_doubt, said.doubts))
    if said.word == "missing":
        row.fragments = [rows.Fragment(w.start, "\n".join(w.lines)) for w in lines.runs(known)]
        row.fragments += [rows.Fragment(None, text) for text in known.scraps]
    return row


def _doubt(doubt: Doubt) -> rows.DoubtRow:
    about = [str(aspect.name).lower() for aspect in doubt.about]
    return rows.DoubtRow(doubt.event, doubt.cause, about, doubt.message, doubt.program or UNSET)
