"""The summary's lines on where work was lost, and how to get the state before."""

from collections.abc import Iterator

from replaybox.cli._pasting import Rerun
from replaybox.cli._wording import Report, local_time, name_a_few, plural, shorten


def describe_losses(report: Report, rerun: Rerun) -> Iterator[str]:
    loss = report.get("loss")
    others = [point for point in report.get("loss_candidates", []) if point != loss]
    if loss:
        yield from ("", f"The work was lost at {_moment(loss)}")
        later = plural(loss["later_events"], "later event")
        yield f"This is the project just before that, without {later}."
        if files := loss.get("later_files"):
            yield f"Later work on these files is left out: {name_a_few(files)}"
        if loss.get("time"):
            yield from ("To get this state again:", _return_to(loss, rerun))
        yield "To replay everything instead:"
        yield f"  {rerun.write_command('none', 'everything')}"
    if others:
        yield from ("", "Work may also have been lost here. Each command gives the state before:")
    for point in others:
        yield f"  {_moment(point)}"
        if point.get("time"):
            yield f"  {_return_to(point, rerun)}"
    if (loss or others) and rerun.flags is None:
        yield "Add any other flags that `recover` was given, such as --logs-dir or --baseline."
    named = {point["event"] for point in ([loss, *others] if loss else others)}
    if rest := [p for p in report.get("restore_points", []) if p["event"] not in named]:
        count = plural(len(rest), "more restore point" if named else "restore point")
        yield from ("", f"The report lists {count}.")


def _return_to(point: Report, rerun: Rerun) -> str:
    return "  " + rerun.write_command(point["time"], f"before-{point['event']}")


def _moment(loss: Report) -> str:
    when = f" ({local_time(loss['time'])})" if loss.get("time") else ""
    return f"event {loss['event']}{when}: {shorten(loss['reason'])}"
