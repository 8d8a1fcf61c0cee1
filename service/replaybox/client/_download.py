"""Brings a tarball to a file, a folder or both."""

import io
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TYPE_CHECKING

from replaybox.client._connection import Connection
from replaybox.client._errors import BadInputError, writing
from replaybox.client._unpack import Unpacked, reserve_backup, unpack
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
        stream = io.BufferedReader(_Reader(_pieces(connection, request)))
        return unpack(stream, target, gzipped=False, replace=replace)

    request.format = recovery_pb2.TARBALL_FORMAT_TAR_GZIP
    with new_file(output, replace=replace) as file, writing(output):
        file.writelines(_pieces(connection, request))
        file.seek(0)
        return unpack(file, target, replace=replace) if target else None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A private file that takes the place of `path`, through any link, if the block succeeds."""
    with writing(path):
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".replaybox-", dir=path.parent) as scratch:
            partial = Path(scratch, "partial")
            partial.touch(0o600)
            yield partial
            partial.replace(path)


@contextmanager
def new_file(output: Path, *, replace: bool) -> Iterator[IO[bytes]]:
    """A file that becomes `output` only if the block succeeds."""
    output = output.resolve()
    partial = output.with_name(f".replaybox-{secrets.token_hex(6)}")
    with writing(output):
        occupied = output.exists() and output.stat().st_size > 0
        if (occupied and not replace) or (output.exists() and not output.is_file()):
            raise BadInputError(f"{output} exists. Choose another name.", reason="OUTPUT_EXISTS")
        output.parent.mkdir(parents=True, exist_ok=True)
        file = partial.open("x+b")
    try:
        yield file
        with writing(output):
            file.close()
            if occupied:
                output.replace(reserve_backup(output, lambda path: path.touch(exist_ok=False)))
            partial.replace(output)
    finally:
        with suppress(OSError):  # after a failure, what it still buffers is of no use
            file.close()
        partial.unlink(missing_ok=True)


def _pieces(
    connection: Connection, request: recovery_pb2.DownloadTarballRequest
) -> Iterator[bytes]:
    for piece in connection.stream(lambda: connection.recoveries.DownloadTarball(request)):
        data = piece.data
        request.offset += len(data)
        request.etag = piece.etag
        yield data


class _Reader(io.RawIOBase):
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
