"""Counts each caller's running work across a cluster.

A job has a seat while it is active and has a holder. A command borrows one as a session lock,
which PostgreSQL drops if its server dies.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import ColumnElement, Connection, func, select, text, update

from replaybox.store.postgres import Postgres, lock_key
from replaybox.store.schema import jobs
from replaybox.store.states import ACTIVE

UNSEATED, SEATED = "", "temporal"  # holders, until a worker gives its own name

_BORROWED = 0x72627832  # the first key of a borrowed seat's lock
_COUNT_BORROWED = text(
    "SELECT count(*) FROM pg_locks JOIN pg_database ON database = pg_database.oid "
    "WHERE datname = current_database() AND locktype = 'advisory' AND objsubid = 2 "
    "AND classid = :first AND objid = :second"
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
            waiting = _count(connection, owner, jobs.c.holder == UNSEATED)
            yield waiting - self._free(connection, owner)

    def fill(self, owner: str) -> list[tuple[str, int]]:
        """Seat the jobs that have waited longest, and return the id and the run of each."""
        waiting = (jobs.c.owner == owner, jobs.c.state.in_(ACTIVE), jobs.c.holder == UNSEATED)
        with self._database.write(f"seats {owner}") as connection:
            first = select(jobs.c.id).where(*waiting).order_by(jobs.c.updated)
            chosen = jobs.c.id.in_(first.limit(self._free(connection, owner)))
            change = update(jobs).where(chosen, *waiting)
            change = change.values(holder=SEATED, updated=time.time_ns())
            seated = connection.execute(change.returning(jobs.c.id, jobs.c.run))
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
                            session.execute(select(func.pg_advisory_lock_shared(*key)))
                    if free:
                        yield
                        return
            wait()

    def _free(self, connection: Connection, owner: str) -> int:
        key = {"first": _BORROWED, "second": lock_key(owner)}
        borrowed: int = connection.scalar(_COUNT_BORROWED, key)
        seated = _count(connection, owner, jobs.c.holder != UNSEATED)
        return max(0, self._per_caller - borrowed - seated)


def _count(connection: Connection, owner: str, which: ColumnElement[bool]) -> int:
    query = select(func.count()).where(jobs.c.owner == owner, jobs.c.state.in_(ACTIVE), which)
    return connection.scalar(query) or 0
