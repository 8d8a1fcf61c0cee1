"""PostgreSQL behind the `Database` seam."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sqlalchemy import Connection, Engine, create_engine, make_url
from sqlalchemy.exc import DBAPIError, IntegrityError, OperationalError
from sqlalchemy.exc import TimeoutError as PoolTimeoutError

from replaybox.store.database import bring_up_to_date, create
from replaybox.store.errors import StoreError, disk_full, unavailable
from replaybox.store.sql import Cursor, Row, Transaction

_WRITE_LOCKS = 0x72627831  # the first key of an advisory lock; a second names what it guards
_DISK_FULL = "53100"


def lock_key(name: str) -> int:
    return zlib.crc32(name.encode()) >> 1


class _Driver:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def execute(self, sql: str, values: Row) -> Cursor:
        return self._connection.exec_driver_sql(sql.replace("?", "%s"), values)

    def executemany(self, sql: str, rows: Sequence[Row]) -> Cursor:
        return self._connection.exec_driver_sql(sql.replace("?", "%s"), list(rows))


class Postgres:
    def __init__(self, url: str, lease_seconds: float) -> None:
        address = make_url(url)
        self.place = address.set(query={})._replace(password=None).render_as_string()
        defaults = {
            "client_encoding": "utf8",  # or a database made in the C locale answers in bytes
            "connect_timeout": "5",
            "tcp_user_timeout": "20000",
            "keepalives_idle": "20",
            # A process that is paused inside a transaction must not keep its locks past its lease.
            "options": f"-c idle_in_transaction_session_timeout={int(lease_seconds * 1000)}",
        }
        self._engine = create_engine(
            address.set(drivername="postgresql+psycopg", query=defaults | dict(address.query)),
            pool_size=4,
            max_overflow=12,
            pool_pre_ping=True,
            hide_parameters=True,
            execution_options={"preserve_rowcount": True},
        )
        self._reader = self._engine.execution_options(isolation_level="AUTOCOMMIT")
        try:
            with self.altering() as altering:
                connection = Transaction(_Driver(altering))
                if not connection.value("SELECT to_regclass('alembic_version')"):
                    create(connection, sqlite=False)
            bring_up_to_date(self)
        except BaseException:
            self.close()
            raise

    @contextmanager
    def read(self) -> Iterator[Transaction]:
        with self._transaction(self._reader) as connection:
            yield Transaction(_Driver(connection))

    @contextmanager
    def write(self, *locks: str) -> Iterator[Transaction]:
        with self._transaction(self._engine, *locks) as connection:
            yield Transaction(_Driver(connection))

    @contextmanager
    def altering(self) -> Iterator[Connection]:
        with self._transaction(self._engine, "schema") as connection:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            yield connection

    @contextmanager
    def session(self) -> Iterator[Transaction]:
        """A connection outside the pool, whose session locks end with the block or the process."""
        with self._explained(), self._reader.connect() as connection:
            connection.detach()
            yield Transaction(_Driver(connection))

    def keep_reserve(self) -> None:
        """The server's disk is its operator's to watch."""

    def faults(self) -> list[str]:
        return []  # the server verifies its own pages as it reads them

    def close(self) -> None:
        self._engine.dispose()

    @contextmanager
    def _transaction(self, engine: Engine, *locks: str) -> Iterator[Connection]:
        with self._explained(), engine.begin() as connection:
            for key in sorted(map(lock_key, locks)):
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_WRITE_LOCKS}, {key})")
            yield connection

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except IntegrityError:
            raise
        except PoolTimeoutError as error:
            raise unavailable(self.place, "all connections are busy", "DATABASE_URL") from error
        except DBAPIError as error:
            cause = str(error.orig).partition("\n")[0]  # later lines may quote a row
            if getattr(error.orig, "sqlstate", None) == _DISK_FULL:
                raise disk_full(self.place) from error
            if error.connection_invalidated or isinstance(error, OperationalError):
                raise unavailable(self.place, cause, "DATABASE_URL") from error
            raise StoreError(
                f"Cannot use the database at {self.place}: {cause}. Give replaybox a database of "
                "its own, in which it may create tables."
            ) from error
