"""replaybox tui"""

import sys
from pathlib import Path

import click

from replaybox.cli import _flags, _server
from replaybox.cli._progress import patiently
from replaybox.core.errors import BadInputError, needs_extra


@click.command("tui")
@click.option("--sync", is_flag=True, help="Keep archiving this machine's logs, as hooks would.")
@_flags.claude_dir
@_server.options
def command(sync: bool, claude_dir: Path | None) -> None:
    """Browse archived sessions in the terminal, and follow one as it grows."""
    with needs_extra("tui", "The terminal browser"):
        from replaybox.tui import Browser
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise BadInputError("This needs a terminal. In a script, use `replaybox sessions`.")
    with _server.chosen().connect() as client:
        with patiently():
            client.sessions(limit=1)  # a wrong address or token is reported on the plain screen
        Browser(client, claude_dir, syncing=sync).run()
