"""Finds damaged uploads that nothing reads, while their sender may still have the originals."""

import time

from sqlalchemy import select, update

from replaybox.store.archive import ArchiveRows, Edition
from replaybox.store.schema import upload_packs, uploads
from replaybox.store.store import Store

_TRUSTED_NS = 7 * 86_400 * 10**9  # well within the 30 days that Claude Code keeps a log
_ROUTINE_BYTES = 128 << 20  # of packs that only age has made due, in one pass


def checked_editions(store: Store, owner: str) -> list[Edition]:
    """The owner's archive. A damaged edition matches no file on disk, so a sync sends it again."""
    bad = scrub(store, owner)
    return [
        each._replace(sent_size=-1) if any(name in bad for name, _ in each.chunks) else each
        for each in ArchiveRows(store.database, owner).editions()
    ]


def scrub(store: Store, owner: str) -> set[str]:
    """Verify the packs that were touched or are due. Returns all the owner's damaged uploads."""
    now, columns = time.time_ns(), upload_packs.c
    query = select(columns.name, columns.length, columns.checked).where(columns.owner == owner)
    with store.database.read() as connection:
        packs = connection.execute(query.order_by(columns.checked)).all()
    changed = {pack.name: pack.changed * 1e9 for pack in store.packs.listing("uploads")}
    budget = _ROUTINE_BYTES
    for name, length, checked in packs:
        if changed.get(name, now) < checked:
            if checked > now - _TRUSTED_NS or budget <= 0:
                continue
            budget -= length
        store.uploads.verify(store.uploads.within(name))
        with store.database.write() as connection:
            connection.execute(update(upload_packs).filter_by(name=name).values(checked=now))
    bad = select(uploads.c.hash).where(uploads.c.owner == owner, uploads.c.damaged)
    with store.database.read() as connection:
        return set(connection.scalars(bad))
