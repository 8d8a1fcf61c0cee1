"""replaybox mcp"""

from pathlib import Path

import click

from replaybox.cli import _flags, _server
from replaybox.core.errors import needs_extra


@click.command("mcp")
@_flags.claude_dir
@_flags.editors
@_server.options
def command(claude_dir: Path | None, **editors: bool) -> None:
    """Offer the archive and file recovery to an agent, as MCP tools on stdin and stdout.

    \b
    To add it to Claude Code:
      claude mcp add --scope user replaybox -- replaybox mcp
    """
    with needs_extra("mcp", "The MCP server"):
        from replaybox.agents import serve
    with _server.chosen().connect() as client:
        serve(client, claude_dir, **editors)
