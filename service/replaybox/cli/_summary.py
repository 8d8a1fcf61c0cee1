"""A report, as the one screen that a worried person needs. What to do next comes last."""

from collections import Counter
from collections.abc import Iterator, Sequence

from replaybox.cli._flagged import describe_flagged, find_groups
from replaybox.cli._losses import describe_losses, has_losses
from replaybox.cli._packages import PACKAGES
from replaybox.cli._pasting import Rerun, write_command, write_local_command
from replaybox.cli._tools import describe_foreseen, describe_tools, find_awaited
from replaybox.cli._wording import Report, fill, local_time, plural, shorten
from replaybox.core.text import one_line

_SCREEN, _SHOWN, _COMMANDS = 24, 2, 3
_FILE_VERDICTS = ("verified", "replayed", "doubtful", "missing")
_COMMIT_VERDICTS = {"proven": "with their original ids", "rebuilt": "rebuilt", "missing": "missing"}


def has_flagged(report: Report) -> bool:
    """Whether any file is doubtful or missing."""
    return bool(find_groups(report))


def summary(report: Report, rerun: Rerun, places: Sequence[str] = ()) -> list[str]:
    is_complete = report["status"] == "complete"
    root = report.get("root") or "the project"
    where = f" in {' and '.join(places)}" if places else ""
    top = [f"{'Recovered' if is_complete else 'Partly recovered'} {root}{where}", ""]
    top += [*_counts(report), *describe_losses(report, rerun)]
    warnings, commands = list(_warnings(report)), ["", *_commands(report, rerun)]
    room = _SCREEN - len(top) - 1 - len(warnings) - len(commands)
    matters = [*describe_flagged(report, room), *warnings]
    if not matters and is_complete and report.get("files") and not has_losses(report):
        matters = ["No file is doubtful or missing."]
    return [*top, *(["", *matters] if matters else []), *commands]


def decisions(report: Report, *, listed: bool) -> Iterator[str]:
    """What a dry run prints: one line for each event, if `listed`, then the totals."""
    decided = report.get("decisions", [])
    for d in decided if listed else ():
        yield (
            f"CLASSIFY {d['event']} {d['action']} {d['tool']} {shorten(d['summary'])}"
            f" ({d['source']}: {d['reason']})"
        )
    actions = Counter(d["action"] for d in decided)
    tally = ", ".join(f"{count} {action}" for action, count in actions.most_common())
    yield f"Dry run of {plural(len(decided), 'event')}: {tally or 'none'}. Nothing was run."
    yield from describe_foreseen(report)
    yield from _window(report)
    yield from _model(report)
    yield from _damage(report.get("damage", []))
    yield from _notes(report)


def describe_autorun(report: Report) -> list[str]:
    """Every such file is named, however many lines that takes."""
    paths = [each["path"] for each in report.get("runs_programs", [])]
    start = "These can run programs once you open the folder, so read them first:"
    return fill(start, paths, len(paths) + 1) if paths else []


def _counts(report: Report) -> Iterator[str]:
    files = Counter(entry["verdict"] for entry in report.get("files", {}).values())
    tally = ", ".join(f"{files[v]} {v}" for v in _FILE_VERDICTS if files[v])
    yield f"  Files    {tally or 'none'}"
    commits = Counter(entry["verdict"] for entry in report.get("commits", []))
    tally = ", ".join(
        f"{commits[v]} {words}" for v, words in _COMMIT_VERDICTS.items() if commits[v]
    )
    yield f"  Commits  {tally or 'none'}"
    events = report.get("events")
    if events and (done := max(events["end"] - events["first"], 0)) < events["total"]:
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


def _warnings(report: Report) -> Iterator[str]:
    """What is still open, besides files. A halt that was worked round is only in the report."""
    if lost := [c["subject"] for c in report.get("commits", []) if c["verdict"] == "missing"]:
        yield from fill("Missing commits:", [f'"{one_line(subject, 50)}"' for subject in lost])
    yield from _damage([damage for damage in report.get("damage", []) if damage["lost"]])
    if disabled := dict.fromkeys(each["path"] for each in report.get("disabled", [])):
        yield from fill("Disabled, since it would run programs on this machine:", list(disabled))
    yield from describe_autorun(report)
    if assumed := [each["program"] for each in report.get("assumed_harmless", [])]:
        yield from fill("Skipped, and only assumed to write nothing:", assumed)
    yield from describe_tools(report)
    yield from _left_to_run(report.get("next_steps", []))
    yield from _notes(report)


def _left_to_run(steps: Sequence[Report]) -> Iterator[str]:
    """Each command is whole and alone on its line, so that any of them can be pasted."""
    commands = [step["command"] for step in steps if "event" in step]
    if commands:
        rest = len(commands) - _COMMANDS
        more = f" ({rest} more on the page)" if rest > 0 else ""
        yield f"Left for you to run in the project{more}:"
        yield from (f"  {command}" for command in commands[:_COMMANDS])


def _damage(found: Sequence[Report]) -> Iterator[str]:
    for one in sorted(found, key=lambda one: not one["lost"])[:_SHOWN]:
        harmless = "" if one["lost"] else " (nothing lost)"
        yield f"Damage in the logs: {one['log']}, line {one['line']}: {one['reason']}{harmless}"
    if len(found) > _SHOWN:
        yield f"  and at {plural(len(found) - _SHOWN, 'more place')}, in the report"


def _notes(report: Report) -> Iterator[str]:
    """A note that asks the user to act is never left out."""
    notes = report.get("notes", [])
    asking = report.get("advice", notes)
    others = [note for note in notes if note not in asking]
    yield from (f"Note: {note}" for note in [*asking, *others[:_SHOWN]])
    if len(others) > _SHOWN:
        yield f"  and {plural(len(others) - _SHOWN, 'more note')}, in the report"


def _commands(report: Report, rerun: Rerun) -> Iterator[str]:
    job = report["id"]
    commands = [["report", job, "--html", str(rerun.choose_page(job))]]
    merge = ["--merge"] if report.get("undone_files") else []  # or each damaged file would stay
    if report["status"] != "complete":
        yield "To see every file and step:"
    elif survivor := rerun.find_survivor():
        yield "To see every file and step, and to add the work to what survived (it asks first):"
        commands.append(["restore", job, "--into", str(survivor), *merge])
    else:
        yield "To see every file and step, and (run in a surviving copy) what it would gain:"
        commands.append(["restore", job, "--into", ".", *merge, "--dry-run"])
    yield from (f"  {write_command(rerun.server, words)}" for words in commands)
    if packages := _find_packages(report):
        where = " on the server" if rerun.server.address else ""
        yield f"To add missing programs, run this{where} and recover with the --image it prints:"
        yield f"  {write_local_command(rerun.server, ['image', 'build', '--with', *packages])}"


def _find_packages(report: Report) -> list[str]:
    """Debian's packages for the missing programs that cost more than build output."""
    work = {
        name for group in find_groups(report) if not group["disposable"] for name in group["files"]
    }
    work -= find_awaited(report)  # Debian's release is seldom the user's
    work -= {name for tool in report.get("tools", []) for name in tool["unconfirmed"]}
    costly = (m["program"] for m in report.get("missing_programs", []) if work & set(m["files"]))
    names = (program.rpartition("/")[2].lower() for program in costly)
    return sorted({package for name in names for package in PACKAGES.get(name, ())})
