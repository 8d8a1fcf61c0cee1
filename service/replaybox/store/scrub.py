"""Finds damaged uploads that nothing reads, while their sender may still have the originals."""

import math
import time
from collections.abc import Collection, Iterable

from replaybox.store.archive import ArchiveRows, Edition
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


def scrub_holding(store: Store, owner: str, hashes: Iterable[str]) -> set[str]:
    """Those of these uploads that are there and sound, once their packs are scrubbed."""
    found = store.uploads.find(owner, hashes)
    packs = {location.pack for location in found.values()}
    return found.keys() - scrub(store, owner, packs) if found else set()


def scrub(store: Store, owner: str, only: Collection[str] | None = None) -> set[str]:
    """Verify the packs that were touched or are due. Returns all the owner's damaged uploads."""
    now = time.time_ns()
    query = "SELECT name, length, checked FROM upload_packs WHERE owner = ? ORDER BY checked"
    with store.database.read() as connection:
        packs = connection.rows(query, owner)
    changed = {pack.name: pack.changed * 1e9 for pack in store.packs.listing("uploads")}
    budget = _ROUTINE_BYTES if only is None else math.inf
    for name, length, checked in packs:
        if only is not None and name not in only:
            continue
        if changed.get(name, now) < checked:
            if checked > now - _TRUSTED_NS or budget <= 0:
                continue
            budget -= length
        store.uploads.verify(store.uploads.within(name))
        with store.database.write() as connection:
            connection.run("UPDATE upload_packs SET checked = ? WHERE name = ?", now, name)
    with store.database.read() as connection:
        return set(connection.column("SELECT hash FROM uploads WHERE owner = ? AND damaged", owner))
