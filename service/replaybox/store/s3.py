"""An S3 bucket behind the `Packs` seam."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from obstore.exceptions import BaseError
from obstore.store import S3Store

from replaybox.store.errors import damaged, explained, unavailable
from replaybox.store.packs import MAGIC, PackWriter, Stored, pack_name, stored, write_at

# Most blobs are small and are read beside their neighbours, and each request costs a round trip.
_BLOCK = 1 << 20
_BLOCKS_KEPT = 64


class S3Packs:
    """A pack grows in a nameless file under `spool`, and becomes an object when it is sealed."""

    def __init__(self, url: str, endpoint: str, spool: Path, writer: str) -> None:
        self.spool = spool
        self.growing: dict[str, int] = {}  # the descriptor of each pack that is not sealed yet
        self._url, self._writer = url, writer
        self._block = lru_cache(_BLOCKS_KEPT)(self._fetch_block)
        with self.bucket_errors():
            self.bucket = S3Store.from_url(
                url,
                config={"endpoint": endpoint} if endpoint else {},
                client_options={"allow_http": True} if endpoint.startswith("http://") else {},
                retry_config={"retry_timeout": timedelta(seconds=20), "max_retries": 6},
            )

    def create(self, folder: str) -> PackWriter:
        return _Spooled(self, pack_name(folder, self._writer))

    def read(self, name: str, start: int, length: int) -> bytes:
        if not length:
            return b""
        if (descriptor := self.growing.get(name)) is not None:
            with explained(self.spool):
                data = os.pread(descriptor, length, start)
        elif length > 2 * _BLOCK:
            data = self._fetch(name, start, length)
        else:
            first, last = start // _BLOCK, (start + length - 1) // _BLOCK
            blocks = b"".join(self._block(name, number) for number in range(first, last + 1))
            data = blocks[start % _BLOCK :][:length]
        if len(data) != length:
            raise damaged(f"{name} is cut short")
        return data

    def listing(self, folder: str = "") -> list[Stored]:
        with self.bucket_errors():
            pages = self.bucket.list(folder or None, chunk_size=1000)
            found = [each for page in pages for each in page]
        return [
            stored(each["path"], each["last_modified"].timestamp())
            for each in found
            if each["path"].endswith(".pack") and each["path"].startswith(("uploads/", "jobs/"))
        ]

    def put(self, name: str, source: Path) -> None:
        with self.bucket_errors():
            self.bucket.put(name, source)

    def delete(self, name: str) -> None:
        with self.bucket_errors(), suppress(FileNotFoundError):
            self.bucket.delete(name)

    def remove(self, folder: str) -> None:
        with self.bucket_errors():
            names = [each["path"] for page in self.bucket.list(folder) for each in page]
            self.bucket.delete(names)

    def _fetch_block(self, name: str, number: int) -> bytes:
        return self._fetch(name, number * _BLOCK, _BLOCK)

    def _fetch(self, name: str, start: int, length: int) -> bytes:
        with self.bucket_errors():
            try:
                return bytes(self.bucket.get_range(name, start=start, length=length))
            except FileNotFoundError:
                raise damaged(f"{name} is gone") from None

    @contextmanager
    def bucket_errors(self) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError) as error:
            cause = str(error).partition("\n")[0][:200]
            raise unavailable(self._url, cause, "BLOBS_URL") from error


class _Spooled:
    def __init__(self, packs: S3Packs, name: str) -> None:
        self.name = name
        self.size = 0
        self._packs = packs
        self._sent = False
        with explained(packs.spool):
            self._file = tempfile.TemporaryFile(dir=packs.spool)  # noqa: SIM115
        packs.growing[name] = self._file.fileno()
        self.append(MAGIC)

    def append(self, data: bytes) -> int:
        start = self.size
        with explained(self._packs.spool):
            write_at(self._file.fileno(), data, start)
        self.size += len(data)
        return start

    def seal(self) -> None:
        self._sent = True
        try:
            with self._packs.bucket_errors():
                self._packs.bucket.put(self.name, self._file, max_concurrency=4)
        finally:
            self._close()

    def discard(self) -> None:
        self._close()
        if self._sent:
            with suppress(Exception):  # the collector finds what is left
                self._packs.delete(self.name)

    def _close(self) -> None:
        self._packs.growing.pop(self.name, None)
        self._file.close()
