"""replaybox replay"""

from pathlib import Path
from typing import Any

import click

from replaybox.cli import _flags, _history, _run_flags, _server
from replaybox.cli._progress import display
from replaybox.cli._terminal import note, say, say_json, table
from replaybox.client import BadInputError, Diff, Step
from replaybox.local.entire import read_checkpoints
from replaybox.local.logs import find_session, in_project, log_folders
from replaybox.local.paths import unquoted
from replaybox.lookup import replayed


@click.command("replay")
@click.argument("typed", metavar="SESSION", type=_flags.text)
@click.option("--step", type=_flags.number, metavar="N", help="Show step N and its diff.")
@click.option(
    "--to", type=_flags.number, metavar="M", help="Show the combined diff of steps N to M."
)
@click.option(
    "--file", "path", type=unquoted, metavar="PATH", help="Print this file as that step left it."
)
@click.option(
    "--fork",
    is_flag=True,
    help="Ask the model again from before step N, through your `claude`. Nothing is carried out.",
)
@click.option(
    "--with",
    "swaps",
    type=_flags.text,
    multiple=True,
    metavar="DEST[=SRC]",
    help="Give the fork's instructions file, rule or skill DEST the text of SRC. A bare path "
    "uses that file as it is now, and DEST= drops it.",
)
@click.option("--model", type=_flags.text, metavar="M", help="[default: the recorded model]")
@click.option("--system", type=_flags.text, metavar="TEXT|@FILE", help="Another system prompt.")
@click.option(
    "-k",
    "--trials",
    type=click.IntRange(1, 100),
    metavar="N",
    help="Ask N times, and count the actions by kind.",
)
@_flags.harness
@click.option(
    "--save-case",
    "suite",
    type=_flags.text,
    metavar="SUITE",
    help="Save step N, with secrets masked, under evals/SUITE for `replaybox eval run`.",
)
@_run_flags.options
@_history.source_roots
@_flags.logs
@_flags.sources
@_flags.baseline
@_flags.fetch_tools
@_flags.as_json
@_server.options
def command(
    *,
    typed: str,
    step: int | None,
    to: int | None,
    path: str | None,
    fork: bool,
    swaps: tuple[str, ...],
    model: str | None,
    system: str | None,
    trials: int | None,
    harness: str | None,
    suite: str | None,
    run: bool,
    verify: str | None,
    workdir: Path | None,
    image: str | None,
    max_turns: int | None,
    source_roots: tuple[str, ...],
    claude_dir: Path | None,
    logs_dirs: tuple[Path, ...],
    archived: bool,
    baseline: tuple[Path, str] | None,
    as_json: bool,
    **options: Any,
) -> None:
    """List a session's steps, show what one of them did, or fork it there.

    SESSION is an id, its first 4 or more characters, or `latest`. Without --step, --to starts at
    the session's first step and --file shows its last. Your files are not changed.
    """
    if step is not None and to is not None and to < step:
        raise BadInputError(f"--to {to} comes before --step {step}. Swap them.")
    # What forks the session, and for each other flag, whether it has what it needs.
    modes = {"--fork": fork, "--run": run, "--save-case": suite is not None}
    forks, any_mode = any(modes.values()), " or ".join(modes)
    mode = next((name for name in modes if modes[name]), "")
    for flag, given, has, needed in (
        ("--with", swaps, fork or run, "--fork or --run"),
        ("--harness", harness is not None, fork or run, "--fork or --run"),
        ("--model", model is not None, forks, any_mode),
        ("--system", system is not None, forks, any_mode),
        ("--trials", trials, fork, "--fork"),
        ("--verify", verify, run, "--run"),
        ("--workdir", workdir, run, "--run"),
        ("--image", image, run, "--run"),
        ("--max-turns", max_turns, run, "--run"),
        (mode, forks, step is not None, f"--step N, from `replaybox replay {typed}`"),
    ):
        if given and not has:
            raise BadInputError(f"{flag} needs {needed}.")
    if forks:
        from replaybox.cli import _fork_case, _fork_run, _forking  # slow to import
        from replaybox.fork.build import build
        from replaybox.fork.cases import suite_name
        from replaybox.local.claude import find_claude

        if to is not None or path is not None:
            raise BadInputError(f"{mode} goes with neither --to nor --file. Leave them out.")
        changes = _forking.Changes.read(swaps, model, system, harness)
        suite = None if suite is None else suite_name(suite)
        if fork or run:
            find_claude()
        options["image"] = image or ""
    with _server.chosen().connect() as client:
        archive = client.archived_files() if archived else []
        if baseline:
            copies = read_checkpoints(baseline[0], claude_dir, logs_dirs, archive).logs
            archive = [*archive, *copies]
        claude, folders = log_folders(claude_dir, logs_dirs, has_archive=bool(archive))
        session, root = find_session(typed, claude, folders, source_roots, archive)
        roots = source_roots or (root,)
        if run:
            wishes = _fork_run.Wishes(verify, workdir, max_turns)
            inputs = options | {"source_roots": roots, "archived": archived}
            inputs |= {"claude_dir": claude_dir, "logs_dirs": folders}
            _fork_run.check(wishes, baseline, inputs)
        with display(trace=False) as show:
            job = replayed(
                client,
                roots,
                claude_dir,
                folders,
                show,
                archived=archived,
                baseline=baseline,
                **options,
            )
        if forks and step is not None:
            recorded = build(client, job, session, step, claude, folders, archive)
            forked = changes.applied(recorded, roots)
            result = {"version": 1, "session": session, "step": step}
            if suite:
                result["case"] = _fork_case.save(recorded, forked, suite, as_json=as_json)
            if fork and (trials or not run):  # a run shows its own first action
                result |= _forking.ask_again(forked, trials or 1, as_json=as_json)
            failure = None
            if run:
                result["run"], failure = _fork_run.run(
                    client, job, recorded, forked, wishes, baseline, inputs, as_json=as_json
                )
            if as_json:
                say_json(result)
            if failure:
                raise failure
            return
        steps = client.steps(job, session=session) if step is None else []
        if path is not None:
            last = next(n for n in (to, step, steps and steps[-1].number) if isinstance(n, int))
            file = client.read_file(job, in_project(path, roots), step=last)
            _history.show_file(file, None, as_json=as_json)
        elif step is None and to is None:
            accidents = {p.event for p in client.restore_points(job) if p.verdict == "accident"}
            _list(session, roots[0], steps, accidents, as_json=as_json)
        else:
            first = steps[0].number if step is None else step
            _show(session, client.diff(job, first, to, session=session), to, as_json=as_json)


