"""replaybox store"""

from contextlib import closing
from pathlib import Path

import click

from replaybox.cli._terminal import Exit, note, say
from replaybox.core.errors import BadInputError
from replaybox.jobs.model import stored_roots
from replaybox.jobs.service import tidy
from replaybox.settings import Settings, load_settings
from replaybox.store.check import check
from replaybox.store.store import open_store

_config = click.option(
    "--config", type=click.Path(path_type=Path), metavar="FILE", help="The server's settings file."
)


def _settings(config: Path | None) -> Settings:
    settings = load_settings(config)
    if not (settings.home / "store.db").exists():
        raise BadInputError(
            f"There is no store at {settings.home}. Set REPLAYBOX_HOME to the store's folder."
        )
    return settings


@click.group("store")
def command() -> None:
    """Look after the store on this machine. Safe while recoveries run."""


@command.command("check")
@_config
def check_command(config: Path | None) -> None:
    """Verify every hash and reference. Exits 1 if any is wrong."""
    settings = _settings(config)
    with closing(open_store(settings.home)) as store:
        found = check(store, stored_roots)
    say(
        *found.faults,
        f"Checked {settings.home}. Jobs: {found.jobs:,}, blobs: {found.blobs:,}, "
        f"bytes: {found.bytes:,}, faults: {len(found.faults):,}.",
    )
    if found.faults:
        note("Delete the jobs that are affected, run `replaybox store gc`, and recover again.")
        raise SystemExit(Exit.FAILED)


@command.command("gc")
@_config
def gc_command(config: Path | None) -> None:
    """Delete expired jobs, and the data that no job needs."""
    settings = _settings(config)
    with closing(open_store(settings.home)) as store:
        expired = tidy(store, settings, embedded=True)
    say(f"Collected the garbage in {settings.home}. Jobs expired: {len(expired):,}.")
