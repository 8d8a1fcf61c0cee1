"""Saves a recovery as a page for a browser."""

from pathlib import Path

from replaybox.client._calls import RecoveryCalls
from replaybox.core.errors import BadInputError
from replaybox.local.errors import writing
from replaybox.local.files import replacing
from replaybox.local.paths import StrPath, local_path
from replaybox.v1 import page_pb2, page_pb2_grpc

_MARK = b'<meta name="generator" content="replaybox">'


class PageCalls(RecoveryCalls):
    def save_page(self, id: str, output: StrPath) -> None:
        """Write one self-contained HTML page, which only its owner can read.

        It replaces an earlier page or an empty file, and nothing else.
        """
        path = local_path(output)
        with writing(path):
            _check_replaceable(path)
        stub, request = self._stub(page_pb2_grpc.PageServiceStub), page_pb2.GetPageRequest(id=id)
        pieces = self._connection.retry(lambda: [piece.data for piece in stub.GetPage(request)])
        with replacing(path) as partial:
            with partial.open("wb") as file:
                file.writelines(pieces)
            _check_replaceable(path.resolve())


def _check_replaceable(path: Path) -> None:
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(128)
        if not start or _MARK in start:
            return
    if path.exists() or path.is_symlink():
        raise BadInputError(
            f"{path} exists and is not a replaybox page. Choose another name.",
            reason="OUTPUT_EXISTS",
        )
