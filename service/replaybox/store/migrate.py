"""Brings an older store's tables up to date, inside the caller's transaction."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from replaybox.store import schema
from replaybox.store.errors import StoreError

SCRIPTS = Path(__file__).with_name("migrations")


def upgrade(connection: Connection, found: str | None, place: str) -> None:
    """`found` is the store's revision, or None if it has no tables."""
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(SCRIPTS).replace("%", "%%"))
    known = {script.revision for script in ScriptDirectory.from_config(config).walk_revisions()}
    if found not in {None, *known}:
        raise StoreError(
            f"The store at {place} has format {found}, and this release reads up to "
            f"{schema.REVISION}. Upgrade replaybox, or use another store.",
            reason="STORE_TOO_NEW",
        )
    command.upgrade(config, schema.REVISION)
