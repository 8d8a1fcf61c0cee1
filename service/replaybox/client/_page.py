"""Saves a recovery as a page for a browser."""

import tempfile
from pathlib import Path

from replaybox.client._calls import Calls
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
        with writing(path):
            path = path.resolve()
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".replaybox-", dir=path.parent) as scratch:
                partial = Path(scratch, "page")
                partial.touch(0o600)
                with partial.open("wb") as file:
                    file.writelines(pieces)
                _check_replaceable(path)
                partial.replace(path)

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
