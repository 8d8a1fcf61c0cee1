"""replaybox store"""

from contextlib import closing
from pathlib import Path

import click
from msgspec.structs import replace

from replaybox.cli import _flags
from replaybox.cli._terminal import Exit, note, say
from replaybox.core.errors import BadInputError
from replaybox.jobs.model import stored_roots
from replaybox.jobs.service import tidy
from replaybox.recorder import snapshots
from replaybox.settings import Settings, load_settings
from replaybox.store.check import check
from replaybox.store.store import Store, open_configured, open_store
from replaybox.store.tokens import LOCAL_CALLER, checked_name

_config = click.option(
    "--config", type=click.Path(path_type=Path), metavar="FILE", help="The server's settings file."
)


def _require_local(settings: Settings) -> None:
    if not (settings.home / "store.db").exists():
        raise BadInputError(
            f"There is no store at {settings.home}. Set REPLAYBOX_HOME to the store's folder."
        )


def _opened(settings: Settings) -> closing[Store]:
    if not settings.database_url:
        _require_local(settings)
    return closing(open_configured(settings))


@click.group("store")
def command() -> None:
    """Look after the store. `check` and `gc` are safe while recoveries run."""


@command.command("check")
@_config
def check_command(config: Path | None) -> None:
    """Verify every hash and reference. Exits 1 if any is wrong."""
    settings = load_settings(config)
    recorded = (settings.home / "snapshots").exists()
    faults = _check_snapshots(settings.home) if recorded else []
    if not recorded or settings.database_url or (settings.home / "store.db").exists():
        with _opened(settings) as store:
            _check(store)
    if faults:
        raise SystemExit(Exit.FAILED)


def _check_snapshots(home: Path) -> list[str]:
    faults = snapshots.check(home)
    say(
        *faults,
        f"Checked {home / 'snapshots'}. Bytes: {snapshots.usage(home):,}, faults: {len(faults):,}.",
    )
    if faults:
        note("`replaybox snapshots delete PROJECT` removes a project's, the sound ones too.")
    return faults


def _check(store: Store) -> None:
    found = check(store, stored_roots)
    say(
        *found.faults,
        f"Checked {store.database.place}. Jobs: {found.jobs:,}, blobs: {found.blobs:,}, "
        f"bytes: {found.bytes:,}, faults: {len(found.faults):,}.",
    )
    if found.faults:
        note(
            "`replaybox archive sync` and a new recovery send damaged uploads again, if you still "
            "have the files. Delete the jobs that stay affected."
        )
        raise SystemExit(Exit.FAILED)


@command.command("gc")
@_config
def gc_command(config: Path | None) -> None:
    """Delete expired jobs, and the data that no job needs."""
    settings = load_settings(config)
    with _opened(settings) as store:
        expired = tidy(store, settings, embedded=True)
    say(f"Collected the garbage in {store.database.place}. Jobs expired: {len(expired):,}.")


@command.command("copy")
@click.option(
    "--from", "folder", type=_flags.path, metavar="DIR", help="The store.  [default: its home]"
)
@click.option(
    "--owner", metavar="NAME", help="The token name that gets what was made without a token."
)
@_config
def copy_command(folder: Path | None, owner: str | None, config: Path | None) -> None:
    """Copy a store on this machine into the cluster that the settings name, and verify it."""
    settings = load_settings(config)
    if not settings.database_url:
        raise BadInputError(
            "No cluster is named. Set REPLAYBOX_DATABASE_URL, REPLAYBOX_BLOBS_URL and "
            "REPLAYBOX_TEMPORAL, as docs/operations.md shows."
        )
    owner = checked_name(owner) if owner else LOCAL_CALLER
    folder = (folder or settings.home).expanduser()
    _require_local(replace(settings, home=folder))
    with _opened(settings) as target, closing(open_store(folder)) as source:
        from replaybox.store.copy import copy_store

        copied = copy_store(source, folder, target, owner)
        say(f"Copied {folder}. New jobs: {copied.jobs:,}, packs: {copied.packs:,}.")
        _check(target)
