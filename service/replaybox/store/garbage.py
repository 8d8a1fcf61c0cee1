"""Removes what no job or archive needs. Safe beside running jobs, uploads and other collectors."""

import time
from contextlib import suppress

from replaybox.store import parsed, schema
from replaybox.store.answers import expire_answers
from replaybox.store.errors import LeaseLostError, StoreError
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
        if store.folder:
            parsed.sweep(store.folder, store.uploads.find)
    for pack in _wasteful(store):
        with suppress(StoreError):
            _compact(store, pack)
    _drop_unrecorded(store)
    store.database.keep_reserve()


def _forget_uploads(store: Store) -> None:
    unneeded = " AND ".join(
        f"NOT EXISTS (SELECT 1 FROM {table} WHERE owner = uploads.owner AND hash = uploads.hash)"
        for table in schema.NEEDS
    )
    unwanted = f"FROM uploads WHERE (claims = 0 OR claimed < ?) AND {unneeded}"
    lapsed = claims_lapse_before()
    with store.database.read() as connection:
        owners = connection.column(f"SELECT DISTINCT owner {unwanted}", lapsed)
    for owner in owners:
        with store.database.write(uploads_lock(owner)) as connection:
            connection.run(f"DELETE {unwanted} AND owner = ?", lapsed, owner)


def _wasteful(store: Store) -> list[str]:
    """The packs that hold anything unwanted, those that are cheapest to rewrite first."""
    wanted = "(SELECT coalesce(sum(length), -1) FROM uploads WHERE pack = upload_packs.name)"
    query = f"SELECT name FROM upload_packs WHERE {wanted} < length ORDER BY {wanted}"
    with store.database.read() as connection:
        return connection.column(query)


def _compact(store: Store, pack: str) -> None:
    # No row comes to name a pack after it is recorded, so this list can only be too long.
    if wanted := store.uploads.within(pack):
        _copy(store, pack, wanted)
    store.packs.delete(pack)
    with store.database.write() as connection:
        connection.run("DELETE FROM upload_packs WHERE name = ?", pack)


def _copy(store: Store, pack: str, wanted: list[Location]) -> None:
    copy = store.packs.create("uploads")
    try:
        starts = [copy.append(store.packs.read(pack, blob.start, blob.length)) for blob in wanted]
    except BaseException:
        copy.discard()
        raise
    move = "UPDATE uploads SET pack = ?, start = ? WHERE owner = ? AND hash = ? AND pack = ?"
    owner = wanted[0].owner  # a pack has only one
    rows = [
        (copy.name, at, blob.owner, blob.hash, pack)
        for at, blob in zip(starts, wanted, strict=True)
    ]
    with store.uploads.recording(owner, copy, verified=False) as connection:
        connection.run_each(move, rows)


def _drop_unrecorded(store: Store) -> None:
    # Writers are judged before the rows are read: one that is dead by then records nothing later.
    listing = store.packs.listing()
    dead = {name for name in {pack.writer for pack in listing} if not store.presence.alive(name)}
    stale = time.time() - _ABANDONED_SECONDS
    with store.database.read() as connection:
        names = "SELECT name FROM upload_packs UNION ALL SELECT name FROM packs"
        recorded = set(connection.column(names))
    for pack in listing:
        if pack.name not in recorded and (pack.writer in dead or pack.modified < stale):
            store.packs.delete(pack.name)
