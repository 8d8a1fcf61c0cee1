"""replaybox ui"""

from functools import partial

import click

from replaybox.cli import _server
from replaybox.cli._terminal import note, say
from replaybox.core.errors import needs_extra


@click.command("ui")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=0,
    metavar="N",
    help="The port on 127.0.0.1.  [default: any free one]",
)
@_server.options
def command(port: int) -> None:
    """Serve a dashboard of recoveries and sessions to this machine's browser, until Ctrl-C.

    Scripts get the same as JSON: add api/sessions, for one, to the address that is printed.
    """
    with needs_extra("ui", "The dashboard"):
        from replaybox.web.pages import dashboard
        from replaybox.web.serving import serve

    def ready(url: str) -> None:
        say(url)
        note("Open this address. It holds a secret that is good until you press Ctrl-C.")

    with _server.chosen().connect() as client:
        serve(partial(dashboard, client), port, ready)
