"""BlobService."""

from collections.abc import Iterable, Iterator

import grpc

from replaybox.api import requests
from replaybox.api.calls import Calls
from replaybox.api.files import IncomingFiles
from replaybox.api.limits import LIMITS, or_raise, within
from replaybox.core.errors import BadInputError, LimitError
from replaybox.jobs.inputs import missing
from replaybox.settings import Settings
from replaybox.store import quota
from replaybox.store.garbage import collect
from replaybox.store.store import Store
from replaybox.store.uploads import Blob
from replaybox.v1 import blobs_pb2 as pb
from replaybox.v1.blobs_pb2_grpc import BlobServiceServicer


class BlobService(BlobServiceServicer):
    def __init__(self, call: Calls, store: Store, settings: Settings) -> None:
        self._most = settings.max_upload_bytes
        self._settings = settings
        self._call = call
        self._store, self._uploads = store, store.uploads

    def FindMissingBlobs(
        self, request: pb.FindMissingBlobsRequest, context: grpc.ServicerContext
    ) -> pb.FindMissingBlobsResponse:
        with self._call(context) as owner:
            within(len(request.digests), LIMITS.max_find_digests, "Digests", "Ask in batches.")
            chunks = [requests.digest(digest) for digest in request.digests]
            found = self._uploads.locate(owner, (name for name, _ in chunks))
            absent = [
                pb.Digest(hash=name, size_bytes=size) for name, size in missing(found, chunks)
            ]
            return pb.FindMissingBlobsResponse(missing=absent)

    def UploadBlobs(
        self, request_iterator: Iterable[pb.UploadBlobsRequest], context: grpc.ServicerContext
    ) -> pb.UploadBlobsResponse:
        with self._call(context) as owner:
            try:
                count, size = self._uploads.add(owner, self._blobs(request_iterator))
            except LimitError as error:
                if error.reason == quota.REASON:
                    collect(self._store)
                raise
            return pb.UploadBlobsResponse(blob_count=count, size_bytes=size)

    def UploadFiles(
        self, request_iterator: Iterable[pb.UploadFilesRequest], context: grpc.ServicerContext
    ) -> pb.UploadFilesResponse:
        with self._call(context) as owner:
            files = IncomingFiles(self._settings)
            self._uploads.add(owner, files.blobs(request_iterator))
            return files.receipt

    def _blobs(self, stream: Iterable[pb.UploadBlobsRequest]) -> Iterator[Blob]:
        total = 0
        for request in stream:
            for blob in map(_blob, request.blobs):
                # The store inflates a blob no further than its stated size.
                total += max(blob.size, len(blob.data))
                within(total, self._most, "Bytes in an upload", or_raise("max_upload_bytes"))
                yield blob


def _blob(given: pb.Blob) -> Blob:
    name, size = requests.digest(given.digest)
    within(size, LIMITS.max_blob_bytes, "Bytes in a blob", "Cut the file into chunks.")
    if given.compression not in pb.Compression.values():
        raise BadInputError(
            f"Compression {given.compression} is unknown here. Use Zstandard or none.",
            reason="BAD_COMPRESSION",
        )
    return Blob(name, size, given.data, given.compression == pb.COMPRESSION_ZSTD)
