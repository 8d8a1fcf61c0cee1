"""replaybox mcp"""

from functools import partial
from pathlib import Path

import click

from replaybox.cli import _flags, _server
from replaybox.cli._terminal import note, say
from replaybox.core.errors import BadInputError, needs_extra


@click.command("mcp")
@click.option("--http", is_flag=True, help="Serve on 127.0.0.1 instead, and print the address.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="The port for --http.  [default: any free one]",
)
@_flags.claude_dir
@_flags.sources
@_server.options
def command(http: bool, port: int | None, claude_dir: Path | None, **editors: bool) -> None:
    """Offer the archive and file recovery to an agent, as MCP tools on stdin and stdout.

    \b
    To add it to Claude Code:
      claude mcp add --scope user replaybox -- replaybox mcp
    """
    if port is not None and not http:
        raise BadInputError("--port is for --http. Add that, or leave --port out.")
    with needs_extra("mcp", "The MCP server"):
        from replaybox.agents import mcp_server, over_http
        from replaybox.web.serving import serve

    def ready(url: str) -> None:
        say(f"{url}mcp")
        note("Give this address to an MCP client. Its secret is good until you press Ctrl-C.")

    with _server.chosen().connect() as client:
        server = mcp_server(client, claude_dir, **editors)
        if http:
            next(client.recoveries(), None)  # a wrong address or token is reported at once
            serve(partial(over_http, server), port or 0, ready)
        else:
            server.run("stdio")
