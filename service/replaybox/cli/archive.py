"""replaybox archive"""

import sys
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Literal

import click
from rich.filesize import decimal

from replaybox.cli import _flags, _server
from replaybox.cli._claude_settings import ClaudeSettings
from replaybox.cli._progress import display, patiently
from replaybox.cli._recording import hook_commands, is_ours, what_is_kept
from replaybox.cli._terminal import Exit, note, say, say_json
from replaybox.client import ArchiveSize, BadInputError, Client
from replaybox.core.times import read_exact_age
from replaybox.display.facts import when
from replaybox.local.paths import claude_folder

_yes = click.option("--yes", is_flag=True, help="Do not ask.")


@click.group("archive")
def command() -> None:
    """Keep Claude Code's logs past their 30 days, and past this disk if you name a server."""


@command.command()
@_flags.log_folders
@_flags.as_json
@_server.options
def sync(claude_dir: Path | None, logs_dirs: tuple[Path, ...], as_json: bool) -> None:
    """Archive what is new of the logs, saved output and backups."""
    with _server.chosen().connect() as client:
        _sync(client, claude_dir, logs_dirs, as_json=as_json)


def _sync(client: Client, claude: Path | None, folders: tuple[Path, ...], *, as_json: bool) -> None:
    with display(trace=False) as show:
        done = client.sync(claude_dir=claude, logs_dirs=folders, on_progress=show)
    if as_json:
        say_json({"version": 1} | asdict(done))
    else:
        news = f"Archived {decimal(done.size)}. Files that were new or had grown: {done.files:,}."
        say(news if done.files else "Nothing new to archive.")
        if done.rewritten:
            say(f"Files cut or rewritten: {done.rewritten:,}. What they held before is kept too.")
    if done.unreadable:
        note(*done.unreadable)
        raise SystemExit(Exit.FAILED)


@command.command()
@_flags.claude_dir
@click.option("--no-guard", is_flag=True, help="Never ask before a command that loses work.")
@_server.options
def install(claude_dir: Path | None, no_guard: bool) -> None:
    """Add hooks to Claude Code that keep logs and snapshots as you work, and sync once."""
    claude, server = claude_folder(claude_dir), _server.chosen()
    if not claude.is_dir():
        raise BadInputError(
            f"{claude} is not a folder. Start Claude Code once, or name its folder with "
            "--claude-dir.",
            reason="NO_LOGS",
        )
    hook = hook_commands(claude, server, guard=not no_guard)
    with server.connect() as client:
        client.archive_status(claude_dir=claude)  # hooks that could never work are not installed
        settings = ClaudeSettings(claude)
        if settings.install(hook, is_ours):
            say(f"Added hooks to {settings.path}. They work from Claude Code's next start.")
        else:
            say(f"The hooks are already in {settings.path}.")
        say(*what_is_kept(server, guard=not no_guard))
        _sync(client, claude, (), as_json=False)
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
@_yes
@_server.options
def prune(before: datetime, yes: bool) -> None:
    """Delete the archived sessions that were last active before then."""
    _delete(before, f"last active before {when(before)}", yes=yes)


@command.command()
@_yes
@_server.options
def reset(yes: bool) -> None:
    """Delete your whole archive, with its tags and notes. Recoveries stay."""
    _delete("all", "in the archive", yes=yes)


def _delete(before: datetime | Literal["all"], which: str, *, yes: bool) -> None:
    def counted(found: ArchiveSize) -> str:
        return f"{found.sessions:,}, in {found.files:,} files of {decimal(found.size)}."

    with _server.chosen().connect() as client:
        with patiently():
            found = client.prune(before, dry_run=True)
        say(f"Sessions {which}: {counted(found)}")
        if not found.files:
            return
        if not yes:
            note("A recovery needs all of a project's sessions, also the old ones.")
            if not sys.stdin.isatty():
                raise BadInputError(
                    "Nothing was deleted: there is no terminal to ask at. Add --yes."
                )
            if not click.confirm("Delete them for good?", err=True):
                say("Nothing was deleted.")
                return
        say(f"Deleted sessions: {counted(client.prune(before))}")
    note("Logs that are still in Claude Code's folder come back with the next sync.")
