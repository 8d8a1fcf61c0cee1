"""What `undo` prints."""

import shlex
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict

from replaybox.cli._pasting import write_command
from replaybox.cli._server import Server
from replaybox.cli._terminal import table
from replaybox.cli._wording import Report, local_time, name_a_few, plural, shorten
from replaybox.client import Undo

_DIFF_LINES = 400  # of one file; --json has them all


def listing(plan: Undo, event: int | None) -> Iterator[str]:
    points = [point for point in plan.restore_points if event in (None, point["event"])]
    yield f"{plural(len(points), 'restore point')} in {plan.folder}"
    for point in points:
        yield from ("", *_describe(point))
        if point["save"]:
            yield f"  Reverse  {revert_command(point['save'])}"
    yield from _left_out(plan)
    if points:
        yield ""
        yield "`replaybox undo` undoes the accidents in effect, and `replaybox undo EVENT` any one."


def preview(plan: Undo, event: int | None, *, reverting: bool) -> Iterator[str]:
    events = {file.event for file in plan.files}
    due = [
        p for p in plan.restore_points if p["event"] in events or (p["undone"] and not p["save"])
    ]
    if not (plan.files or plan.refs or plan.commits_left_out):
        due = []
        yield f"Nothing to {'reverse' if reverting else 'undo'} in {plan.folder}"
    else:
        yield f"{'Reversing an undo' if reverting else 'Undoing'} in {plan.folder}"
    for point in due:
        yield from ("", *_describe(point, named=point["event"] == event))
    for file in plan.files:
        if file.patch:
            yield from ("", *_diff(file.patch))
    if plan.files:
        yield from ("", *table([[file.action, file.verdict, file.path] for file in plan.files]))
    if plan.refs:
        yield ""
    if plan.new_repository:
        yield "A new repository will hold the commits."
    for name, id in plan.refs:
        yield f"New ref {name} at {id[:7]}" if id else f"Deletes the ref {name}"
    yield from _left_alone([point for point in plan.restore_points if point not in due], event)
    yield from warnings(plan)


def warnings(plan: Undo) -> Iterator[str]:
    """What to know before saying yes."""
    lines = list(_problems(plan))
    for file in plan.files:
        if file.verdict == "doubtful" and file.action not in ("conflict", "skipped"):
            lines.append(f"Check {file.path}, which is only doubtful: {shorten(file.reason)}")
    yield from ["", *lines] if lines else []
    yield from _left_out(plan)


def describe_conflict(path: str, aside: str) -> str:
    return (
        f"Conflict in {path}: {f'the other side is {aside}' if aside else 'it holds both sides'}."
    )


def way_back(save: str) -> Iterator[str]:
    yield from ("What changes is saved. To reverse it:", f"  {revert_command(save)}")


def revert_command(save: str) -> str:
    return write_command(Server("", None, None, insecure=False), ["undo", "--revert", save])


def outcome(done: Undo) -> Iterator[str]:
    counts = Counter(file.action for file in done.files)
    told = ", ".join(f"{count:,} {action}" for action, count in counts.items())
    yield f"Files: {told or 'none changed'}."
    yield from _problems(done)
    git = shlex.join(["git", "-C", str(done.folder)])
    for name, id in done.refs:
        if id:
            yield f"The commits are back: {git} log {shlex.quote(name)}"
    if done.new_repository and done.refs:
        yield f"To put your branch on them: {git} reset {shlex.quote(done.refs[0][0])}"


def plain(done: Undo) -> dict[str, object]:
    files = [asdict(file) | {"patch": file.patch.decode(errors="replace")} for file in done.files]
    return {
        "version": 1,
        **asdict(done),
        "folder": str(done.folder),
        "files": files,
        "refs": dict(done.refs),
        "revert": revert_command(done.save) if done.save else None,
    }


def _describe(point: Report, *, named: bool = False) -> Iterator[str]:
    when = f"  {local_time(point['time'])}" if point["time"] else ""
    state = "" if point["in_effect"] else ", no longer in effect"
    state = ", undone here" if point["save"] else state
    looks = "looks like an accident" if point["verdict"] == "accident" else "looks meant"
    yield f"Event {point['event']}{when}" + ("" if named else f"  {looks}{state}")
    files, commits = point["files"], point["commits"]
    size = f"{plural(point['lines'], 'line')} in {plural(len(files), 'file')}"
    rows = {
        "Command": shorten(point["command"]) or "none in the logs",
        "Request": shorten(point["request"]),
        "Went": files and f"{size}: {name_a_few(files)}",
        "Commits": name_a_few([f"{commit['id'][:7]} {commit['subject']}" for commit in commits]),
        "Why": "" if named else shorten(point["why"]),
    }
    yield from (f"  {label:8} {text}" for label, text in rows.items() if text)


def _diff(patch: bytes) -> Iterator[str]:
    lines = patch.decode(errors="replace").expandtabs(4).removesuffix("\n").split("\n")
    if "GIT binary patch" in lines:
        lines[lines.index("GIT binary patch") :] = ["Binary files differ"]
    yield from (line for line in lines[:_DIFF_LINES] if not line.startswith("index "))
    if len(lines) > _DIFF_LINES:
        yield f"... and {len(lines) - _DIFF_LINES:,} more lines, which --json shows"


def _problems(plan: Undo) -> Iterator[str]:
    for file in plan.files:
        if file.action == "conflict":
            yield describe_conflict(file.path, file.aside)
        elif file.action == "skipped":
            yield f"Left alone: {file.path}: {file.reason}."
        elif file.action == "lost":
            yield f"Cannot bring back {file.path}: {shorten(file.reason)}"
    if plan.commits_left_out:
        yield f"The commits are left out. {plan.commits_left_out}"


def _left_alone(points: list[Report], event: int | None) -> Iterator[str]:
    if before := [str(p["event"]) for p in points if p["save"] and event in (None, p["event"])]:
        yield from ("", f"Undone here before: event {name_a_few(before)}.")
    others = [p for p in points if p["in_effect"] and not p["save"] and p["event"] != event]
    named = [point for point in others if point["large"] or point["verdict"] == "accident"]
    for point in named:
        yield ""
        yield f"Left as it is: event {point['event']}, {shorten(point['reason'])}"
        yield f"  To undo it, add its number: replaybox undo {point['event']}"
    if event is None and len(others) > len(named):
        count = plural(len(others) - len(named), "other restore point")
        yield from ("", f"`replaybox undo --list` shows {count}, which looked meant.")


def _left_out(plan: Undo) -> Iterator[str]:
    if plan.commands_left_out:
        yield ""
        yield f"No logged command was run. {plan.commands_left_out}"
        yield "That can leave out dropped commits, what commands wrote, and what they destroyed."
    yield from plan.notes
