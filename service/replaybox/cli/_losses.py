"""The summary's lines on the accidents that were undone, and the losses that were left alone."""

from collections.abc import Iterator, Sequence

from replaybox.cli._pasting import Rerun
from replaybox.cli._wording import COLUMNS, Report, fill, local_time, plural
from replaybox.core.text import one_line

_DESCRIBED = 4  # lines for the points; those that get none are named by number


def has_losses(report: Report) -> bool:
    return bool(report.get("loss") or _undone(report) or _left_alone(report))


def describe_losses(report: Report, rerun: Rerun) -> Iterator[str]:
    undone, left = _undone(report), _left_alone(report)
    room = max(_DESCRIBED - 2 * len(left), _DESCRIBED // 2)
    if (loss := report.get("loss")) and not undone:  # a stored report of release 0.1.0
        later = plural(loss["later_events"], "later event")
        yield from ("", f"This is the project just before a loss, without {later}:")
        undone = [loss]
    elif undone:
        yield from ("", f"Undid {plural(len(undone), 'accident')}:")
    yield from _rows(undone, "--keep", room)
    yield from _files(report.get("undone_files", []), undone)
    if refs := [ref["name"] for ref in report.get("undone_refs", [])]:
        yield from fill("Dropped commits are on:", refs)
    if left:
        yield from [] if undone else [""]
        yield (
            "Work also went here, and is not back:"
            if undone
            else "Work went here, and is not back:"
        )
        yield from _rows(left, "--undo", _DESCRIBED - min(2 * len(undone), room))
    if left or undone:
        flag, point = ("--undo", left[0]) if left else ("--keep", undone[0])
        unknown = ", with any others that `recover` was given" if rerun.flags is None else ""
        yield f"To decide one the other way, use its flag{unknown}:"
        yield f"  {rerun.write_overruling(flag, point['event'])}"
    named = {point["event"] for point in (*undone, *left)}
    if rest := [p for p in report.get("restore_points", []) if p["event"] not in named]:
        count = plural(len(rest), "more restore point" if named else "restore point")
        yield from [] if named else [""]
        yield f"The report lists {count}."


def _undone(report: Report) -> list[Report]:
    return [point for point in report.get("restore_points", []) if point.get("undone")]


def _left_alone(report: Report) -> list[Report]:
    """Accidents first, then the largest. One that was undone only in part is among them."""
    points = report.get("loss_candidates", [])
    left = [point for point in points if point != report.get("loss") or point.get("undone")]
    return sorted(left, key=lambda p: (p.get("verdict") != "accident", -p.get("lines", 0)))


def _rows(points: Sequence[Report], flag: str, room: int) -> Iterator[str]:
    for point in points[:room]:
        start, end = f"  event {point['event']}", f"  [{flag} {point['event']}]"
        if len(points) * 2 > room:
            yield f"{start}: {_shorten(point['reason'], COLUMNS - len(start + end) - 2)}{end}"
            continue
        if point.get("time"):
            start += f" ({local_time(point['time'])})"
        step, _, went = point["reason"].rpartition(": ")
        yield f"{start}: {one_line(step, COLUMNS - len(start) - 2)}" if step else start
        yield f"    {one_line(went, COLUMNS - len(end) - 4)}{end}"
    if rest := [str(point["event"]) for point in points[room:]]:
        yield from fill(f"  and [{flag} N] at events", rest, len(rest) + 1, 4)


def _shorten(reason: str, room: int) -> str:
    """A reason ends with what went, so the command before that gives way."""
    step, colon, went = reason.rpartition(": ")
    return one_line(one_line(step, max(room - len(colon + went), 20)) + colon + went, room)


def _files(files: Sequence[Report], undone: Sequence[Report]) -> Iterator[str]:
    def having(*actions: str) -> list[str]:
        return [file["path"] for file in files if file["action"] in actions]

    repairs = [name for point in undone for name in point.get("later_files", [])]
    for start, names in (
        ("Back:", having("restored", "merged")),
        ("Later changes gave way in:", [*repairs, *having("reverted", "removed")]),
        ("In conflict, with both sides between markers:", having("conflict")),
    ):
        if names:
            yield from fill(start, list(dict.fromkeys(names)))
