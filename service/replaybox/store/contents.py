"""One job's content-addressed bytes."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from replaybox.store.errors import damaged
from replaybox.store.packs import Packs, PackWriter

_Listing = list[tuple[str, int, int]]  # digest, start, length
_RECENT_BYTES = 8 << 20


class Pack(NamedTuple):
    """A sealed pack, as it is recorded."""

    name: str
    contents: bytes


def job_folder(job: str) -> str:
    return f"jobs/{job}"


class JobContent:
    """A `core.tree.Content`. New bytes go to an open pack until `seal`."""

    def __init__(self, packs: Packs, job: str, recorded: Iterable[Pack]) -> None:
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

    def put(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        with self._lock:
            if digest not in self._index:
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
        name, start, length = self._index[digest]
        data = self._packs.read(name, start, length)
        if hashlib.sha256(data).hexdigest() != digest:
            raise damaged(f"{name} has changed")
        return data

    def __contains__(self, digest: str) -> bool:
        return digest in self._index

    def __iter__(self) -> Iterator[str]:
        return iter(self._index)

    def seal(self) -> Pack | None:
        """Make what was put durable. The caller records the pack, or else stops using this."""
        with self._lock:
            if self._open is None:
                return None
            self._open.seal()
            pack = Pack(self._open.name, msgspec.msgpack.encode(self._listing))
            self._open, self._listing = None, []
            return pack

    def close(self) -> None:
        """Drop what was put since the last seal."""
        with self._lock:
            if self._open:
                self._open.discard()
                self._open = None
