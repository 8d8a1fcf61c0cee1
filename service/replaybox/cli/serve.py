"""replaybox serve"""

from pathlib import Path

import click
from msgspec.structs import replace

from replaybox.api.server import serve
from replaybox.cli import _flags
from replaybox.cli._terminal import note
from replaybox.settings import load_settings

_FILE = click.Path(path_type=Path)


@click.command("serve")
@click.option(
    "--config", type=_FILE, metavar="FILE", help="Settings in TOML.  [default: $REPLAYBOX_CONFIG]"
)
@click.option(
    "--listen",
    type=_flags.text,
    metavar="HOST:PORT",
    help="Port 0 picks a free one.  [default: 127.0.0.1:7411]",
)
@click.option("--tls-cert", type=_FILE, metavar="FILE", help="The certificate chain, in PEM.")
@click.option("--tls-key", type=_FILE, metavar="FILE", help="Its private key, in PEM.")
@click.option(
    "--metrics-listen", type=_flags.text, metavar="HOST:PORT", help="Serve /metrics and /ready."
)
@click.option("--insecure", is_flag=True, help="Listen beyond loopback without TLS or tokens.")
def command(config: Path | None, insecure: bool, **flags: str | Path | None) -> None:
    """Run the gRPC service until it is interrupted. Other commands reach it with --server.

    Flags override REPLAYBOX_* variables, which override the settings file.
    """
    given = {name: value for name, value in flags.items() if value is not None}
    settings = replace(load_settings(config), **given)
    serve(settings, ready=lambda address: note(f"Listening on {address}"), insecure=insecure)
