"""replaybox worker"""

from pathlib import Path

import click
from msgspec.structs import replace

from replaybox.api.working import work
from replaybox.cli import _flags
from replaybox.settings import load_settings


@click.command("worker")
@click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Settings in TOML.  [default: $REPLAYBOX_CONFIG]",
)
@click.option(
    "--metrics-listen", type=_flags.text, metavar="HOST:PORT", help="Serve /metrics and /ready."
)
def command(config: Path | None, metrics_listen: str | None) -> None:
    """Run a cluster's recoveries on this machine's Docker until interrupted.

    It takes the same settings as the cluster's servers. See docs/operations.md.
    """
    given = {"metrics_listen": metrics_listen} if metrics_listen else {}
    work(replace(load_settings(config), **given))
