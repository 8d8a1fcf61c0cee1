"""Blobs that callers send, kept apart by owner."""

import hashlib
import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, NamedTuple

from replaybox.core.compression import zstd
from replaybox.core.errors import BadInputError
from replaybox.store.database import Database
from replaybox.store.errors import StoreError
from replaybox.store.joined import Location as Location
from replaybox.store.joined import open_joined, read_blob
from replaybox.store.packs import MAGIC, Packs, PackWriter
from replaybox.store.quota import Quota
from replaybox.store.sql import Transaction, few

CLAIM_SECONDS = 6 * 3600  # how long an upload waits for the job that will need it
_PACK_BYTES = 128 << 20  # the most that a crash of the server makes a client send again
_AMONG = "owner = ? AND hash IN ?"


class Blob(NamedTuple):
    hash: str
    size: int
    data: bytes
    compressed: bool = False


class Uploads:
    def __init__(self, database: Database, packs: Packs, quota: Quota) -> None:
        self._quota = quota
        self._database = database
        self._packs = packs

    def locate(self, owner: str, hashes: Iterable[str]) -> dict[str, Location]:
        """As `find`, for a caller who will not send what is found: that is claimed, and so kept.

        What is damaged is left out, so that it is sent again.
        """
        wanted = set(hashes)
        return self.claim(owner, wanted - self.verify(self.find(owner, wanted).values()))

    def claim(self, owner: str, hashes: Collection[str]) -> dict[str, Location]:
        with self._database.write(uploads_lock(owner)) as connection:
            _claim(connection, owner, hashes)
            return _find(connection, owner, hashes)  # or one that came in between has no claim

    def find(self, owner: str, hashes: Iterable[str]) -> dict[str, Location]:
        """Where each of these blobs is, leaving out those that this owner never sent."""
        with self._database.read() as connection:
            return _find(connection, owner, hashes)

    def within(self, pack: str) -> list[Location]:
        with self._database.read() as connection:
            return sorted(_where(connection, "pack = ?", pack), key=lambda each: each.start)

    def add(self, owner: str, blobs: Iterable[Blob]) -> tuple[int, int]:
        """Verify and keep blobs, also those before a fault. Returns their count and total size."""
        count = size = 0
        pack: PackWriter | None = None
        held: dict[str, Location] = {}
        room = 0.0
        try:
            for blob in blobs:
                _verify(blob)
                count, size = count + 1, size + blob.size
                if blob.hash in held:
                    continue
                room = (room if pack else self._quota.room(owner)) - len(blob.data)
                if room < 0:
                    break
                pack = pack or self._packs.create("uploads")
                start = pack.append(blob.data)
                held[blob.hash] = Location(
                    owner, blob.hash, blob.size, pack.name, start, len(blob.data), blob.compressed
                )
                if pack.size >= _PACK_BYTES:
                    full, pack = pack, None
                    self.commit(owner, [full], held)
                    held = {}
        finally:
            if pack:
                self.commit(owner, [pack], held)
        if room < 0:
            self._drop_claims(owner)  # or the half that fitted would fill the quota for hours
            raise self._quota.refusal()
        return count, size

    def add_bytes(self, owner: str, data: bytes, chunk_bytes: int) -> list[tuple[str, int]]:
        """Upload on the owner's behalf. Returns the hash and size of each chunk."""
        pieces = (data[at : at + chunk_bytes] for at in range(0, len(data), chunk_bytes))
        blobs = [Blob(hashlib.sha256(piece).hexdigest(), len(piece), piece) for piece in pieces]
        self.add(owner, blobs)
        return [(blob.hash, blob.size) for blob in blobs]

    def keep_for(self, owner: str, job: str, blobs: Sequence[Blob]) -> None:
        """Store those that the owner lacks, and make all of them needs of the job."""
        hashes = {blob.hash for blob in blobs}
        held = self.locate(owner, hashes)
        self.add(owner, (blob for blob in blobs if blob.hash not in held))
        with self._database.write(uploads_lock(owner)) as connection:
            if connection.value("SELECT id FROM jobs WHERE id = ?", job):
                attach(connection, owner, job, hashes)
            else:  # it was cancelled and deleted meanwhile
                spend_claims(connection, owner, hashes)

    def _drop_claims(self, owner: str) -> None:
        """Whatever of the owner's no job or archive needs becomes garbage now."""
        with self._database.write(uploads_lock(owner)) as connection:
            connection.run("UPDATE uploads SET claims = 0 WHERE owner = ? AND claims > 0", owner)

    def read(self, location: Location) -> bytes:
        """The bytes that were sent, or an error. Damage is noted, for the next sync to mend."""
        try:
            return read_blob(self._packs, location)
        except StoreError as error:
            now = self.find(location.owner, [location.hash]).get(location.hash, location)
            if (now.pack, now.start) != (location.pack, location.start):
                return self.read(now)  # it was compacted or mended meanwhile
            if error.fault and not now.damaged:
                self._note(now, damaged=True)
            raise

    def verify(self, locations: Iterable[Location]) -> set[str]:
        """Read each, and return the hashes of those that are damaged."""
        bad = set()
        for location in sorted(locations, key=lambda each: (each.pack, each.start)):
            try:
                self.read(location)
            except StoreError as error:
                if not error.fault:
                    raise
                bad.add(location.hash)
            else:
                if location.damaged:  # its pack has been put back
                    self._note(location, damaged=False)
        return bad

    def _note(self, location: Location, *, damaged: bool) -> None:
        owner = location.owner
        row = "owner = ? AND hash = ? AND pack = ?", owner, location.hash, location.pack
        with suppress(StoreError), self._database.write(uploads_lock(owner)) as connection:
            connection.update("uploads", {"damaged": damaged}, *row)

    def open(self, chunks: Sequence[Location]) -> BinaryIO:
        """The joined chunks as a seekable file that holds one of them at a time."""
        return open_joined(self.read, chunks)

    def commit(self, owner: str, packs: Sequence[PackWriter], held: dict[str, Location]) -> None:
        """Record and claim the blobs that were written to these packs."""
        if not held:
            _discard(packs)
            return
        rows = [{"claims": 0, "claimed": 0, **location._asdict()} for location in held.values()]
        try:
            mended = self.verify(self.find(owner, held).values())
        except BaseException:
            _discard(packs)
            raise
        with self.recording(owner, *packs) as connection:
            for name in mended:
                row = "owner = ? AND hash = ?", owner, name
                connection.update("uploads", held[name]._asdict(), *row)
            connection.insert("uploads", *rows, if_new=True)
            _claim(connection, owner, held)

    @contextmanager
    def recording(
        self, owner: str, *packs: PackWriter, verified: bool = True
    ) -> Iterator[Transaction]:
        """Seal the packs, and yield the transaction that records them."""
        try:
            for pack in packs:
                pack.seal()
            with self._database.write(uploads_lock(owner)) as connection:
                same = {"owner": owner, "checked": time.time_ns() if verified else 0}
                rows = [{"name": p.name, "length": p.size - len(MAGIC), **same} for p in packs]
                connection.insert("upload_packs", *rows)
                yield connection
        except StoreError as error:
            if error.reason == "DISK_FULL":  # after any other fault, the rows may have landed
                _discard(packs)
            raise


