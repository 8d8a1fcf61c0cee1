"""The part of a job's content that lies among its owner's uploads, once for all of their jobs."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from replaybox.store.errors import damaged
from replaybox.store.uploads import Blob, Location, Uploads

_Listing = list[tuple[str, list[str]]]  # a digest, and its chunks; none if it is its own one chunk
_CHUNK_BYTES = 256 << 10  # as clients cut, so that equal files meet
_WAITING_BYTES = 32 << 20


class Shared:
    """Not safe between threads. The job needs each upload, so it stays as long as the job."""

    def __init__(self, uploads: Uploads, owner: str, job: str, recorded: Iterable[bytes]) -> None:
        self._uploads, self._owner, self._job = uploads, owner, job
        self._chunks = {
            digest: chunks or [digest]
            for listing in recorded
            for digest, chunks in msgspec.msgpack.decode(listing, type=_Listing)
        }
        self._listing: _Listing = []
        self._found: dict[str, Location] = {}
        self._waiting: dict[str, bytes] = {}
        self._waiting_bytes = 0

    def __contains__(self, digest: str) -> bool:
        return digest in self._chunks

    def __iter__(self) -> Iterator[str]:
        return iter(self._chunks)

    def name(self, digest: str, chunks: Sequence[str]) -> None:
        """Make uploads that the job already needs known by the digest of their joined bytes."""
        self._chunks[digest] = list(chunks)
        self._listing.append((digest, list(chunks) if len(chunks) > 1 else []))

    def put(self, digest: str, data: bytes) -> None:
        chunks = []
        for at in range(0, len(data), _CHUNK_BYTES):
            piece = bytes(data[at : at + _CHUNK_BYTES])
            chunks.append(digest if len(piece) == len(data) else hashlib.sha256(piece).hexdigest())
            self._waiting[chunks[-1]] = piece
            self._waiting_bytes += len(piece)
            if self._waiting_bytes >= _WAITING_BYTES:
                self._flush()
        self.name(digest, chunks)

    def get(self, digest: str) -> bytes:
        chunks = self._chunks[digest]
        data = b"".join(map(self._read, chunks))
        if len(chunks) > 1 and hashlib.sha256(data).hexdigest() != digest:
            raise damaged(f"the chunks of {digest} have changed")
        return data

    def seal(self) -> bytes | None:
        """Make what was put durable, and return the listing of what is new, if anything."""
        self._flush()
        listing, self._listing = self._listing, []
        return msgspec.msgpack.encode(listing) if listing else None

    def _read(self, chunk: str) -> bytes:
        if chunk in self._waiting:
            return self._waiting[chunk]
        if chunk not in self._found:  # one question for all, since most are read
            unknown = (c for each in self._chunks.values() for c in each if c not in self._found)
            self._found |= self._uploads.find(self._owner, unknown)
        if chunk not in self._found:
            raise damaged(f"upload {chunk} is gone")
        return self._uploads.read(self._found[chunk])

    def _flush(self) -> None:
        if self._waiting:
            blobs = [Blob(name, len(data), data) for name, data in self._waiting.items()]
            self._uploads.keep_for(self._owner, self._job, blobs)
            self._waiting, self._waiting_bytes = {}, 0
