"""The rows of each caller's archive: editions of files, and sessions' tags, names and notes."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import msgspec

from replaybox.store.database import Database
from replaybox.store.sql import Transaction, few
from replaybox.store.uploads import spend_claims, uploads_lock


class Edition(NamedTuple):
    """A file's bytes at one time."""

    id: str  # a hash of its path and chunks, so that two stores merge without a clash
    path: bytes
    session: str
    is_log: bool
    size: int
    chunks: list[tuple[str, int]]
    sent_size: int
    sent_mtime: int
    created: int

    @property
    def mark(self) -> int:
        return int(self.id[:10], 16)

    @classmethod
    def of(cls, path: bytes, chunks: list[tuple[str, int]], mtime: int) -> "Edition":
        id = hashlib.sha256(msgspec.msgpack.encode([path, chunks])).hexdigest()[:32]
        size = sum(size for _, size in chunks)
        return cls(
            id, path, "", path.endswith(b".jsonl"), size, chunks, size, mtime, time.time_ns()
        )


class ArchiveRows:
    def __init__(self, database: Database, owner: str) -> None:
        self._database, self._owner = database, owner

    def editions(self) -> list[Edition]:
        """Oldest first, like the next two."""
        return self._select("TRUE")

    def at(self, paths: Collection[bytes]) -> list[Edition]:
        found = (self._select("path IN ?", some) for some in few(paths))
        return [edition for some in found for edition in some]

    def logs_of(self, session: str) -> list[Edition]:
        return self._select("is_log = ? AND session = ?", True, session)

    def stamp(self) -> int:
        """A number that changes whenever the logs do."""
        query = "SELECT sum(mark) FROM archived WHERE owner = ? AND is_log = ?"
        with self._database.read() as connection:
            return int(connection.value(query, self._owner, True) or 0)

    def stamps(self) -> dict[str, int]:
        """The same for each session. They add up to `stamp`."""
        query = "SELECT session, sum(mark) FROM archived WHERE owner = ? AND is_log = ? GROUP BY 1"
        with self._database.read() as connection:
            return {name: int(total) for name, total in connection.each(query, self._owner, True)}

    def save(self, editions: Sequence[Edition], replaced: Collection[str], sent: set[str]) -> None:
        """In one transaction. `sent` has the uploads whose claims end with it."""
        owner = self._owner
        hashes = {each.id: {digest for digest, _ in each.chunks} for each in editions}
        rows = [
            each._asdict()
            | {"owner": owner, "mark": each.mark, "chunks": msgspec.msgpack.encode(each.chunks)}
            for each in editions
        ]
        with self._database.write(uploads_lock(owner)) as connection:
            spend_claims(connection, owner, sent.union(*hashes.values()))
            self._delete(connection, [*replaced, *hashes])
            connection.insert("archived", *rows)
            needs = [
                {"owner": owner, "edition": id, "hash": h} for id in hashes for h in hashes[id]
            ]
            connection.insert("archived_needs", *needs)

    def delete(self, editions: Sequence[Edition]) -> None:
        """What has been archived since these were listed stays, and so do its tags and note."""
        with self._database.write(uploads_lock(self._owner)) as connection:
            self._delete(connection, [each.id for each in editions])
            gone = "owner = ? AND session NOT IN (SELECT session FROM archived WHERE owner = ?)"
            for table in ("tags", "notes"):
                connection.run(f"DELETE FROM {table} WHERE {gone}", self._owner, self._owner)

    def tags(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        query = "SELECT session, tag FROM tags WHERE owner = ?"
        with self._database.read() as connection:
            for session, tag in sorted(map(tuple, connection.each(query, self._owner))):
                found[session].append(tag)
        return found

    def note(self, session: str) -> str:
        query = "SELECT text FROM notes WHERE owner = ? AND session = ?"
        with self._database.read() as connection:
            return connection.value(query, self._owner, session) or ""

    def names(self) -> dict[str, str]:
        query = "SELECT session, name FROM notes WHERE owner = ?"
        with self._database.read() as connection:
            return {session: name for session, name in connection.each(query, self._owner) if name}

    def mark(
        self,
        session: str,
        add: Collection[str],
        remove: Collection[str] | None,
        note: str | None,
        name: str | None = None,
    ) -> None:
        """A `remove` of None takes every tag away. A note or a name of None stays as it is."""
        key = {"owner": self._owner, "session": session}
        its = "owner = ? AND session = ?"
        texts = {k: text for k, text in (("text", note), ("name", name)) if text is not None}
        with self._database.write(uploads_lock(self._owner)) as connection:
            if remove is None:
                connection.run(f"DELETE FROM tags WHERE {its}", *key.values())
            for some in few(remove or ()):
                connection.run(f"DELETE FROM tags WHERE {its} AND tag IN ?", *key.values(), some)
            connection.insert("tags", *(key | {"tag": tag} for tag in add), if_new=True)
            if texts:
                connection.insert("notes", key | {"text": ""}, if_new=True)
                connection.update("notes", texts, its, *key.values())

    def _delete(self, connection: Transaction, ids: Iterable[str]) -> None:
        for some in few(ids):
            connection.run("DELETE FROM archived WHERE owner = ? AND id IN ?", self._owner, some)

    def _select(self, where: str, *values: object) -> list[Edition]:
        query = f"SELECT {', '.join(Edition._fields)} FROM archived WHERE owner = ? AND {where}"
        with self._database.read() as connection:
            rows = connection.rows(f"{query} ORDER BY created, id", self._owner, *values)
        return [
            Edition(id, path, session, bool(is_log), size, _decode_chunks(chunks), *rest)
            for id, path, session, is_log, size, chunks, *rest in rows
        ]


def archive_owners(database: Database) -> list[str]:
    with database.read() as connection:
        return connection.column("SELECT DISTINCT owner FROM archived")


_decode_chunks = msgspec.msgpack.Decoder(list[tuple[str, int]]).decode
