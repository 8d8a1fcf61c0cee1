"""Turns what a replay knows into its report."""

from msgspec import UNSET
from msgspec.structs import replace

from replaybox.core.text import one_line
from replaybox.core.tree import Tree, subtree
from replaybox.replay.autorun import find_autorun
from replaybox.replay.commits.rows import describe_commits
from replaybox.replay.ending import Ending
from replaybox.replay.files import lines
from replaybox.replay.files.record import Doubt, Verdict
from replaybox.replay.loss.judge import Judged
from replaybox.replay.next_steps import find_next_steps
from replaybox.replay.overview import Flagged, group_files, rank_files
from replaybox.replay.state import report_format as rows
from replaybox.replay.state.checkpoint import Halt
from replaybox.replay.state.context import ReplayContext
from replaybox.replay.state.options import Options
from replaybox.replay.state.points import Sign
from replaybox.replay.state.report_format import FileRow, Report, iso
from replaybox.replay.tools import describe_tools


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
        tools=list(describe_tools(context, files)),
        assumed_harmless=[rows.AssumedHarmless(*pair) for pair in standins.assumed.items()],
        next_steps=list(find_next_steps(context)),
        notes=notes,
        advice=state.advice,
        damage=[rows.DamageRow(d.log, d.line, d.reason, d.lost) for d in context.timeline.damage],
        disabled=[rows.Disabled(**one) for one in disabled],
        runs_programs=list(find_autorun(tree, context.space.content)),
    )


def add_restore_points(report: Report, ended: Ending) -> Report:
    undone, points = ended.undone, [_point(ended, one) for one in ended.judged]
    return replace(
        report,
        loss=next((row for row in points if row.undone), None),
        restore_points=points,
        loss_candidates=[
            row
            for row in points
            if row.event in undone.offered
            or (row.in_effect and not row.undone and (row.large or row.verdict == "accident"))
        ],
        undone_files=[undone.files[name] for name in sorted(undone.files)],
        undone_refs=undone.refs,
    )


def _point(ended: Ending, judged: Judged) -> rows.RestorePointRow:
    def count(number: int, noun: str) -> str:
        return f"{number} {noun}{'' if number == 1 else 's'}"

    context, point, lost = ended.context, judged.point, sum(judged.point.lost.values())
    parts = [f"{count(lost, 'line')} in {count(len(point.lost), 'file')}"] if lost else []
    parts += [count(len(point.commits), "commit")] if point.commits else []
    heads, undone = context.timeline.heads, judged.accident and point.event in ended.undone.events
    logged = point.event < len(heads)
    tool = heads[point.event].kind.__name__ if logged and not point.has(Sign.UNSEEN) else ""
    return rows.RestorePointRow(
        event=point.event,
        time=iso(point.time or (heads[point.event].time if logged else None)),
        reason=f"{point.reason}: {' and '.join(parts)} lost",
        later_events=max(context.events.stop - point.event - 1, 0),
        files=list(point.lost),
        verdict="accident" if judged.accident else "meant",
        later_files=sorted(set(ended.undone.repairs.get(point.event, ()))),
        why=judged.why,
        command=point.command or tool,
        request=one_line(ended.requests.get(point.event, "")[:2000], 300),
        lines=lost,
        commits=[rows.DroppedCommit(*pair) for pair in point.commits],
        edit=point.has(Sign.EDIT),
        large=judged.is_large,
        in_effect=judged.in_effect or undone,
        undone=undone,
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
