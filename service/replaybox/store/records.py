"""Job records, and the fenced writes that change them."""

import secrets
import threading
import time
from collections.abc import Collection, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, Connection, case, delete, func, insert, select, tuple_, update

from replaybox.store import schema
from replaybox.store.contents import Pack
from replaybox.store.database import Database
from replaybox.store.errors import LeaseLostError
from replaybox.store.schema import jobs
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
                if connection.execute(self._database.insert_new(jobs), row).rowcount:
                    connection.execute(insert(schema.inputs), {"job": job.id, "data": inputs})
                    attach(self._database, connection, owner, job.id, needs)
                    return job, True
            if earlier := self.requested(owner, request_id):
                return earlier, False

    def requested(self, owner: str, request_id: str) -> Job | None:
        found = self._select(jobs.c.owner == owner, jobs.c.request_id == request_id)
        return next(iter(found), None)

    def get(self, job: str) -> Job | None:
        return next(iter(self._select(jobs.c.id == job)), None)

    def matching(self, owner: str, kind: str, prefix: str, limit: int) -> list[Job]:
        starts = jobs.c.id.startswith(prefix, autoescape=True)
        return self._select(jobs.c.owner == owner, jobs.c.kind == kind, starts, limit=limit)

    def page(self, owner: str, kind: str, after: tuple[int, str] | None, limit: int) -> list[Job]:
        """Newest first, from past the job with this creation time and id."""
        older = [tuple_(jobs.c.created, jobs.c.id) < after] if after else []
        return self._select(jobs.c.owner == owner, jobs.c.kind == kind, *older, limit=limit)

    def held_by(self, holder: str) -> list[Job]:
        return self._select(jobs.c.holder == holder, jobs.c.state.in_(ACTIVE))

    def unfinished(self, kind: str) -> list[Job]:
        """Oldest first: the active jobs, and those that lost their server."""
        stranded = (jobs.c.state == State.INTERRUPTED) & jobs.c.served
        return self._select(jobs.c.kind == kind, jobs.c.state.in_(ACTIVE) | stranded)[::-1]

    def stopped_before(self, when: int, *, working: int) -> list[Job]:
        """A working job counts too if it was last used before `working`."""
        old = (jobs.c.updated < when) | (jobs.c.working & (jobs.c.updated < working))
        return self._select(jobs.c.state.in_(set(State) - ACTIVE), old)

    def renew(self, job: Job, *, working: bool) -> Job | None:
        """Note that a working job was asked for again. None if it has just expired."""
        # A new fence stops an expiry that has listed it. A running job's is its runner's lease.
        fence = case((jobs.c.state.in_(ACTIVE), jobs.c.fence), else_=jobs.c.fence + 1)
        change = update(jobs).where(jobs.c.id == job.id, jobs.c.working)
        with self._database.write() as connection:
            connection.execute(change.values(working=working, updated=time.time_ns(), fence=fence))
        return self.get(job.id)

    def retire(self, job: Job) -> None:
        """Free the job's request id for a new job."""
        with self._database.write() as connection:
            connection.execute(update(jobs).where(jobs.c.id == job.id).values(request_id=None))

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
        allowed = jobs.c.state.in_(move.sources if move else [State.RUNNING])
        change = update(jobs).where(jobs.c.id == job.id, jobs.c.fence == job.fence, allowed)
        with self._database.write() as connection:
            if not connection.execute(change.values(columns)).rowcount:
                raise LeaseLostError(job.id)
            for table, row in ((schema.packs, pack), (schema.checkpoints, checkpoint)):
                if row:
                    connection.execute(insert(table), {"job": job.id, **row._asdict()})
            if messages:
                _append(connection, job, messages)
        self._announce()
        return msgspec.structs.replace(job, **columns)

    def delete(self, job: Job) -> None:
        with self._database.write() as connection:
            removal = delete(jobs).where(jobs.c.id == job.id, jobs.c.fence == job.fence)
            if not connection.execute(removal).rowcount:
                raise LeaseLostError(job.id)
        self._announce()

    def inputs(self, job: str) -> bytes:
        query = select(schema.inputs.c.data).where(schema.inputs.c.job == job)
        with self._database.read() as connection:
            return bytes(connection.execute(query).scalar_one())

    def packs(self, job: str) -> list[Pack]:
        table = schema.packs
        query = select(*(table.c[name] for name in Pack._fields)).where(table.c.job == job)
        with self._database.read() as connection:
            return [Pack(*row) for row in connection.execute(query)]

    def checkpoints(self, job: str, after: int, limit: int) -> list[Checkpoint]:
        table = schema.checkpoints
        query = select(*(table.c[name] for name in Checkpoint._fields)).order_by(table.c.number)
        query = query.where(table.c.job == job, table.c.number > after).limit(limit)
        with self._database.read() as connection:
            return [Checkpoint(*row) for row in connection.execute(query)]

    def checkpoint(self, job: str, number: int) -> Checkpoint | None:
        found = self.checkpoints(job, number - 1, 1)
        return found[0] if found and found[0].number == number else None

    def messages_before(self, job: Job) -> int:
        """The number of the last batch of messages from earlier runs."""
        with self._database.read() as connection:
            return _last_message(connection, job, schema.messages.c.run < job.run)

    def message(self, job: str, number: int) -> bytes | None:
        """One batch of messages. Batches count from 1, without gaps."""
        table = schema.messages
        query = select(table.c.lines).where(table.c.job == job, table.c.number == number)
        with self._database.read() as connection:
            lines: bytes | None = connection.scalar(query)
        return lines

    def wait(self, version: int, seconds: float) -> None:
        """Sleep until this process writes again. Other processes' writes do not end the wait."""
        with self._changed:
            self._changed.wait_for(lambda: self.version != version, seconds)

    def _announce(self) -> None:
        with self._changed:
            self.version += 1
            self._changed.notify_all()

    def _select(self, *where: ColumnElement[bool], limit: int | None = None) -> list[Job]:
        query = select(jobs).where(*where).order_by(jobs.c.created.desc(), jobs.c.id.desc())
        with self._database.read() as connection:
            rows = connection.execute(query.limit(limit)).mappings().all()
        return [msgspec.convert(row, Job) for row in rows]


def _last_message(connection: Connection, job: Job, *where: ColumnElement[bool]) -> int:
    table = schema.messages
    query = select(func.max(table.c.number)).where(table.c.job == job.id, *where)
    return int(connection.scalar(query) or 0)


def _append(connection: Connection, job: Job, batches: Sequence[bytes]) -> None:
    rows = [
        {"job": job.id, "number": number, "run": job.run, "lines": lines}
        for number, lines in enumerate(batches, _last_message(connection, job) + 1)
    ]
    connection.execute(insert(schema.messages), rows)
