"""replaybox hook: what the first release's hooks start. Users' settings name it."""

from pathlib import Path

import click

from replaybox.hooks import background


@click.command("hook", hidden=True, context_settings={"ignore_unknown_options": True})
@click.argument("state", type=click.Path(path_type=Path))
@click.argument("flags", nargs=-1, type=click.UNPROCESSED)
def command(state: Path, flags: tuple[str, ...]) -> None:
    """Run `archive sync` with FLAGS, or have the hook that is running it do so once more."""
    background.detach()
    background.sync(state, [*flags, "--no-snapshots"])  # its user agreed to send only logs
