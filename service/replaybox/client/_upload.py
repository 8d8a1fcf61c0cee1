"""Sends the chunks that the server lacks, while the next ones are being read and hashed."""

import hashlib
import io
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import IO

from replaybox.client._baseline import LocalEntry
from replaybox.client._connection import DEADLINE_SECONDS, Connection
from replaybox.core.chunks import Hasher
from replaybox.core.compression import zstd
from replaybox.local.errors import reading
from replaybox.logs.discover import Source
from replaybox.v1 import blobs_pb2, info_pb2

_BATCH_BYTES = 12 << 20
_BATCH_CHUNKS = 1000
_MESSAGE_BYTES = 256 << 10  # larger buffers cost more in page faults than they save in calls
_IN_FLIGHT = 2  # with the batch being filled, this bounds memory


class Uploader:
    """What its methods name is on the server once the `with` block has ended."""

    def __init__(
        self,
        connection: Connection,
        limits: info_pb2.Limits,
        on_read: Callable[[int], None],
        *,
        compress: bool = False,
        hasher: Hasher | None = None,
    ) -> None:
        """With no network to cross, compressing pays only for what is kept long: `compress`.

        `hasher` may have begun on the files.
        """
        self._hasher = hasher or Hasher()
        self._compress = compress or not connection.hosted
        self._connection = connection
        self._limits = limits
        self._on_read = on_read
        self._pool = ThreadPoolExecutor(_IN_FLIGHT, "replaybox-upload")
        self._sending: deque[Future[None]] = deque()
        self._batch: dict[str, bytes] = {}
        self._batch_bytes = 0
        self._bytes_read = 0

    def __enter__(self) -> "Uploader":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        try:
            if error_type is None:
                self._flush()
                for sending in self._sending:
                    sending.result()
        finally:
            self._hasher.close()
            self._pool.shutdown(wait=False, cancel_futures=True)

    def file(self, source: Source | bytes) -> blobs_pb2.File:
        if isinstance(source, bytes):
            return self._chunks(io.BytesIO(source), len(source))
        with reading(source), source.open("rb") as file:
            # A live session keeps appending: take what is there now.
            size = file.seek(0, os.SEEK_END)
            file.seek(0)
            return self._chunks(file, size)

    def manifest(self, entries: Mapping[str, LocalEntry]) -> blobs_pb2.File:
        manifest, taken = blobs_pb2.Manifest(), self._hand_over(entries.values())
        for name, local in entries.items():
            mode = local.status.st_mode
            entry = manifest.entries.add(
                path=os.fsencode(name), mode=stat.S_IMODE(mode), mtime_ns=local.status.st_mtime_ns
            )
            if stat.S_ISDIR(mode):
                entry.kind = blobs_pb2.ENTRY_KIND_DIRECTORY
            elif stat.S_ISLNK(mode):
                entry.kind = blobs_pb2.ENTRY_KIND_SYMLINK
                entry.link_target = os.fsencode(local.link_target)
            else:
                entry.kind = blobs_pb2.ENTRY_KIND_FILE
                file = taken.get(local.source) if isinstance(local.source, Path) else None
                entry.content.CopyFrom(self.file(local.source) if file is None else file)
        return self.file(manifest.SerializeToString())

    def _hand_over(self, entries: Iterable[LocalEntry]) -> dict[Path, blobs_pb2.File]:
        """Let a service in this process copy the files. What it cannot is sent as usual."""
        if self._compress or not (intake := self._connection.intake):
            return {}
        files = (entry.source for entry in entries if stat.S_ISREG(entry.status.st_mode))
        hashed = self._hasher.results([path for path in files if isinstance(path, Path)])
        return {
            file.path: blobs_pb2.File(
                chunks=[blobs_pb2.Digest(hash=name, size_bytes=size) for name, size in file.chunks]
            )
            for file in intake.take(hashed, self._count)
        }

    def _count(self, size: int) -> None:
        self._bytes_read += size
        self._on_read(self._bytes_read)

    def _chunks(self, file: IO[bytes], size: int) -> blobs_pb2.File:
        result = blobs_pb2.File()
        most_chunks = min(_BATCH_CHUNKS, self._limits.max_find_digests)
        while data := file.read(min(size, self._limits.chunk_bytes)):
            size -= len(data)
            digest = hashlib.sha256(data).hexdigest()
            result.chunks.add(hash=digest, size_bytes=len(data))
            self._batch[digest] = data
            self._batch_bytes += len(data)
            if self._batch_bytes >= _BATCH_BYTES or len(self._batch) >= most_chunks:
                self._flush()
        return result

    def _flush(self) -> None:
        if len(self._sending) == _IN_FLIGHT:
            self._sending.popleft().result()
        self._sending.append(self._pool.submit(self._send, self._batch))
        self._count(self._batch_bytes)
        self._batch, self._batch_bytes = {}, 0

    def _send(self, batch: dict[str, bytes]) -> None:
        blobs = self._connection.blobs
        digests = [blobs_pb2.Digest(hash=key, size_bytes=len(data)) for key, data in batch.items()]
        question = blobs_pb2.FindMissingBlobsRequest(digests=digests)

        def messages(missing: list[blobs_pb2.Digest]) -> Iterator[blobs_pb2.UploadBlobsRequest]:
            message, size = blobs_pb2.UploadBlobsRequest(), 0
            for digest in missing:
                data = batch[digest.hash]
                if not self._compress:
                    message.blobs.add(digest=digest, data=data)
                else:
                    data = zstd.compress(data, level=1)
                    message.blobs.add(
                        digest=digest, compression=blobs_pb2.COMPRESSION_ZSTD, data=data
                    )
                size += len(data)
                if size >= _MESSAGE_BYTES:
                    yield message
                    message, size = blobs_pb2.UploadBlobsRequest(), 0
            if size:
                yield message

        def attempt() -> None:
            if missing := blobs.FindMissingBlobs(question, timeout=DEADLINE_SECONDS).missing:
                blobs.UploadBlobs(messages(list(missing)), timeout=DEADLINE_SECONDS)

        self._connection.retry(attempt)
