"""A report, as the few lines that a worried person needs. What to do next comes last."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from replaybox.cli._packages import PACKAGES
from replaybox.cli._pasting import Rerun
from replaybox.core.text import one_line

Report = Mapping[str, Any]

_SHOWN, _WIDTH = 5, 200
_FILE_VERDICTS = ("verified", "replayed", "doubtful", "missing")
_COMMIT_VERDICTS = {"proven": "with their original ids", "rebuilt": "rebuilt", "missing": "missing"}


def flagged(report: Report) -> list[tuple[str, Report]]:
    """The files that need a look, missing ones first."""
    files = report.get("files", {}).items()
    return [item for v in ("missing", "doubtful") for item in files if item[1]["verdict"] == v]


def summary(report: Report, rerun: Rerun, places: Sequence[str] = ()) -> Iterator[str]:
    root = report.get("root") or "the project"
    where = f" in {' and '.join(places)}" if places else ""
    if report["status"] == "complete":
        yield f"Recovered {root}{where}"
    else:
        yield f"Partly recovered {root}{where}"
    yield ""
    yield from _counts(report)
    yield from _restore_points(report, rerun)
    yield from _warnings(report)
    yield from _next(report)


def decisions(report: Report, *, listed: bool) -> Iterator[str]:
    """What a dry run prints: one line for each event, if `listed`, then the totals."""
    decided = report.get("decisions", [])
    for d in decided if listed else ():
        yield (
            f"CLASSIFY {d['event']} {d['action']} {d['tool']} {one_line(d['summary'], _WIDTH)}"
            f" ({d['source']}: {d['reason']})"
        )
    actions = Counter(d["action"] for d in decided)
    tally = ", ".join(f"{count} {action}" for action, count in actions.most_common())
    yield f"Dry run of {_plural(len(decided), 'event')}: {tally or 'none'}. Nothing was run."
    yield from _window(report)
    yield from _model(report)
    yield from _warnings(report)


def local_time(iso: str) -> str:
    return f"{datetime.fromisoformat(iso).astimezone():%Y-%m-%d %H:%M:%S %z}"


def _counts(report: Report) -> Iterator[str]:
    files = Counter(entry["verdict"] for entry in report.get("files", {}).values())
    tally = ", ".join(f"{files[v]} {v}" for v in _FILE_VERDICTS if files[v])
    yield f"  Files    {tally or 'none'}"
    commits = Counter(entry["verdict"] for entry in report.get("commits", []))
    tally = ", ".join(
        f"{commits[v]} {words}" for v, words in _COMMIT_VERDICTS.items() if commits[v]
    )
    yield f"  Commits  {tally or 'none'}"
    if events := report.get("events"):
        done = max(events["end"] - events["first"], 0)
        start = f", from event {events['first']}" if events["first"] else ""
        yield f"  Events   {done} of {events['total']} replayed{start}"
    yield from _window(report)
    yield from _model(report)
    if report.get("id"):
        yield f"  Job      {report['id']}"


def _window(report: Report) -> Iterator[str]:
    window = report.get("window") or {}
    if window.get("start"):
        yield f"  Start    {local_time(window['start'])}"
    if window.get("cutoff"):
        yield f"  Cutoff   {local_time(window['cutoff'])}"


def _model(report: Report) -> Iterator[str]:
    if used := report.get("classifier"):
        batches, tokens = used["batches"], used["tokens"]
        read = tokens["input"] + tokens["cache_write"] + tokens["cache_read"]
        yield (
            f"  Model    batches: {batches['cached']} cached, {batches['live']} live; tokens: "
            f"{read:,} in ({tokens['cache_read']:,} at the cached price), {tokens['output']:,} out"
        )


def _restore_points(report: Report, rerun: Rerun) -> Iterator[str]:
    loss = report.get("loss")
    others = [point for point in report.get("loss_candidates", []) if point != loss]
    if loss:
        yield from ("", f"The work was lost at {_moment(loss)}")
        later = _plural(loss["later_events"], "later event")
        yield f"This is the project just before that, without {later}."
        if files := loss.get("later_files"):
            yield f"Later work on these files is left out: {_name_a_few(files)}"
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
        count = _plural(len(rest), "more restore point" if named else "restore point")
        yield from ("", f"The report lists {count}.")


def _return_to(point: Report, rerun: Rerun) -> str:
    return "  " + rerun.write_command(point["time"], f"before-{point['event']}")


def _moment(loss: Report) -> str:
    when = f" ({local_time(loss['time'])})" if loss.get("time") else ""
    return f"event {loss['event']}{when}: {one_line(loss['reason'], _WIDTH)}"


def _warnings(report: Report) -> Iterator[str]:
    yield from _section(
        "Disabled, since it would run programs on this machine:",
        [f"{d['path']}: {d['what']}" for d in report.get("disabled", [])],
    )
    yield from _section(
        "Damage in the logs:",
        [
            f"{d['log']}, line {d['line']}: {d['reason']}"
            + ("" if d["lost"] else " (nothing lost)")
            for d in sorted(report.get("damage", []), key=lambda d: not d["lost"])
        ],
    )
    stopped_at = (report.get("halt") or {}).get("event")
    yield from _section(
        "Steps that did not go as logged:",
        [
            f"event {h['event']}: {one_line(h['reason'], _WIDTH)} ({h['action']})"
            for h in report.get("halts", [])
            if h["event"] != stopped_at
        ],
    )
    yield from _missing_programs(report)
    if assumed := [each["program"] for each in report.get("assumed_harmless", [])]:
        yield from ("", f"Skipped, and only assumed to write nothing: {_name_a_few(assumed)}")
    yield from _section("Notes:", report.get("notes", []))


def _missing_programs(report: Report) -> Iterator[str]:
    costly = [m for m in report.get("missing_programs", []) if m["files"]]
    costly.sort(key=lambda m: -len(m["files"]))
    yield from _section(
        "Programs that the sandbox lacks:",
        [
            f"{m['program']}, which may have changed {_plural(len(m['files']), 'file')}: "
            + _name_a_few(m["files"])
            for m in costly
        ],
    )
    names = (m["program"].rpartition("/")[2].lower() for m in costly)
    if packages := sorted({package for name in names for package in PACKAGES.get(name, ())}):
        yield "To add what Debian has, run this and recover again with the --image that it prints:"
        yield f"  replaybox image build --with {' '.join(packages)}"


def _next(report: Report) -> Iterator[str]:
    look = [
        f"{path} ({f['verdict']}): {one_line(f.get('reason', ''), _WIDTH)}"
        for path, f in flagged(report)
    ]
    yield from _section("Look at these files:", look)
    yield from _section(
        "Commands that were left for you to run in the project:",
        [
            f"{one_line(s['command'], _WIDTH)}  # {s['reason']}"
            for s in report.get("next_steps", [])
        ],
    )
    if not look and report.get("files") and report["status"] == "complete":
        yield ""
        yield "No file is doubtful or missing."


def _section(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield from ("", title, *(f"  {item}" for item in items[:_SHOWN]))
    if len(items) > _SHOWN:
        yield f"  and {len(items) - _SHOWN} more, in the report"


def _name_a_few(names: Sequence[str]) -> str:
    few = ", ".join(one_line(name, _WIDTH) for name in names[:_SHOWN])
    return f"{few} and {len(names) - _SHOWN:,} more" if len(names) > _SHOWN else few


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
