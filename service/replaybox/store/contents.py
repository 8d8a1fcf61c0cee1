"""One job's content-addressed bytes."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec

from replaybox.store.errors import damaged
from replaybox.store.packs import MAGIC, Packs, PackWriter
from replaybox.store.sharing import Shared

_Listing = list[tuple[str, int, int]]  # digest, start, length
_RECENT_BYTES = 8 << 20


class Pack(NamedTuple):
    """A sealed pack, as it is recorded."""

    name: str
    contents: bytes
    length: int
    shared: bytes | None  # the listing of what it adds to `Shared`


def job_folder(job: str) -> str:
    return f"jobs/{job}"


class JobContent:
    """A `core.tree.Content`. New bytes go to an open pack until `seal`."""

    def __init__(self, packs: Packs, job: str, recorded: Iterable[Pack], shared: Shared) -> None:
        self.sharing = False  # whether new bytes are likely to be other jobs' too
        self._shared = shared
        self._packs = packs
        self._job = job
        self._lock = threading.Lock()
        self._open: PackWriter | None = None
        self._listing: _Listing = []
        # A replay reads most files back soon after it wrote them.
        self._recent: OrderedDict[str, bytes] = OrderedDict()
        self._recent_bytes = 0
        self._index = {
            digest: (pack.name, start, length)
            for pack in recorded
            for digest, start, length in msgspec.msgpack.decode(pack.contents, type=_Listing)
        }

    def put(self, data: bytes, uploads: Sequence[str] = ()) -> str:
        """`uploads` are inputs of the job that, joined, are `data`. It is then not stored again."""
        digest = uploads[0] if len(uploads) == 1 else hashlib.sha256(data).hexdigest()
        with self._lock:
            if digest in self:
                return digest
            if uploads:
                self._shared.name(digest, uploads)
            elif self.sharing and data:
                self._shared.put(digest, data)
            else:
                self._open = self._open or self._packs.create(job_folder(self._job))
                start = self._open.append(data)
                self._index[digest] = (self._open.name, start, len(data))
                self._listing.append((digest, start, len(data)))
            self._remember(digest, data)
        return digest

    def _remember(self, digest: str, data: bytes) -> None:
        if len(data) <= _RECENT_BYTES // 8:
            self._recent[digest] = bytes(data)
            self._recent_bytes += len(data)
            while self._recent_bytes > _RECENT_BYTES:
                self._recent_bytes -= len(self._recent.popitem(last=False)[1])

    def get(self, digest: str) -> bytes:
        if (data := self._recent.get(digest)) is not None:
            return data
        if digest in self._shared:
            with self._lock:
                return self._shared.get(digest)
        name, start, length = self._index[digest]
        data = self._packs.read(name, start, length)
        if hashlib.sha256(data).hexdigest() != digest:
            raise damaged(f"{name} has changed")
        return data

    def __contains__(self, digest: str) -> bool:
        return digest in self._index or digest in self._shared

    def __iter__(self) -> Iterator[str]:
        return chain(self._index, self._shared)

    def seal(self) -> Pack | None:
        """Make what was put durable. The caller records the pack, or else stops using this."""
        with self._lock:
            shared = self._shared.seal()
            if not (self._open or shared):
                return None
            self._open = self._open or self._packs.create(job_folder(self._job))
            self._open.seal()
            contents = msgspec.msgpack.encode(self._listing)
            pack = Pack(self._open.name, contents, self._open.size - len(MAGIC), shared)
            self._open, self._listing = None, []
            return pack

    def close(self) -> None:
        """Drop what was put since the last seal."""
        with self._lock:
            if self._open:
                self._open.discard()
                self._open = None