def _list(
    session: str, root: str, steps: list[Step], accidents: set[int], *, as_json: bool
) -> None:
    if as_json:
        plain = list(map(_history.plain_step, steps))
        say_json({"version": 1, "session": session, "root": root, "steps": plain})
        return
    rows = [
        (str(s.number), _history.when(s), s.tool, str(s.changed_files or ""), _what(s, accidents))
        for s in steps
    ]
    say(f"Session {session} in {root}", *table([("STEP", "TIME", "TOOL", "FILES", "WHAT"), *rows]))
    if between := steps[-1].number - steps[0].number + 1 - len(steps):
        note("", f"Steps of other sessions that lie between these: {between}.")
    note("", f"To see one: replaybox replay {session} --step N")


def _show(session: str, diff: Diff, to: int | None, *, as_json: bool) -> None:
    step = diff.step
    if as_json:
        names = ("command", "output", "touched", "other_sessions", "warnings")
        say_json(
            {"version": 1, "session": session, "step": _history.plain_step(step), "to": to}
            | {name: getattr(diff, name) for name in names}
            | _history.plain_bytes("patch", diff.patch)
        )
        return
    if to in (None, step.number):
        what = "" if diff.command else step.summary
        say(f"Step {step.number}, {_history.when(step)}, {step.status}: {step.tool} {what}".strip())
        # The margin keeps `git apply` from taking a logged diff for the step's own.
        say(*(f"  > {line}" for line in diff.command.splitlines()))
        say(*(f"  | {line}" for line in click.unstyle(diff.output).splitlines()))
    else:
        say(f"Steps {step.number} to {to}")
    say("")
    _history.emit(diff.patch or b"No file changed.\n")
    say("", f"Files touched so far: {len(diff.touched)}", *(f"  {path}" for path in diff.touched))
    if diff.other_sessions:
        note(f"This includes the work of other sessions: {', '.join(diff.other_sessions)}.")
    elif step.session != session:
        note(f"Step {step.number} belongs to session {step.session}.")
    note(*(f"Warning: {warning}" for warning in diff.warnings))


def _what(step: Step, accidents: set[int]) -> str:
    marks = [step.status] * (step.status != "ok") + ["accident"] * (step.number in accidents)
    return "".join(f"[{mark}] " for mark in marks) + step.summary
