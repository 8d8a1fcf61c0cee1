"""A report, as the few lines that a worried person needs. What to do next comes last."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from replaybox.cli._packages import PACKAGES

Report = Mapping[str, Any]

_SHOWN = 5
_FILE_VERDICTS = ("verified", "replayed", "doubtful", "missing")
_COMMIT_VERDICTS = {"proven": "with their original ids", "rebuilt": "rebuilt", "missing": "missing"}


def flagged(report: Report) -> list[tuple[str, Report]]:
    """The files that need a look, missing ones first."""
    files = report.get("files", {}).items()
    return [item for v in ("missing", "doubtful") for item in files if item[1]["verdict"] == v]


def summary(report: Report, places: Sequence[str] = ()) -> Iterator[str]:
    root = report.get("root") or "the project"
    where = f" in {' and '.join(places)}" if places else ""
    if report["status"] == "complete":
        yield f"Recovered {root}{where}"
    else:
        yield f"Partly recovered {root}{where}"
    yield ""
    yield from _counts(report)
    yield from _loss(report)
    yield from _warnings(report)
    yield from _next(report)


def decisions(report: Report, *, listed: bool) -> Iterator[str]:
    """What a dry run prints: one line for each event, if `listed`, then the totals."""
    decided = report.get("decisions", [])
    for d in decided if listed else ():
        yield (
            f"CLASSIFY {d['event']} {d['action']} {d['tool']} {_short(d['summary'])}"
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


def _loss(report: Report) -> Iterator[str]:
    if loss := report.get("loss"):
        yield ""
        yield f"The work was lost at {_moment(loss)}"
        later = _plural(loss["later_events"], "later event")
        yield f"This is the project just before that, without {later}."
        yield "To replay everything instead, recover again with --cutoff none."
    others = [c for c in report.get("loss_candidates", []) if c != loss]
    yield from _section("Work may also have been lost at:", [_moment(c) for c in others])


def _moment(loss: Report) -> str:
    when = f" ({local_time(loss['time'])})" if loss.get("time") else ""
    return f"event {loss['event']}{when}: {_short(loss['reason'])}"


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
            f"event {h['event']}: {_short(h['reason'])} ({h['action']})"
            for h in report.get("halts", [])
            if h["event"] != stopped_at
        ],
    )
    yield from _missing_programs(report)
    yield from _section("Notes:", report.get("notes", []))


def _missing_programs(report: Report) -> Iterator[str]:
    costly = [m for m in report.get("missing_programs", []) if m["files"]]
    costly.sort(key=lambda m: -len(m["files"]))
    yield from _section(
        "Programs that the sandbox lacks:",
        [
            f"{m['program']}, which may have changed {_plural(len(m['files']), 'file')}: "
            + _short(", ".join(m["files"][:3] + (["..."] if len(m["files"]) > 3 else [])))
            for m in costly
        ],
    )
    names = (m["program"].rpartition("/")[2].lower() for m in costly)
    if packages := sorted({package for name in names for package in PACKAGES.get(name, ())}):
        yield "To add what Debian has, run this and recover again with the --image that it prints:"
        yield f"  replaybox image build --with {' '.join(packages)}"


def _next(report: Report) -> Iterator[str]:
    look = [
        f"{path} ({f['verdict']}): {_short(f.get('reason', ''))}" for path, f in flagged(report)
    ]
    yield from _section("Look at these files:", look)
    yield from _section(
        "Commands that were left for you to run in the project:",
        [f"{_short(s['command'])}  # {s['reason']}" for s in report.get("next_steps", [])],
    )
    if not look and report.get("files") and report["status"] == "complete":
        yield ""
        yield "No file is doubtful or missing."


def _section(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield from ("", title, *(f"  {item}" for item in items[:_SHOWN]))
    if len(items) > _SHOWN:
        yield f"  and {len(items) - _SHOWN} more, in the report"


def _short(text: str) -> str:
    return text if len(text) <= 200 else text[:197] + "..."


def _plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"
