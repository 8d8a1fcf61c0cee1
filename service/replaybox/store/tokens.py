"""Named bearer tokens. Only their hashes are kept."""

import hashlib
import secrets
import time
from typing import NamedTuple

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.store.database import Database

LOCAL_CALLER = "local"  # whoever reaches the embedded socket, or a port before any token exists

_NAME = regex(r"[a-z0-9][a-z0-9._@-]{0,63}")
_LIVE = "revoked IS NULL"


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
            if connection.value(f"SELECT name FROM tokens WHERE name = ? AND {_LIVE}", name):
                raise BadInputError(
                    f"{name} has a token already. To replace it, first run "
                    f"`replaybox token revoke {name}`."
                )
            row = {"name": name, "hash": _hash(secret), "created": time.time_ns()}
            connection.insert("tokens", row)
        return secret

    def revoke(self, name: str) -> None:
        change = f"UPDATE tokens SET revoked = ? WHERE name = ? AND {_LIVE}"
        with self._database.write() as connection:
            if not connection.run(change, time.time_ns(), name):
                raise BadInputError(
                    f"{name[:80]!r} has no token in force. See `replaybox token list`."
                )

    def all(self) -> list[Token]:
        query = "SELECT name, created, revoked FROM tokens ORDER BY name, created"
        with self._database.read() as connection:
            return [Token(*row) for row in connection.each(query)]

    def exist(self) -> bool:
        """Revoked ones count, so that revoking the last does not open the server."""
        with self._database.read() as connection:
            return connection.value("SELECT name FROM tokens LIMIT 1") is not None

    def caller(self, secret: str) -> str | None:
        query = f"SELECT name FROM tokens WHERE hash = ? AND {_LIVE}"
        with self._database.read() as connection:
            name: str | None = connection.value(query, _hash(secret))
        return name


def _hash(secret: str) -> str:
    # 256 random bits cannot be guessed, so neither a salt nor a slow hash would add anything.
    return hashlib.sha256(secret.encode()).hexdigest()
