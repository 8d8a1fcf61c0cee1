"""Transactions on the metadata: the seam, and SQLite behind it."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Protocol

from sqlalchemy import URL, Connection, Insert, Table, create_engine, insert, inspect, select
from sqlalchemy.exc import DatabaseError, IntegrityError
from sqlalchemy.pool import StaticPool

from replaybox.store import schema
from replaybox.store.errors import StoreError, disk_full, unusable

_BUSY_SECONDS = 30


class Database(Protocol):
    """All that differs between SQL servers. A transaction is durable when its block ends."""

    def read(self) -> AbstractContextManager[Connection]: ...

    def write(self) -> AbstractContextManager[Connection]: ...

    def insert_new(self, table: Table) -> Insert:
        """An INSERT that passes over rows whose key is taken."""

    def close(self) -> None: ...


class Sqlite:
    """One connection for the process: threads queue on a lock, not in SQLite's sleeping retry."""

    def __init__(self, path: Path) -> None:
        self._path = path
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

    def write(self) -> AbstractContextManager[Connection]:
        return self._transaction("BEGIN IMMEDIATE")

    def insert_new(self, table: Table) -> Insert:
        return insert(table).prefix_with("OR IGNORE")

    def close(self) -> None:
        with self._lock:
            self._engine.dispose()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        # Not WAL: before SQLite 3.51.3 it can corrupt a file that several processes write.
        for pragma in ("journal_mode=TRUNCATE", "synchronous=FULL", "foreign_keys=ON"):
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
                raise disk_full(self._path.parent) from error
            raise unusable(self._path.parent, error.orig) from error

    def _prepare(self) -> None:
        with self.write() as connection:
            if not inspect(connection).has_table(schema.version.name):
                schema.metadata.create_all(connection, checkfirst=False)
                connection.execute(insert(schema.version).values(version_num=schema.REVISION))
            found = connection.scalar(select(schema.version.c.version_num))
        if found != schema.REVISION:
            raise StoreError(
                f"The store at {self._path.parent} has format {found}, and this release reads "
                f"{schema.REVISION}. Upgrade replaybox, or set REPLAYBOX_HOME to another folder.",
                reason="STORE_TOO_NEW",
            )
