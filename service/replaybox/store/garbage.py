"""Removes what no job or archive needs. Safe beside running jobs, uploads and other collectors."""

import time
from contextlib import suppress

from sqlalchemy import bindparam, delete, exists, func, or_, select, update

from replaybox.store import schema
from replaybox.store.answers import expire_answers
from replaybox.store.errors import LeaseLostError, StoreError
from replaybox.store.schema import needs, upload_packs, uploads
from replaybox.store.store import Store
from replaybox.store.uploads import Location, claims_lapse_before, uploads_lock

_DAY = 86_400
_ABANDONED_SECONDS = _DAY  # no live writer leaves a pack untouched for so long
_WORKING_SECONDS = 2 * _DAY


def expire(store: Store, days: float, *, embedded_too: bool) -> list[str]:
    """Delete the jobs that stopped this long ago, and idle working ones. Returns their ids.

    0 days keeps all but the working ones.
    """
    expired, now = [], time.time_ns()
    before = max(now - int(days * _DAY * 1e9), 0) if days else 0
    for job in store.records.stopped_before(before, working=now - _WORKING_SECONDS * 10**9):
        if job.served or embedded_too or job.working:
            with suppress(LeaseLostError):  # it was resumed or reused meanwhile
                store.delete(job)
                expired.append(job.id)
    if days:
        expire_answers(store.database, before)
    return expired


def collect(store: Store) -> None:
    """What a full disk or a damaged pack holds up is left for a later pass."""
    with suppress(StoreError):
        _forget_uploads(store)
    for pack in _wasteful(store):
        with suppress(StoreError):
            _compact(store, pack)
    _drop_unrecorded(store)
    store.database.keep_reserve()


def _forget_uploads(store: Store) -> None:
    needed = or_(
        *(
            exists().where(table.c.owner == uploads.c.owner, table.c.hash == uploads.c.hash)
            for table in (needs, schema.archived_needs, schema.snapshot_needs)
        )
    )
    unclaimed = (uploads.c.claims == 0) | (uploads.c.claimed < claims_lapse_before())
    with store.database.read() as connection:
        owners = set(connection.scalars(select(uploads.c.owner).where(unclaimed, ~needed)))
    for owner in owners:
        with store.database.write(uploads_lock(owner)) as connection:
            connection.execute(delete(uploads).where(uploads.c.owner == owner, unclaimed, ~needed))


def _wasteful(store: Store) -> list[str]:
    """The packs that hold anything unwanted, those that are cheapest to rewrite first."""
    total = func.coalesce(func.sum(uploads.c.length), -1)
    wanted = select(total).where(uploads.c.pack == upload_packs.c.name).scalar_subquery()
    query = select(upload_packs.c.name).where(wanted < upload_packs.c.length).order_by(wanted)
    with store.database.read() as connection:
        return list(connection.scalars(query))


def _compact(store: Store, pack: str) -> None:
    # No row comes to name a pack after it is recorded, so this list can only be too long.
    if wanted := store.uploads.within(pack):
        _copy(store, pack, wanted)
    store.packs.delete(pack)
    with store.database.write() as connection:
        connection.execute(delete(upload_packs).where(upload_packs.c.name == pack))


def _copy(store: Store, pack: str, wanted: list[Location]) -> None:
    copy = store.packs.create("uploads")
    try:
        moves = [
            {
                "whose": blob.owner,
                "which": blob.hash,
                "at": copy.append(store.packs.read(pack, blob.start, blob.length)),
            }
            for blob in wanted
        ]
    except BaseException:
        copy.discard()
        raise
    same = (uploads.c.owner == bindparam("whose")) & (uploads.c.hash == bindparam("which"))
    move = update(uploads).where(same, uploads.c.pack == pack)
    owner = wanted[0].owner  # a pack has only one
    with store.uploads.recording(owner, copy, verified=False) as connection:
        connection.execute(move.values(pack=copy.name, start=bindparam("at")), moves)


def _drop_unrecorded(store: Store) -> None:
    # Writers are judged before the rows are read: one that is dead by then records nothing later.
    listing = store.packs.listing()
    dead = {name for name in {pack.writer for pack in listing} if not store.presence.alive(name)}
    stale = time.time() - _ABANDONED_SECONDS
    with store.database.read() as connection:
        names = select(upload_packs.c.name).union_all(select(schema.packs.c.name))
        recorded = set(connection.scalars(names))
    for pack in listing:
        if pack.name not in recorded and (pack.writer in dead or pack.modified < stale):
            store.packs.delete(pack.name)
