"""The rows of each caller's archive: editions of files, and sessions' tags, names and notes."""

import hashlib
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import msgspec
from sqlalchemy import ColumnElement, delete, func, insert, select, update

from replaybox.store.database import Database
from replaybox.store.schema import archived, archived_needs, notes, tags
from replaybox.store.uploads import spend_claims, uploads_lock

_KEYS_PER_QUERY = 900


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
        self._own = archived.c.owner == owner

    def editions(self) -> list[Edition]:
        """Oldest first, like the next two."""
        return self._select()

    def at(self, paths: Collection[bytes]) -> list[Edition]:
        found = (self._select(archived.c.path.in_(some)) for some in few(list(paths)))
        return [edition for some in found for edition in some]

    def logs_of(self, session: str) -> list[Edition]:
        return self._select(archived.c.is_log, archived.c.session == session)

    def stamp(self) -> int:
        """A number that changes whenever the logs do."""
        query = select(func.sum(archived.c.mark)).where(self._own, archived.c.is_log)
        with self._database.read() as connection:
            return int(connection.scalar(query) or 0)

    def stamps(self) -> dict[str, int]:
        """The same for each session. They add up to `stamp`."""
        query = select(archived.c.session, func.sum(archived.c.mark))
        query = query.where(self._own, archived.c.is_log).group_by(archived.c.session)
        with self._database.read() as connection:
            return {session: int(total) for session, total in connection.execute(query)}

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
            for some in few([*replaced, *hashes]):
                connection.execute(delete(archived).where(self._own, archived.c.id.in_(some)))
            if rows:
                connection.execute(insert(archived), rows)
            needs = [
                {"owner": owner, "edition": id, "hash": h} for id in hashes for h in hashes[id]
            ]
            if needs:
                connection.execute(insert(archived_needs), needs)

    def delete(self, editions: Sequence[Edition]) -> None:
        """What has been archived since these were listed stays, and so do its tags and note."""
        with self._database.write(uploads_lock(self._owner)) as connection:
            for some in few([each.id for each in editions]):
                connection.execute(delete(archived).where(self._own, archived.c.id.in_(some)))
            kept = select(archived.c.session).where(self._own)
            for table in (tags, notes):
                gone = table.c.session.not_in(kept)
                connection.execute(delete(table).where(table.c.owner == self._owner, gone))

    def tags(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        query = select(tags.c.session, tags.c.tag).where(tags.c.owner == self._owner)
        with self._database.read() as connection:
            for session, tag in sorted(connection.execute(query)):
                found[session].append(tag)
        return found

    def note(self, session: str) -> str:
        query = select(notes.c.text).filter_by(owner=self._owner, session=session)
        with self._database.read() as connection:
            return connection.scalar(query) or ""

    def names(self) -> dict[str, str]:
        query = select(notes.c.session, notes.c.name).filter_by(owner=self._owner)
        with self._database.read() as connection:
            return {session: name for session, name in connection.execute(query) if name}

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
        gone = [] if remove is None else [tags.c.tag.in_(remove)]
        texts = {k: text for k, text in (("text", note), ("name", name)) if text is not None}
        with self._database.write(uploads_lock(self._owner)) as connection:
            connection.execute(delete(tags).filter_by(**key).where(*gone))
            for tag in add:
                connection.execute(self._database.insert_new(tags), key | {"tag": tag})
            if texts:
                connection.execute(self._database.insert_new(notes), key | {"text": ""})
                connection.execute(update(notes).filter_by(**key).values(texts))

    def _select(self, *where: ColumnElement[bool]) -> list[Edition]:
        query = select(*(archived.c[name] for name in Edition._fields)).where(self._own, *where)
        with self._database.read() as connection:
            rows = connection.execute(query.order_by(archived.c.created, archived.c.id)).all()
        return [Edition(*row)._replace(chunks=_decode_chunks(row.chunks)) for row in rows]


def archive_owners(database: Database) -> list[str]:
    with database.read() as connection:
        return list(connection.scalars(select(archived.c.owner).distinct()))


_decode_chunks = msgspec.msgpack.Decoder(list[tuple[str, int]]).decode


def few(keys: Sequence[str | bytes]) -> Iterator[Sequence[str | bytes]]:
    return (keys[at : at + _KEYS_PER_QUERY] for at in range(0, len(keys), _KEYS_PER_QUERY))
