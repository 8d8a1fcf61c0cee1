"""replaybox hook-event: what the plugin's hooks run. They know no Python, only PATH."""

import os
from pathlib import Path

import click

from replaybox.core.system import default_home
from replaybox.hooks import events
from replaybox.hooks.background import plugin_flags
from replaybox.local.paths import claude_folder


@click.command("hook-event", hidden=True)
@click.argument("event")
def command(event: str) -> None:
    """Handle one of Claude Code's events, whose JSON is the input, with this machine's store."""
    os.environ["REPLAYBOX_SERVER"] = ""  # only `archive install` sends a user's files away
    events.handle(event, _home(), plugin_flags(claude_folder()), guard=True)


def _home() -> Path:
    """Loading the settings takes longer than all the rest, so it is left to those with a file."""
    if os.environ.get("REPLAYBOX_CONFIG"):
        from replaybox.settings import load_settings

        return load_settings().home
    return Path(os.environ.get("REPLAYBOX_HOME") or default_home()).expanduser().resolve()
