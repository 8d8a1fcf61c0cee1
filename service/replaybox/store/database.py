"""Transactions on the metadata: the seam, and SQLite behind it."""

import os
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from replaybox.store import schema
from replaybox.store.errors import disk_full, unusable
from replaybox.store.sql import Transaction

if TYPE_CHECKING:
    from sqlalchemy import Connection

_BUSY_SECONDS = 30
_RESERVE_BYTES = 1 << 20


class Database(Protocol):
    """All that differs between SQL servers. A transaction is durable when its block ends."""

    place: str  # for messages, so without a password

    def read(self) -> AbstractContextManager[Transaction]: ...

    def write(self, *locks: str) -> AbstractContextManager[Transaction]:
        """Transactions that name the same lock run one after the other."""

    def altering(self) -> AbstractContextManager["Connection"]:
        """A transaction for Alembic. SQLAlchemy takes longer to import than a small recovery."""

    def keep_reserve(self) -> None:
        """Set aside, if it can be, the room that recording a full disk and deleting a job take."""

    def faults(self) -> list[str]:
        """What the server's own check of its files finds."""

    def close(self) -> None: ...


def create(connection: Transaction, *, sqlite: bool) -> None:
    for statement in schema.statements(sqlite=sqlite):
        connection.run(statement)
    connection.insert("alembic_version", {"version_num": schema.REVISION})
    connection.insert("identity", {"id": secrets.token_hex(8)})


def bring_up_to_date(database: Database) -> None:
    with database.read() as connection:
        found = connection.value("SELECT version_num FROM alembic_version")
    if found != schema.REVISION:
        from replaybox.store.migrate import upgrade  # Alembic is slow to import

        with database.altering() as altering:
            upgrade(altering, str(found), database.place)


class Sqlite:
    """One connection for the process: threads queue on a lock, not in SQLite's sleeping retry."""

    def __init__(self, path: Path) -> None:
        self.place = str(path.parent)
        self._path = path
        self._reserve = path.with_name("reserve")
        self._lock = threading.Lock()
        if not path.exists():
            # Only when absent: closing any descriptor drops this process's locks on the file.
            os.close(os.open(path, os.O_CREAT, 0o600))
        with self._explained():
            self._connection = sqlite3.connect(
                path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def read(self) -> AbstractContextManager[Transaction]:
        return self._transaction("BEGIN")

    def write(self, *locks: str) -> AbstractContextManager[Transaction]:
        return self._transaction("BEGIN IMMEDIATE")  # which locks everything

    @contextmanager
    def altering(self) -> Iterator["Connection"]:
        from sqlalchemy import StaticPool, create_engine
        from sqlalchemy.exc import DBAPIError

        engine = create_engine("sqlite://", creator=lambda: self._connection, poolclass=StaticPool)
        with self._lock, self._explained():
            try:
                with engine.begin() as connection:
                    connection.exec_driver_sql("BEGIN IMMEDIATE")
                    yield connection
            except DBAPIError as error:
                raise error.orig or error from None

    def keep_reserve(self) -> None:
        with suppress(OSError):
            if (
                not self._reserve.exists()
                and shutil.disk_usage(self._path).free > 4 * _RESERVE_BYTES
            ):
                with open(os.open(self._reserve, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
                    file.write(os.urandom(_RESERVE_BYTES))  # zeros might be compressed away

    def faults(self) -> list[str]:
        with self.read() as connection:
            pages = connection.column("PRAGMA integrity_check")
            strays = connection.column("PRAGMA foreign_key_check")
        return [fault for fault in pages if fault != "ok"] + [
            f"a row of {table} belongs to nothing" for table in strays
        ]

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Transaction]:
        with self._lock, self._explained(), self._connection:  # which commits or rolls back
            self._connection.execute(begin)
            yield Transaction(self._connection)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.IntegrityError:
            raise
        except sqlite3.DatabaseError as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                self._reserve.unlink(missing_ok=True)
                raise disk_full(self._path.parent) from error
            raise unusable(self._path.parent, error) from error

    def _prepare(self) -> None:
        # Not WAL: before SQLite 3.51.3 it can corrupt a file that several processes write.
        self._set("journal_mode=TRUNCATE", "synchronous=FULL", "fullfsync=ON", "secure_delete=ON")
        with self.write() as connection:
            if not connection.value("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'"):
                create(connection, sqlite=True)
        bring_up_to_date(self)
        # Only now: a migration that rebuilds a table must not cascade as it drops the old one.
        self._set("foreign_keys=ON")
        self.keep_reserve()

    def _set(self, *pragmas: str) -> None:
        with self._explained():
            for pragma in pragmas:
                self._connection.execute(f"PRAGMA {pragma}").close()
