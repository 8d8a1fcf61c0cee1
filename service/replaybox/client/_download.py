"""Brings a tarball to a file, a folder or both."""

import io
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from replaybox.client._connection import Connection
from replaybox.client._unpack import Unpacked, unpack
from replaybox.core.errors import BadInputError
from replaybox.local.errors import writing
from replaybox.local.files import new_file
from replaybox.v1 import recovery_pb2

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer


def download(
    connection: Connection,
    request: recovery_pb2.DownloadTarballRequest,
    target: Path | None,
    output: Path | None,
    replace: bool,
) -> Unpacked | None:
    if output is None:
        if target is None:
            raise BadInputError("Give a target, an output or both.")
        stream = io.BufferedReader(PieceReader(_pieces(connection, request)))
        return unpack(stream, target, gzipped=False, replace=replace)

    request.format = recovery_pb2.TARBALL_FORMAT_TAR_GZIP
    with new_file(output, replace=replace) as file, writing(output):
        file.writelines(_pieces(connection, request))
        file.seek(0)
        return unpack(file, target, replace=replace) if target else None


def _pieces(
    connection: Connection, request: recovery_pb2.DownloadTarballRequest
) -> Iterator[bytes]:
    for piece in connection.stream(lambda: connection.recoveries.DownloadTarball(request)):
        data = piece.data
        request.offset += len(data)
        request.etag = piece.etag
        yield data


class PieceReader(io.RawIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._piece = io.BytesIO()

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if count := self._piece.readinto(buffer):
            return count
        self._piece = io.BytesIO(next(self._pieces, b""))
        return self._piece.readinto(buffer)
