"""replaybox archive"""

from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import click
from rich.filesize import decimal

from replaybox.cli import _deleting, _flags, _server
from replaybox.cli._claude_settings import ClaudeSettings
from replaybox.cli._progress import display, patiently
from replaybox.cli._recording import hook_commands, is_ours, what_is_kept
from replaybox.cli._terminal import Exit, note, say, say_json
from replaybox.client import ArchiveSize, BadInputError, Client
from replaybox.core.times import read_exact_age
from replaybox.display.facts import when
from replaybox.local.archive import LocalArchive
from replaybox.local.paths import claude_folder
from replaybox.recorder import snapshots as recorder
from replaybox.settings import load_settings

_send_ignored = click.option(
    "--send-ignored",
    is_flag=True,
    help="Send the server the snapshots' files that git ignores, such as .env, too.",
)


@click.group("archive")
def command() -> None:
    """Keep Claude Code's logs past their 30 days, and past this disk if you name a server."""


@command.command()
@_flags.log_folders
@click.option(
    "--snapshots/--no-snapshots",
    default=True,
    help="Also send the server this machine's new snapshots.  [default: --snapshots]",
)
@_send_ignored
@_flags.as_json
@_server.options
def sync(as_json: bool, **options: Any) -> None:
    """Archive what is new of the logs, saved output and backups."""
    with _server.chosen().connect() as client:
        _sync(client, as_json=as_json, **options)


def _sync(client: Client, *, as_json: bool = False, **options: Any) -> None:
    with display(trace=False) as show:
        done = client.sync(on_progress=show, **options)
    if as_json:
        say_json({"version": 1} | asdict(done))
    else:
        if done.files:
            say(f"Archived {decimal(done.size)}. Files that were new or had grown: {done.files:,}.")
        if done.snapshots:
            say(f"Snapshots sent: {done.snapshots:,}.")
        if not (done.files or done.snapshots or done.unsent):
            say("Nothing new to archive.")
        if done.rewritten:
            say(f"Files cut or rewritten: {done.rewritten:,}. What they held before is kept too.")
    note(*done.unreadable, *done.unsent)
    if not _server.chosen().address:  # a server does it by itself
        with patiently(
            "The logs are safe. Indexing them for search; Ctrl-C leaves that for later."
        ):
            LocalArchive().index()
    if done.unreadable or done.unsent:
        raise SystemExit(Exit.FAILED)


@command.command()
@_flags.claude_dir
@click.option("--no-guard", is_flag=True, help="Never ask before a command that loses work.")
@_send_ignored
@_server.options
def install(claude_dir: Path | None, no_guard: bool, send_ignored: bool) -> None:
    """Add hooks to Claude Code that keep logs and snapshots as you work, and sync once."""
    claude, server = claude_folder(claude_dir), _server.chosen()
    if not claude.is_dir():
        raise BadInputError(
            f"{claude} is not a folder. Start Claude Code once, or name its folder with "
            "--claude-dir.",
            reason="NO_LOGS",
        )
    if send_ignored and not server.address:
        raise BadInputError("--send-ignored is for a server. Add --server, or leave it out.")
    flags = ["--send-ignored"] if send_ignored else []
    hook = hook_commands(claude, server, guard=not no_guard, sync_flags=flags)
    with server.connect() as client:
        client.archive_status(claude_dir=claude)  # hooks that could never work are not installed
        settings = ClaudeSettings(claude)
        if settings.install(hook, is_ours):
            say(f"Added hooks to {settings.path}. They work from Claude Code's next start.")
        else:
            say(f"The hooks are already in {settings.path}.")
        say(*what_is_kept(server, guard=not no_guard, send_ignored=send_ignored))
        _sync(client, claude_dir=claude, send_ignored=send_ignored)
    if not server.address:
        note("The archive is on this machine. To survive its disk, install again with --server.")


@command.command()
@_flags.claude_dir
def uninstall(claude_dir: Path | None) -> None:
    """Remove those hooks, and no others. The archive and the snapshots stay."""
    settings = ClaudeSettings(claude_folder(claude_dir))
    removed = settings.uninstall(is_ours)
    say(f"{'Removed the' if removed else 'There are no'} replaybox hooks in {settings.path}.")


@command.command()
@click.option(
    "--older-than",
    "before",
    type=read_exact_age,
    required=True,
    metavar="AGE|TIME",
    help="Such as 30d, or a date.",
)
@_deleting.yes
@_server.options
def prune(before: datetime, yes: bool) -> None:
    """Delete the archived sessions last active before then, and the snapshots as old."""
    _delete(before, f"last active before {when(before)}", yes=yes)


@command.command()
@_deleting.yes
@_server.options
def reset(yes: bool) -> None:
    """Delete your whole archive, with its tags and notes, and all snapshots. Recoveries stay."""
    _delete("all", "in the archive", yes=yes)


def _delete(before: datetime | Literal["all"], which: str, *, yes: bool) -> None:
    def counted(found: ArchiveSize) -> str:
        return f"{found.sessions:,}, in {found.files:,} files of {decimal(found.size)}."

    home = load_settings().home
    with _server.chosen().connect() as client:
        with patiently():
            found = client.prune(before, dry_run=True)
        held = client.snapshots(on_damage=note)
        old = [s for s in held if before == "all" or s.time.timestamp() < before.timestamp()]
        # Those too damaged to be listed go with a reset too.
        whole = recorder.projects(home) if before == "all" else []
        say(f"Sessions {which}: {counted(found)}")
        if old or whole:
            say(f"Snapshots{'' if before == 'all' else ' from then'}: {_deleting.places(old)}.")
        elif not found.files:
            return
        if not yes:
            note("A recovery needs all of a project's sessions, also the old ones.")
            emptied = {s.project for s in old} - {s.project for s in held[len(old) :]}
            note(*(f"No snapshot of {root} would be left." for root in sorted(emptied)))
            if not _deleting.agreed():
                return
        say(f"Deleted sessions: {counted(client.prune(before))}")
        for root in whole:
            recorder.delete(home, root)
        if old:
            client.delete_snapshots(old)
            say(f"Deleted snapshots: {len(old):,}.")
    note("Logs that are still in Claude Code's folder come back with the next sync.")
