"""replaybox replay --run"""

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import click

from replaybox.cli import _forking, _history
from replaybox.cli._progress import display
from replaybox.cli._run_flags import TURNS
from replaybox.cli._terminal import note, say, table
from replaybox.cli._wording import plural
from replaybox.client import Client, ReplayboxError
from replaybox.core.programs import PACKAGE_OF
from replaybox.core.text import one_line
from replaybox.fork import copy, trees
from replaybox.fork.acting import Verification
from replaybox.fork.run import SECONDS, Deed, Run, hands_for, work_on
from replaybox.fork.values import Fork
from replaybox.local.errors import reading, writing
from replaybox.local.paths import claude_folder

_WIDTH = 100
_SHOWN_LINES = 40
_ENDINGS = {
    "finished": "The agent finished.",
    "question": "The agent stopped to ask the user.",
    "turns": "The agent was stopped unfinished, at the limit of turns. See --max-turns.",
    "time": f"The agent was stopped unfinished, after {SECONDS // 60} minutes.",
    "error": "The agent was stopped unfinished, by an error.",
}


@dataclass(frozen=True)
class Wishes:
    verify: str | None
    workdir: Path | None
    max_turns: int | None


def check(wishes: Wishes, baseline: tuple[Path, str] | None, replay: Mapping[str, Any]) -> None:
    """Before any slow work."""
    if wishes.workdir:
        others = [*map(Path, replay["source_roots"]), *replay["logs_dirs"], *(baseline or ())[:1]]
        folders = [claude_folder(), claude_folder(replay["claude_dir"]), *others]
        copy.check_workdir(wishes.workdir, [path for path in folders if path.is_absolute()])


def run(
    client: Client,
    job: str,
    recorded: Fork,
    fork: Fork,
    wishes: Wishes,
    baseline: tuple[Path, str] | None,
    replay: Mapping[str, Any],
    *,
    as_json: bool,
) -> tuple[dict[str, object], ReplayboxError | None]:
    """Returns the JSON, and what to fail with. `replay` has options of `Client.start`."""
    with display(trace=False) as show:
        copies = copy.recover(client, job, fork, baseline, {**replay, "on_progress": show})
    turns = wishes.max_turns or TURNS
    with client.work(copies.start, versions=copies.versions, on_notice=note) as place:
        hands = hands_for(recorded, fork, place)
        fork = replace(fork, notes=(*fork.notes, *copies.notes))
        more = (
            f" a turn, plus what the agent reads in the copy, for {plural(turns, 'turn')} at most"
        )
        _forking.announce(fork, more)
        done = work_on(fork, hands, turns, lambda deed: note("  " + "  ".join(_row(deed))))
        _forking.used(done.usage)
        if done.error and not done.deeds:
            raise done.error
        with writing(wishes.workdir or tempfile.gettempdir()):
            target = wishes.workdir or tempfile.mkdtemp(prefix="replaybox-run-")
        saved = place.save(target)
        checked = hands.verify(wishes.verify) if wishes.verify and not done.error else None
    with tempfile.TemporaryDirectory(prefix="replaybox-recorded-") as folder:
        client.download(copies.end, target=Path(folder, "tree"))
        with reading(saved.target):
            patches = trees.compare(Path(folder, "tree"), saved.target)
    if not as_json:
        _show(fork, copies, done, saved.target, patches, checked)
    notes = _shortcomings(done, checked)
    notes += (f"This disk has {old} as {new}." for old, new in saved.renamed)
    note(*notes)
    failure = done.error
    if checked and not checked.passed:
        failure = ReplayboxError("The command of --verify did not pass.", reason="VERIFY_FAILED")
    notes = [*_forking.caveats(fork), *notes]
    return _plain(copies, done, saved.target, patches, checked, notes), failure


def _row(deed: Deed) -> tuple[str, str]:
    action, result = deed.action, deed.result
    keys = ("command", "file_path", "notebook_path", "pattern", "skill")
    what = next((str(action.input[key]) for key in keys if key in action.input), action.text)
    mark = (
        "[refused] " if result and result.refused else "[failed] " * bool(result and result.failed)
    )
    return action.tool or "Says", mark + one_line(what or json.dumps(action.input), _WIDTH)


def _shortcomings(done: Run, checked: Verification | None) -> list[str]:
    results = [(deed.action.tool, deed.result) for deed in done.deeds if deed.result]
    notes = []
    if refused := sorted({tool for tool, result in results if result.refused}):
        notes.append(f"Refused, since they cannot be kept in the sandbox: {', '.join(refused)}.")
    if missing := sorted({name for _, result in results for name in result.missing}):
        notes.append(_lacks("The agent", missing))
    if checked and checked.missing:
        notes.append(_lacks("--verify", checked.missing))
    return notes


def _lacks(who: str, names: Sequence[str]) -> str:
    advice = "Give --image one that has it; `replaybox image build --with PACKAGE` makes one"
    if PACKAGE_OF.keys() & set(names):
        advice = "Try --fetch-tools, or an --image that has it"
    return f"{who} needs {one_line(', '.join(names), 200)}, which the sandbox lacks. {advice}."


def _show(
    fork: Fork,
    copies: copy.Copies,
    done: Run,
    folder: Path,
    patches: Mapping[str, bytes],
    checked: Verification | None,
) -> None:
    recorded = [
        ("", str(s.number), s.tool, f"[{s.status}] " * (s.status != "ok") + s.summary)
        for s in copies.recorded
    ]
    say(f"Recorded, from step {fork.start} to the end of that turn:", *table(recorded))
    forked = [("", str(n), *_row(deed)) for n, deed in enumerate(done.deeds, 1)]
    say("", "Fork:", *table(forked), _ENDINGS[done.ended], "")
    if patches:
        say(f"From the recorded tree (a) to the fork's (b), {plural(len(patches), 'file')}:")
        _history.emit(b"".join(patches.values()))
    else:
        say("The two runs left the same files.")
    say("", f"The copy is in {folder}")
    if checked:
        outcome = "passed" if checked.passed else f"failed (exit code {checked.exit_code})"
        if checked.missing and not checked.exit_code:
            outcome = "failed (a program is missing)"
        lines = click.unstyle(checked.output).splitlines()
        say("", f"Verify {outcome}: {checked.command}")
        if len(lines) > _SHOWN_LINES:
            say(f"  ({len(lines) - _SHOWN_LINES:,} earlier lines are in --json)")
        say(*(f"  | {line}" for line in lines[-_SHOWN_LINES:]))


def _plain(
    copies: copy.Copies,
    done: Run,
    folder: Path,
    patches: Mapping[str, bytes],
    checked: Verification | None,
    notes: list[str],
) -> dict[str, object]:
    steps = [asdict(d.action) | {"result": d.result and asdict(d.result)} for d in done.deeds]
    return {
        "recorded_steps": list(map(_history.plain_step, copies.recorded)),
        "steps": steps,
        "ended": done.ended,
        "turns": done.turns,
        "usage": asdict(done.usage),
        "workdir": str(folder),
        "files": list(patches),
        **_history.plain_bytes("patch", b"".join(patches.values())),
        "verify": checked and asdict(checked) | {"passed": checked.passed},
        "notes": notes,
    }
