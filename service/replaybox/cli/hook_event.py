"""replaybox hook-event: what the plugin's hooks run. They know no Python, only PATH."""

import os

import click

from replaybox.hooks import events
from replaybox.hooks.background import plugin_flags
from replaybox.local.paths import claude_folder


@click.command("hook-event", hidden=True)
@click.argument("event")
def command(event: str) -> None:
    """Handle one of Claude Code's events, whose JSON is the input, with this machine's store."""
    from replaybox.settings import load_settings

    home, flags = load_settings().home, plugin_flags(claude_folder())
    os.environ["REPLAYBOX_SERVER"] = ""  # only `archive install` sends a user's files away
    events.handle(event, home, flags, guard=True)
