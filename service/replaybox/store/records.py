"""Job records, and the fenced writes that change them."""

import secrets
import threading
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec

from replaybox.store.contents import Pack
from replaybox.store.database import Database
from replaybox.store.errors import LeaseLostError
from replaybox.store.sql import Transaction
from replaybox.store.states import ACTIVE, Move, State
from replaybox.store.uploads import attach, uploads_lock

_ID_LETTERS = "23456789abcdefghjkmnpqrstuvwxyz"  # none that looks like another
_ID_LENGTH = 8


class Job(msgspec.Struct, frozen=True):
    """A row of `jobs`. The store does not look inside `spec` and `status`."""

    id: str
    owner: str
    kind: str
    request_id: str | None
    fingerprint: str  # of the request that made it
    resume_id: str  # the request id of the latest resume
    state: State
    run: int
    holder: str  # the process that runs it, or is to
    served: bool  # whether a server was asked for it, and so any server is to see it through
    attempts: int  # that broke off since the last checkpoint
    fence: int  # grows with each change of state
    spec: bytes
    status: bytes
    checkpoints: int
    created: int
    updated: int
    working: bool = False  # made for a command's own use, so it expires once idle


class Checkpoint(NamedTuple):
    number: int
    next_event: int
    manifest: str
    state: str
    root: bytes
    created: int


