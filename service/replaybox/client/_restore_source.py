"""The server's side of a restore or an undo, which is checked as it arrives."""

import hashlib
import io
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from replaybox.client._calls import RecoveryCalls
from replaybox.client._download import PieceReader
from replaybox.core.errors import ReplayboxError

if TYPE_CHECKING:
    from replaybox.v1.restore_pb2 import ListRestorableResponse, RestorableFile

_DIGESTS = 20_000  # in one request


class Source:
    def __init__(self, client: RecoveryCalls, id: str, *, with_last: bool = False) -> None:
        from replaybox.v1 import restore_pb2, restore_pb2_grpc

        self._pb, self._connection = restore_pb2, client._connection
        self._stub = client._stub(restore_pb2_grpc.RestoreServiceStub)

        def fetch() -> "ListRestorableResponse":
            whole = restore_pb2.ListRestorableResponse()
            request = restore_pb2.ListRestorableRequest(id=id, with_last=with_last)
            for page in self._stub.ListRestorable(request):
                whole.MergeFrom(page)
            return whole

        self.listing = self._connection.retry(fetch)

    def contents(self, files: Sequence["RestorableFile"]) -> Iterator[bytes]:
        for start in range(0, len(files), _DIGESTS):
            batch = files[start : start + _DIGESTS]
            digests = [file.digest for file in batch if not stat.S_ISLNK(file.mode)]
            request = self._pb.ReadFilesRequest(id=self.listing.id, digests=digests)
            stream = io.BufferedReader(PieceReader(self._pieces(self._stub.ReadFiles, request)))
            for file in batch:
                if stat.S_ISLNK(file.mode):
                    yield file.link_target
                elif hashlib.sha256(data := stream.read(file.size)).hexdigest() == file.digest:
                    yield data
                else:
                    raise ReplayboxError(
                        f"{os.fsdecode(file.path)} arrived damaged. Restore again.",
                        reason="BAD_ARCHIVE",
                    )
            stream.read()  # the call's status comes last

    def pack(self, have: Sequence[str]) -> Iterator[bytes]:
        request = self._pb.ReadPackRequest(id=self.listing.id, have_ids=have)
        return self._pieces(self._stub.ReadPack, request)

    def _pieces(self, method: Callable[[Any], Any], request: Any) -> Iterator[bytes]:
        for piece in self._connection.stream(lambda: method(request)):
            request.offset += len(piece.data)
            yield piece.data
