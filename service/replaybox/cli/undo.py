"""replaybox undo"""

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import click

from replaybox.cli import _flags, _server, _undo_text, recover
from replaybox.cli._progress import display
from replaybox.cli._terminal import Exit, note, say, say_json
from replaybox.client import BadInputError, ReplayboxError, Undo
from replaybox.local.paths import unquoted

_AS_IN_RECOVER = (
    *("editor_history", "snapshots", "send_ignored"),
    *("source_roots", "claude_dir", "logs_dirs", "archived", "author", "no_bash", "image"),
    "fetch_tools",
    *("llm_classifier", "intents", "refresh_classifier_cache", "skip_uncached_tail"),
)


@click.command("undo")
@click.argument("event", type=_flags.event, required=False)
@click.option(
    "--path",
    "paths",
    type=unquoted,
    multiple=True,
    metavar="PATH",
    help="Only this file or folder, and no commits. Repeatable.",
)
@click.option("--list", "listing", is_flag=True, help="Only list the restore points.")
@click.option("--all", "list_edits", is_flag=True, help="List ordinary edits too.")
@click.option("--dry-run", is_flag=True, help="Only show the diff.")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
@_flags.as_json
@click.option(
    "--repo", type=_flags.path, metavar="DIR", help="The checkout.  [default: the one you are in]"
)
@click.option("--revert", type=_flags.text, metavar="ID", help="Reverse an earlier undo.")
@_flags.replay
@_server.options
def command(
    *,
    event: int | None,
    listing: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
    revert: str | None,
    on_halt: str | None,
    execute: tuple[tuple[int, str | None], ...],
    require_clean: bool,
    **options: Any,
) -> None:
    """Put back what an agent destroyed in this checkout, and keep the work done since.

    With no EVENT, it undoes the accidents that are still in effect; with one, that step, meant or
    not. It shows the diff and asks. No existing ref moves, and the index stays as it is.
    $REPLAYBOX_SERVER is ignored.
    """
    if revert is not None and (event is not None or listing or options["paths"]):
        raise BadInputError("--revert reverses a whole undo. Drop EVENT, --list and --path.")
    if options["list_edits"] and not listing:
        raise BadInputError("--all only adds to the list. Add --list, or name an EVENT to undo.")
    _leave_deleted_folder()
    server, show = _server.chosen(typed_only=True), note if as_json else say
    progress = ExitStack()

    def confirm(plan: Undo) -> bool:
        progress.close()
        if listing:
            return False
        if not as_json or not (yes or dry_run):
            show(*_undo_text.preview(plan, event, reverting=revert is not None))
        else:
            note(*_undo_text.warnings(plan))
        if dry_run or yes or not plan.has_changes:
            return not dry_run
        if not sys.stdin.isatty():
            raise BadInputError("Nothing was changed: there is no terminal to ask at. Add --yes.")
        return click.confirm("Apply this?", err=True)

    def on_saved(save: str) -> None:
        show("", *_undo_text.way_back(save))

    with server.connect() as client, progress:
        if revert is not None:
            done = client.revert(revert, confirm=confirm, on_saved=on_saved)
        else:
            done = _halting(
                lambda: client.undo(
                    None if listing else event,
                    confirm=confirm,
                    on_saved=on_saved,
                    stop_on_halt=on_halt == "stop",
                    execute=dict(execute),
                    on_progress=progress.enter_context(display(trace=options["debug"])),
                    **options | {"author": options["author"] or ""},
                )
            )
    if as_json:
        say_json(_undo_text.plain(done))
    elif listing:
        say(*_undo_text.listing(done, event))
    elif done.has_changes or done.save:
        say("", *(_undo_text.outcome(done) if done.applied else ["Nothing was changed."]))
    if not (listing or dry_run):
        raise SystemExit(_exit_code(done, require_clean))


command.params += [option for option in recover.command.params if option.name in _AS_IN_RECOVER]


def _halting(undo: Callable[[], Undo]) -> Undo:
    try:
        return undo()
    except ReplayboxError as error:
        if error.reason != "HALTED":
            raise
        note(*str(error).split("\n"))
        raise SystemExit(Exit.HALTED) from None


def _leave_deleted_folder() -> None:
    """The accident may have taken the very folder that the shell is in."""
    try:
        os.getcwd()
    except FileNotFoundError:
        was = Path(os.environ.get("PWD", "/"))
        os.chdir(next((up for up in (was, *was.parents) if up.is_absolute() and up.is_dir()), "/"))


def _exit_code(done: Undo, require_clean: bool) -> Exit:
    actions = {file.action for file in done.files}
    if done.applied and "conflict" in actions:
        return Exit.CONFLICT
    if not done.applied or "skipped" in actions or done.commits_left_out:
        return Exit.FAILED
    flagged = any(file.verdict in ("doubtful", "missing") for file in done.files)
    return Exit.NOT_CLEAN if require_clean and flagged else Exit.DONE
