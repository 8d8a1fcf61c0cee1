"""Counts each caller's running work across a cluster.

A job has a seat while it is active and has a holder. A command borrows one as a session lock,
which PostgreSQL drops if its server dies.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from replaybox.store.postgres import Postgres, lock_key
from replaybox.store.sql import Transaction
from replaybox.store.states import ACTIVE

UNSEATED, SEATED = "", "temporal"  # holders, until a worker gives its own name

_BORROWED = 0x72627832  # the first key of a borrowed seat's lock
_WAITING = f"owner = ? AND state IN ? AND holder = '{UNSEATED}'"
_COUNT_SEATED = "SELECT count(*) FROM jobs WHERE owner = ? AND state IN ? AND holder <> ?"
_COUNT_BORROWED = (
    "SELECT count(*) FROM pg_locks JOIN pg_database ON database = pg_database.oid "
    "WHERE datname = current_database() AND locktype = 'advisory' AND objsubid = 2 "
    "AND classid = ? AND objid = ?"
)


class Seats:
    def __init__(self, database: Postgres, per_caller: int) -> None:
        self._database, self._per_caller = database, per_caller

    @contextmanager
    def counting(self, owner: str) -> Iterator[int]:
        """Yields how many of the owner's jobs find no seat, less any free seats.

        No other server counts until the block ends.
        """
        with self._database.write(f"queue {owner}") as connection:
            waiting = connection.value(f"SELECT count(*) FROM jobs WHERE {_WAITING}", owner, ACTIVE)
            yield waiting - self._free(connection, owner)

    def fill(self, owner: str) -> list[tuple[str, int]]:
        """Seat the jobs that have waited longest, and return the id and the run of each."""
        change = (
            f"UPDATE jobs SET holder = ?, updated = ? WHERE {_WAITING} AND id IN "
            f"(SELECT id FROM jobs WHERE {_WAITING} ORDER BY updated LIMIT ?) RETURNING id, run"
        )
        with self._database.write(f"seats {owner}") as connection:
            whose, free = (owner, ACTIVE), self._free(connection, owner)
            seated = connection.each(change, SEATED, time.time_ns(), *whose, *whose, free)
            return [(job, run) for job, run in seated]

    @contextmanager
    def borrowed(self, owner: str, wait: Callable[[], None]) -> Iterator[None]:
        """`wait` is called each time that no seat is free, and may raise."""
        key = _BORROWED, lock_key(owner)
        while True:
            with self._database.read() as connection:
                hopeful = self._free(connection, owner)
            if hopeful:  # only then is a connection of its own worth opening
                with self._database.session() as session:
                    with self._database.write(f"seats {owner}") as connection:
                        if free := self._free(connection, owner):
                            session.run("SELECT pg_advisory_lock_shared(?, ?)", *key)
                    if free:
                        yield
                        return
            wait()

    def _free(self, connection: Transaction, owner: str) -> int:
        borrowed: int = connection.value(_COUNT_BORROWED, _BORROWED, lock_key(owner))
        seated: int = connection.value(_COUNT_SEATED, owner, ACTIVE, UNSEATED)
        return max(0, self._per_caller - borrowed - seated)