class Records:
    """A `Job` in hand is a lease: a write through it lands only while its fence is current."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._changed = threading.Condition()
        self.version = 0  # counts this process's writes

    def create(
        self,
        *,
        owner: str,
        kind: str,
        request_id: str,
        fingerprint: str,
        holder: str,
        spec: bytes,
        status: bytes,
        inputs: bytes,
        needs: Collection[str] = (),
        served: bool = False,
        working: bool = False,
    ) -> tuple[Job, bool]:
        """A new queued job and True, or the one that has this request id and False.

        The uploads that it `needs` are kept for as long as it is.
        """
        while True:
            now = time.time_ns()
            job = Job(
                id="".join(secrets.choice(_ID_LETTERS) for _ in range(_ID_LENGTH)),
                owner=owner,
                kind=kind,
                request_id=request_id or None,
                fingerprint=fingerprint,
                resume_id="",
                state=State.QUEUED,
                run=1,
                holder=holder,
                served=served,
                attempts=0,
                fence=0,
                spec=spec,
                status=status,
                checkpoints=0,
                created=now,
                updated=now,
                working=working,
            )
            with self._database.write(uploads_lock(owner)) as connection:
                row = msgspec.structs.asdict(job)
                if connection.insert("jobs", row, if_new=True):
                    connection.insert("inputs", {"job": job.id, "data": inputs})
                    attach(connection, owner, job.id, needs)
                    return job, True
            if earlier := self.requested(owner, request_id):
                return earlier, False

    def requested(self, owner: str, request_id: str) -> Job | None:
        found = self._select("owner = ? AND request_id = ?", owner, request_id)
        return next(iter(found), None)

    def get(self, job: str) -> Job | None:
        return next(iter(self._select("id = ?", job)), None)

    def matching(self, owner: str, kind: str, prefix: str, limit: int) -> list[Job]:
        where = "owner = ? AND kind = ? AND substr(id, 1, ?) = ?"
        return self._select(where, owner, kind, len(prefix), prefix.lower(), limit=limit)

    def page(self, owner: str, kind: str, after: tuple[int, str] | None, limit: int) -> list[Job]:
        """Newest first, from past the job with this creation time and id."""
        where = "owner = ? AND kind = ?" + (" AND (created, id) < (?, ?)" if after else "")
        return self._select(where, owner, kind, *after or (), limit=limit)

    def held_by(self, holder: str) -> list[Job]:
        return self._select("holder = ? AND state IN ?", holder, ACTIVE)

    def unfinished(self, kind: str) -> list[Job]:
        """Oldest first: the active jobs, and those that lost their server."""
        where = "kind = ? AND (state IN ? OR state = ? AND served)"
        return self._select(where, kind, ACTIVE, State.INTERRUPTED)[::-1]

    def stopped_before(self, when: int, *, working: int) -> list[Job]:
        """A working job counts too if it was last used before `working`."""
        where = "state IN ? AND (updated < ? OR working AND updated < ?)"
        return self._select(where, set(State) - ACTIVE, when, working)

    def renew(self, job: Job, *, working: bool) -> Job | None:
        """Note that a working job was asked for again. None if it has just expired."""
        # A new fence stops an expiry that has listed it. A running job's is its runner's lease.
        change = (
            "UPDATE jobs SET working = ?, updated = ?, "
            "fence = CASE WHEN state IN ? THEN fence ELSE fence + 1 END WHERE id = ? AND working"
        )
        with self._database.write() as connection:
            connection.run(change, working, time.time_ns(), ACTIVE, job.id)
        return self.get(job.id)

    def retire(self, job: Job) -> None:
        """Free the job's request id for a new job."""
        with self._database.write() as connection:
            connection.run("UPDATE jobs SET request_id = NULL WHERE id = ?", job.id)

    def write(
        self,
        job: Job,
        *,
        move: Move | None = None,
        pack: Pack | None = None,
        checkpoint: Checkpoint | None = None,
        messages: Sequence[bytes] = (),
        **columns: bytes | str | int,
    ) -> Job:
        """Make all of these changes or, with `LeaseLostError`, none."""
        columns["updated"] = time.time_ns()
        if move:
            columns |= {"state": move.target, "fence": job.fence + 1}
        if checkpoint:
            columns |= {"checkpoints": checkpoint.number, "attempts": 0}
        allowed = move.sources if move else [State.RUNNING]
        leased = "id = ? AND fence = ? AND state IN ?"
        with self._database.write() as connection:
            if not connection.update("jobs", columns, leased, job.id, job.fence, allowed):
                raise LeaseLostError(job.id)
            for table, row in (("packs", pack), ("checkpoints", checkpoint)):
                if row:
                    connection.insert(table, {"job": job.id, **row._asdict()})
            if messages:
                _append(connection, job, messages)
        self._announce()
        return msgspec.structs.replace(job, **columns)

    def delete(self, job: Job) -> None:
        with self._database.write() as connection:
            if not connection.run("DELETE FROM jobs WHERE id = ? AND fence = ?", job.id, job.fence):
                raise LeaseLostError(job.id)
        self._announce()

    def inputs(self, job: str) -> bytes:
        with self._database.read() as connection:
            [data] = connection.column("SELECT data FROM inputs WHERE job = ?", job)
        return bytes(data)

    def packs(self, job: str) -> list[Pack]:
        query = f"SELECT {', '.join(Pack._fields)} FROM packs WHERE job = ?"
        with self._database.read() as connection:
            return [Pack(*row) for row in connection.each(query, job)]

    def checkpoints(self, job: str, after: int, limit: int) -> list[Checkpoint]:
        query = (
            f"SELECT {', '.join(Checkpoint._fields)} FROM checkpoints "
            "WHERE job = ? AND number > ? ORDER BY number LIMIT ?"
        )
        with self._database.read() as connection:
            return [Checkpoint(*row) for row in connection.each(query, job, after, limit)]

    def checkpoint(self, job: str, number: int) -> Checkpoint | None:
        found = self.checkpoints(job, number - 1, 1)
        return found[0] if found and found[0].number == number else None

    def messages_before(self, job: Job) -> int:
        """The number of the last batch of messages from earlier runs."""
        query = "SELECT max(number) FROM messages WHERE job = ? AND run < ?"
        with self._database.read() as connection:
            return int(connection.value(query, job.id, job.run) or 0)

    def message(self, job: str, number: int) -> bytes | None:
        """One batch of messages. Batches count from 1, without gaps."""
        query = "SELECT lines FROM messages WHERE job = ? AND number = ?"
        with self._database.read() as connection:
            lines: bytes | None = connection.value(query, job, number)
        return lines

    def wait(self, version: int, seconds: float) -> None:
        """Sleep until this process writes again. Other processes' writes do not end the wait."""
        with self._changed:
            self._changed.wait_for(lambda: self.version != version, seconds)

    def _announce(self) -> None:
        with self._changed:
            self.version += 1
            self._changed.notify_all()

    def _select(self, where: str, *values: object, limit: int | None = None) -> list[Job]:
        names = Job.__struct_fields__
        query = f"SELECT {', '.join(names)} FROM jobs WHERE {where} ORDER BY created DESC, id DESC"
        if limit is not None:
            query, values = f"{query} LIMIT ?", (*values, limit)
        with self._database.read() as connection:
            rows = [dict(zip(names, row, strict=True)) for row in connection.each(query, *values)]
        return msgspec.convert(rows, list[Job], strict=False)


def _append(connection: Transaction, job: Job, batches: Sequence[bytes]) -> None:
    last = connection.value("SELECT max(number) FROM messages WHERE job = ?", job.id) or 0
    rows = [
        {"job": job.id, "number": number, "run": job.run, "lines": lines}
        for number, lines in enumerate(batches, last + 1)
    ]
    connection.insert("messages", *rows)
