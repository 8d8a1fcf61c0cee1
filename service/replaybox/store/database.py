"""Transactions on the metadata: the seam, and SQLite behind it."""

import os
import secrets
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from sqlalchemy import URL, Connection, Insert, Table, create_engine, insert, inspect, select
from sqlalchemy.exc import DatabaseError, IntegrityError
from sqlalchemy.pool import StaticPool

from replaybox.store import schema
from replaybox.store.errors import disk_full, unusable

_BUSY_SECONDS = 30
_RESERVE_BYTES = 1 << 20


class Database(Protocol):
    """All that differs between SQL servers. A transaction is durable when its block ends."""

    place: str  # for messages, so without a password

    def read(self) -> AbstractContextManager[Connection]: ...

    def write(self, *locks: str) -> AbstractContextManager[Connection]:
        """Transactions that name the same lock run one after the other."""

    def insert_new(self, table: Table) -> Insert:
        """An INSERT that passes over rows whose key is taken."""

    def keep_reserve(self) -> None:
        """Set aside, if it can be, the room that recording a full disk and deleting a job take."""

    def faults(self) -> list[str]:
        """What the server's own check of its files finds."""

    def close(self) -> None: ...


def prepare(connection: Connection, place: str) -> None:
    """Make the tables, or bring them up to date."""
    if not inspect(connection).has_table(schema.version.name):
        schema.metadata.create_all(connection, checkfirst=False)
        connection.execute(insert(schema.version).values(version_num=schema.REVISION))
        connection.execute(insert(schema.identity).values(id=secrets.token_hex(8)))
    found = connection.scalar(select(schema.version.c.version_num))
    if found != schema.REVISION:
        from replaybox.store.migrate import upgrade  # Alembic is slow to import

        upgrade(connection, str(found), place)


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
        self._engine = create_engine(
            URL.create("sqlite"), creator=self._connect, poolclass=StaticPool, hide_parameters=True
        )
        try:
            self._prepare()
        except BaseException:
            self.close()
            raise

    def read(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN")

    def write(self, *locks: str) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN IMMEDIATE")  # which locks everything

    def insert_new(self, table: Table) -> Insert:
        return insert(table).prefix_with("OR IGNORE")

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
            pages = connection.exec_driver_sql("PRAGMA integrity_check").scalars().all()
            strays = connection.exec_driver_sql("PRAGMA foreign_key_check").scalars().all()
        return [fault for fault in pages if fault != "ok"] + [
            f"a row of {table} belongs to nothing" for table in strays
        ]

    def close(self) -> None:
        with self._lock:
            self._engine.dispose()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        # Not WAL: before SQLite 3.51.3 it can corrupt a file that several processes write.
        durable = ("journal_mode=TRUNCATE", "synchronous=FULL", "fullfsync=ON")
        for pragma in (*durable, "secure_delete=ON"):
            connection.execute(f"PRAGMA {pragma}")
        return connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[Connection]:
        try:
            with self._lock, self._engine.begin() as connection:
                connection.exec_driver_sql(begin)
                yield connection
        except IntegrityError:
            raise
        except DatabaseError as error:
            if getattr(error.orig, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL:
                self._reserve.unlink(missing_ok=True)
                raise disk_full(self._path.parent) from error
            raise unusable(self._path.parent, error.orig) from error

    def _prepare(self) -> None:
        with self.write() as connection:
            prepare(connection, self.place)
        # Only now: a migration that rebuilds a table must not cascade as it drops the old one.
        with self._engine.connect() as connection:
            connection.exec_driver_sql("PRAGMA foreign_keys=ON")
        self.keep_reserve()
