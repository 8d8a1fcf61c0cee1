"""replaybox serve"""

import click

from replaybox.api.server import DEFAULT_LISTEN, serve
from replaybox.cli import _flags
from replaybox.cli._terminal import note
from replaybox.settings import load_settings


@click.command("serve")
@click.option(
    "--listen",
    type=_flags.text,
    default=DEFAULT_LISTEN,
    show_default=True,
    metavar="HOST:PORT",
    help="Port 0 picks a free one.",
)
def command(listen: str) -> None:
    """Run the gRPC service until it is interrupted. Other commands reach it with --server."""
    serve(load_settings(), listen, lambda address: note(f"Listening on {address}"))
