"""replaybox token"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import click

from replaybox.cli._terminal import note, say, say_json, table
from replaybox.settings import load_settings
from replaybox.store.store import open_configured
from replaybox.store.tokens import Tokens

_config = click.option(
    "--config",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The server's settings file.  [default: $REPLAYBOX_CONFIG]",
)


@contextmanager
def _tokens(config: Path | None) -> Iterator[Tokens]:
    with closing(open_configured(load_settings(config))) as store:
        note(f"Store: {store.database.place}")  # a token in any other than the server's is no use
        yield Tokens(store.database)


def _when(nanoseconds: int | None) -> str | None:
    if nanoseconds is None:
        return None
    return datetime.fromtimestamp(nanoseconds // 10**9, UTC).isoformat()


@click.group("token")
def command() -> None:
    """Manage who may call the server. Run this where the server runs, as its user.

    Changes apply at once, with no restart.
    """


@command.command("create")
@click.argument("name")
@_config
def create(name: str, config: Path | None) -> None:
    """Print a new token for the caller NAME."""
    with _tokens(config) as tokens:
        say(tokens.create(name))
    note("It cannot be shown again. Its holder passes it with --token-file or REPLAYBOX_TOKEN.")


@command.command("list")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@_config
def list_(as_json: bool, config: Path | None) -> None:
    """List the tokens' names, and when each was made and revoked."""
    with _tokens(config) as tokens:
        rows = [(each.name, _when(each.created), _when(each.revoked)) for each in tokens.all()]
    if as_json:
        say_json([dict(zip(("name", "created", "revoked"), row, strict=True)) for row in rows])
    elif rows:
        cells = [[cell or "" for cell in row] for row in rows]
        say(*table([["NAME", "CREATED", "REVOKED"], *cells]))
    else:
        note("There are no tokens. Make one with `replaybox token create NAME`.")


@command.command("revoke")
@click.argument("name")
@_config
def revoke(name: str, config: Path | None) -> None:
    """Refuse NAME's token from now on. Its jobs stay, for a new token of the same name."""
    with _tokens(config) as tokens:
        tokens.revoke(name)
    note(f"Revoked the token of {name}.")
