"""Named bearer tokens. Only their hashes are kept."""

import hashlib
import re
import secrets
import time
from typing import NamedTuple

from sqlalchemy import insert, select, update

from replaybox.core.errors import BadInputError
from replaybox.store.database import Database
from replaybox.store.schema import tokens

LOCAL_CALLER = "local"  # whoever reaches the embedded socket, or a port before any token exists

_NAME = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")
_LIVE = tokens.c.revoked.is_(None)


class Token(NamedTuple):
    name: str
    created: int
    revoked: int | None


def checked_name(name: str) -> str:
    if not _NAME.fullmatch(name) or name == LOCAL_CALLER:
        raise BadInputError(
            f"{name[:80]!r} cannot name a token. Use up to 64 lower-case letters, digits and "
            f". _ @ -, starting with a letter or digit, and not {LOCAL_CALLER!r}."
        )
    return name


class Tokens:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(self, name: str) -> str:
        """The new secret. A revoked name may be used again, and is then the same caller."""
        checked_name(name)
        secret = f"rbx_{secrets.token_hex(32)}"
        with self._database.write("tokens") as connection:
            if connection.scalar(select(tokens.c.name).where(tokens.c.name == name, _LIVE)):
                raise BadInputError(
                    f"{name} has a token already. To replace it, first run "
                    f"`replaybox token revoke {name}`."
                )
            row = {"name": name, "hash": _hash(secret), "created": time.time_ns()}
            connection.execute(insert(tokens).values(row))
        return secret

    def revoke(self, name: str) -> None:
        change = update(tokens).where(tokens.c.name == name, _LIVE).values(revoked=time.time_ns())
        with self._database.write() as connection:
            if not connection.execute(change).rowcount:
                raise BadInputError(
                    f"{name[:80]!r} has no token in force. See `replaybox token list`."
                )

    def all(self) -> list[Token]:
        query = select(tokens.c.name, tokens.c.created, tokens.c.revoked)
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(tokens.c.name, tokens.c.created))
            return [Token(*row) for row in rows]

    def exist(self) -> bool:
        """Revoked ones count, so that revoking the last does not open the server."""
        with self._database.read() as connection:
            return connection.scalar(select(tokens.c.name).limit(1)) is not None

    def caller(self, secret: str) -> str | None:
        query = select(tokens.c.name).where(tokens.c.hash == _hash(secret), _LIVE)
        with self._database.read() as connection:
            name: str | None = connection.scalar(query)
        return name


def _hash(secret: str) -> str:
    # 256 random bits cannot be guessed, so neither a salt nor a slow hash would add anything.
    return hashlib.sha256(secret.encode()).hexdigest()
