"""Saves a recovery as a page for a browser."""

from pathlib import Path

from replaybox.client._calls import Calls
from replaybox.client._download import replacing
from replaybox.client._errors import BadInputError, writing
from replaybox.client._inputs import StrPath, local_path
from replaybox.v1 import page_pb2, page_pb2_grpc

_MARK = b'<meta name="generator" content="replaybox">'


class PageCalls(Calls):
    def save_page(self, id: str, output: StrPath) -> None:
        """Write one self-contained HTML page, which only its owner can read.

        It replaces an earlier page or an empty file, and nothing else.
        """
        path = local_path(output)
        with writing(path):
            _check_replaceable(path)
        pieces = self._page(id)
        with replacing(path) as partial:
            with partial.open("wb") as file:
                file.writelines(pieces)
            _check_replaceable(path.resolve())

    def _page(self, id: str) -> list[bytes]:
        stub, request = self._stub(page_pb2_grpc.PageServiceStub), page_pb2.GetPageRequest(id=id)
        return self._connection.retry(lambda: [piece.data for piece in stub.GetPage(request)])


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
