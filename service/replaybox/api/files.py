"""Whole files from a stream, cut into blobs and listed in a manifest on the caller's behalf."""

import hashlib
from collections.abc import Iterable, Iterator

from replaybox.api import requests
from replaybox.api.limits import LIMITS, or_raise, within
from replaybox.core.compression import zstd
from replaybox.core.errors import BadInputError
from replaybox.settings import Settings
from replaybox.store.uploads import Blob
from replaybox.v1 import blobs_pb2 as pb

_DIGEST_BYTES = 80  # in a serialized manifest, at most


class IncomingFiles:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._manifest = pb.Manifest()
        self._manifest_bytes = 0
        self._rest = bytearray()  # of the last file; less than a chunk
        self.receipt = pb.UploadFilesResponse()
        """Complete once `blobs` is exhausted."""

    def blobs(self, stream: Iterable[pb.UploadFilesRequest]) -> Iterator[Blob]:
        """The files' chunks, and last the manifest's."""
        content, receipt, settings = None, self.receipt, self._settings
        for request in stream:
            if request.path:
                yield from self._cut(content, whole=True)
                content = self._start(request)
            elif request.kind or request.HasField("mode") or request.link_target:
                raise _bad_stream("describes a file, but has no path")
            if request.data and content is None:
                raise _bad_stream("has data that belongs to no regular file")
            receipt.size_bytes += len(request.data)
            advice = or_raise("max_upload_bytes")
            within(receipt.size_bytes, settings.max_upload_bytes, "Bytes in an upload", advice)
            self._rest += request.data
            yield from self._cut(content, whole=False)
        yield from self._cut(content, whole=True)
        if not receipt.file_count:
            raise BadInputError("The stream holds no file. Send one.", reason="BAD_MANIFEST")
        self._rest += self._manifest.SerializeToString()
        self._manifest_bytes = 0  # its own chunks are not listed in it
        yield from self._cut(receipt.manifest, whole=True)

    def _start(self, request: pb.UploadFilesRequest) -> pb.File | None:
        entry = self._manifest.entries.add(
            path=request.path.removeprefix("./").encode(),
            kind=request.kind,
            mode=request.mode if request.HasField("mode") else None,
            link_target=request.link_target.encode(),
        )
        kind = requests.manifest_entry(entry).kind
        self.receipt.file_count += 1
        most = self._settings.max_files
        within(self.receipt.file_count, most, "Files and folders", or_raise("max_files"))
        self._grow(entry.ByteSize() + 16)
        return entry.content if kind == "file" else None

    def _cut(self, file: pb.File | None, *, whole: bool) -> Iterator[Blob]:
        size = LIMITS.chunk_bytes
        while file is not None and len(self._rest) >= (1 if whole else size):
            data = bytes(self._rest[:size])
            del self._rest[:size]
            self._grow(_DIGEST_BYTES)
            digest = file.chunks.add(hash=hashlib.sha256(data).hexdigest(), size_bytes=len(data))
            packed = zstd.compress(data, 1)
            yield Blob(digest.hash, len(data), packed, compressed=True)

    def _grow(self, size: int) -> None:
        self._manifest_bytes += size
        most = LIMITS.max_manifest_bytes
        within(self._manifest_bytes, most, "Bytes in a manifest", "Send fewer files.")


def _bad_stream(fault: str) -> BadInputError:
    return BadInputError(
        f"A message {fault}. Start each file with its path.", reason="BAD_MANIFEST"
    )
