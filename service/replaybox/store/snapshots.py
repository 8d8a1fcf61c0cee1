"""Each caller's snapshots of working trees. A row holds what differs from another, its base.

A row needs only the uploads of its own changes, so a small change costs a small row. One that is
deleted first hands its changes on to those that count from it.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec

from replaybox.core.compression import zstd
from replaybox.core.errors import BadInputError
from replaybox.store.database import Database
from replaybox.store.errors import damaged, despite_full_disk
from replaybox.store.quota import SNAPSHOT_ROWS_WEIGHT
from replaybox.store.sql import Transaction, few
from replaybox.store.uploads import spend_claims, uploads_lock

_ONE = "owner = ? AND key = ?"
_SOME = "owner = ? AND key IN ?"
_TRIES = 5
_THINNED_TO = 0.8  # of the limit, so that thinning is not due again at once


class Item(msgspec.Struct, frozen=True, array_like=True):
    """What lies at a path."""

    kind: str
    mode: int
    mtime_ns: int
    chunks: list[tuple[str, int]]
    digest: str
    target: bytes
    ignored: bool


Changes = dict[bytes, Item | None]  # None is a removal


class Head(NamedTuple):
    key: str
    root: bytes
    time: int
    base: str
    fingerprint: str
    record: bytes


class SnapshotRows:
    def __init__(self, database: Database, owner: str) -> None:
        self._database, self._owner = database, owner

    def heads(self, roots: Sequence[bytes] = ()) -> list[Head]:
        """Oldest first."""
        return [head for head, _ in self._select(roots, with_changes=False)]

    def with_changes(self, roots: Sequence[bytes] = ()) -> Iterator[tuple[Head, Changes]]:
        """One statement reads them all, so no deletion can come between two."""
        return ((head, _decode(data)) for head, data in self._select(roots, with_changes=True))

    def damaged_files(self) -> dict[str, set[str]]:
        """By snapshot, the digests of its files that have a chunk noted as damaged."""
        query = (
            "SELECT snapshot, hash FROM uploads JOIN snapshot_needs USING (owner, hash) "
            "WHERE owner = ? AND damaged"
        )
        with self._database.read() as connection:
            pairs = connection.rows(query, self._owner)
            bad = {name for _, name in pairs}
            return {
                key: {
                    item.digest
                    for item in self._changes(connection, key).values()
                    if item and any(name in bad for name, _ in item.chunks)
                }
                for key in {key for key, _ in pairs}
            }

    def add(self, head: Head, changes: Changes, protect: Collection[str]) -> None:
        with self._database.write(uploads_lock(self._owner)) as connection:
            spend_claims(connection, self._owner, _hashes(changes))
            if (protected := self._field(connection, "protected", head.key)) is not None:
                self._delete(connection, {head.key})
            if head.base and self._field(connection, "root", head.base) != head.root:
                raise BadInputError(
                    "The snapshot that this one counts from is not stored. Sync again.",
                    reason="BLOBS_MISSING",
                )
            row = {"owner": self._owner, "changes": _encode(changes), "protected": bool(protected)}
            connection.insert("snapshots", head._asdict() | row)
            self._need(connection, head.key, changes)
            for some in few(protect):
                connection.update("snapshots", {"protected": True}, _SOME, self._owner, some)

    def delete(self, keys: Collection[str]) -> int:
        def attempt() -> None:
            with self._database.write(uploads_lock(self._owner)) as connection:
                counts.append(self._delete(connection, set(keys)))

        counts: list[int] = []
        despite_full_disk(attempt)
        return counts[-1]

    def erase(self, keys: Collection[str], path: bytes) -> None:
        """Take a path, with all under it, out of these snapshots' changes."""
        with self._database.write(uploads_lock(self._owner)) as connection:
            for key in keys:
                held = self._changes(connection, key).items()
                kept = {p: item for p, item in held if not (p + b"/").startswith(path + b"/")}
                self._rewrite(connection, key, kept, fingerprint="")

    def thin(self, most: int) -> int:
        """Delete the oldest until the rest weigh less than `most`. Returns how many went."""
        gone, goal = 0, float(most)
        while self.weight() > goal:
            with self._database.write(uploads_lock(self._owner)) as connection:
                if not (spare := self._spare(connection)):
                    break
                gone += self._delete(connection, set(spare[: len(spare) // 8 + 1]))
            goal = most * _THINNED_TO
        return gone

    def weight(self) -> int:
        """In bytes as they are stored."""
        content = (
            "SELECT sum(length) FROM uploads WHERE owner = ? AND EXISTS "
            "(SELECT 1 FROM snapshot_needs WHERE owner = uploads.owner AND hash = uploads.hash)"
        )
        parts = content, SNAPSHOT_ROWS_WEIGHT
        with self._database.read() as connection:
            return sum(int(connection.value(each, self._owner) or 0) for each in parts)

    def faults(self) -> Iterator[str]:
        """Whether its uploads are stored is for the caller to check."""
        for _ in range(_TRIES):  # a row may be rewritten between the two reads
            rows = self._select((), with_changes=True)
            found = list(self._faults(rows))
            if not found or rows == self._select((), with_changes=True):
                break
        yield from found

    def _faults(self, rows: list[tuple[Head, bytes]]) -> Iterator[str]:
        keys = {"", *(head.key for head, _ in rows)}
        for head, data in rows:
            if head.base not in keys:
                yield f"snapshot {head.key} counts from {head.base}, which is not stored"
            needs = "SELECT hash FROM snapshot_needs WHERE owner = ? AND snapshot = ?"
            with self._database.read() as connection:
                if _hashes(_decode(data)) - set(connection.column(needs, self._owner, head.key)):
                    yield f"snapshot {head.key} does not hold the uploads that it names"

    def _spare(self, connection: Transaction) -> list[str]:
        """Oldest first. One that none counts from is the last that some machine sent."""
        query = (
            "SELECT key, root, base, protected FROM snapshots WHERE owner = ? ORDER BY time, key"
        )
        rows = connection.rows(query, self._owner)
        newest = {root: key for key, root, _, _ in rows}
        followed = {base for _, _, base, _ in rows} - {*newest.values()}
        return [key for key, _, _, protected in rows if key in followed and not protected]

    def _delete(self, connection: Transaction, keys: set[str]) -> int:
        query = "SELECT key, base FROM snapshots WHERE owner = ?"
        bases = {row[0]: row[1] for row in connection.each(query, self._owner)}
        keys = keys & bases.keys()
        for heir in [key for key, base in bases.items() if base in keys and key not in keys]:
            changes, base = self._changes(connection, heir), bases[heir]
            while base in keys:
                for path, item in self._changes(connection, base).items():
                    changes.setdefault(path, item)
                base = bases[base]
            if not base:
                changes = {path: item for path, item in changes.items() if item}
            self._rewrite(connection, heir, changes, base=base)
        for some in few(keys):
            connection.run(f"DELETE FROM snapshots WHERE {_SOME}", self._owner, some)
        return len(keys)

    def _rewrite(self, connection: Transaction, key: str, changes: Changes, **more: str) -> None:
        row = self._owner, key
        connection.update("snapshots", {"changes": _encode(changes), **more}, _ONE, *row)
        connection.run("DELETE FROM snapshot_needs WHERE owner = ? AND snapshot = ?", *row)
        self._need(connection, key, changes)

    def _need(self, connection: Transaction, key: str, changes: Changes) -> None:
        rows = [{"owner": self._owner, "snapshot": key, "hash": h} for h in _hashes(changes)]
        connection.insert("snapshot_needs", *rows)

    def _field(self, connection: Transaction, name: str, key: str) -> Any:
        return connection.value(f"SELECT {name} FROM snapshots WHERE {_ONE}", self._owner, key)

    def _changes(self, connection: Transaction, key: str) -> Changes:
        data = self._field(connection, "changes", key)
        return _decode(data) if data is not None else {}

    def _select(self, roots: Sequence[bytes], *, with_changes: bool) -> list[tuple[Head, bytes]]:
        columns = ", ".join([*Head._fields, "changes" if with_changes else "NULL"])
        where = "owner = ? AND root IN ?" if roots else "owner = ?"
        query = f"SELECT {columns} FROM snapshots WHERE {where} ORDER BY time, key"
        with self._database.read() as connection:
            rows = connection.rows(query, self._owner, *([list(roots)] if roots else []))
        return [(Head(*head), changes or b"") for *head, changes in rows]


def snapshot_owners(database: Database) -> list[str]:
    with database.read() as connection:
        return connection.column("SELECT DISTINCT owner FROM snapshots")


def _hashes(changes: Changes) -> set[str]:
    items: Iterable[Item] = filter(None, changes.values())
    return {name for item in items for name, _ in item.chunks}


def _encode(changes: Changes) -> bytes:
    checked: dict[int, int] = {zstd.CompressionParameter.checksum_flag: 1}
    return zstd.compress(msgspec.msgpack.encode(changes), options=checked)


def _decode(data: bytes) -> Changes:
    try:
        return msgspec.msgpack.decode(zstd.decompress(data), type=Changes)
    except (zstd.ZstdError, msgspec.DecodeError):
        raise damaged("a snapshot's list of files cannot be decoded") from None