def _discard(packs: Iterable[PackWriter]) -> None:
    for pack in packs:
        pack.discard()


def uploads_lock(owner: str) -> str:
    """Held by every change to an owner's uploads, or to what needs them."""
    return f"uploads {owner}"


def attach(connection: Transaction, owner: str, job: str, hashes: Collection[str]) -> None:
    """Turn one claim on each of these uploads into a need of the job."""
    spend_claims(connection, owner, hashes)
    change = (
        f"INSERT INTO needs (job, owner, hash) SELECT ?, owner, hash FROM uploads WHERE {_AMONG} "
        "ON CONFLICT DO NOTHING"
    )
    for some in few(sorted(set(hashes))):
        connection.run(change, job, owner, some)


def spend_claims(connection: Transaction, owner: str, hashes: Collection[str]) -> None:
    """End one claim on each of these uploads, all of which must be there."""
    fewer = "CASE WHEN claims > 0 THEN claims - 1 ELSE 0 END"
    change = f"UPDATE uploads SET claims = {fewer} WHERE {_AMONG}"
    count = sum(connection.run(change, owner, some) for some in few(sorted(set(hashes))))
    if count != len(set(hashes)):
        raise BadInputError(
            "Some of the blobs named have just expired. Upload them and try again.",
            reason="BLOBS_MISSING",
        )


def claims_lapse_before() -> int:
    return time.time_ns() - CLAIM_SECONDS * 10**9


def _find(connection: Transaction, owner: str, hashes: Iterable[str]) -> dict[str, Location]:
    found = (_where(connection, _AMONG, owner, some) for some in few(sorted(set(hashes))))
    return {each.hash: each for some in found for each in some}


def _where(connection: Transaction, condition: str, *values: object) -> list[Location]:
    query = f"SELECT {', '.join(Location._fields)} FROM uploads WHERE {condition}"
    rows = connection.each(query, *values)
    return [Location._make([*row, bool(packed), bool(bad)]) for *row, packed, bad in rows]


def _claim(connection: Transaction, owner: str, hashes: Iterable[str]) -> None:
    more = "CASE WHEN claimed < ? THEN 1 ELSE claims + 1 END"
    change = f"UPDATE uploads SET claims = {more}, claimed = ? WHERE {_AMONG}"
    for some in few(sorted(set(hashes))):
        connection.run(change, claims_lapse_before(), time.time_ns(), owner, some)


def _verify(blob: Blob) -> None:
    data = _inflate(blob) if blob.compressed else blob.data
    if len(data) != blob.size or hashlib.sha256(data).hexdigest() != blob.hash:
        raise BadInputError(
            f"The bytes sent for blob {blob.hash} have another hash or size. "
            "If the file changed meanwhile, hash it again.",
            reason="DIGEST_MISMATCH",
        )


def _inflate(blob: Blob) -> bytes:
    decompressor = zstd.ZstdDecompressor()
    try:
        data = decompressor.decompress(blob.data, max_length=blob.size + 1)
    except zstd.ZstdError:
        pass
    else:
        if len(data) > blob.size or (decompressor.eof and not decompressor.unused_data):
            return data
    raise BadInputError(
        f"Blob {blob.hash} is not exactly one Zstandard frame. Send one, or send it uncompressed.",
        reason="BAD_COMPRESSION",
    )
