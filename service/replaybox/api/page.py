"""PageService."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import grpc

from replaybox.api.calls import Calls
from replaybox.v1 import page_pb2 as pb
from replaybox.v1 import page_pb2_grpc

if TYPE_CHECKING:
    from replaybox.jobs.service import Service

_PIECE_BYTES = 1 << 20


def register(server: grpc.Server, call: Calls, service: "Service") -> str:
    """Add the service to `server`, and return its full name."""
    page_pb2_grpc.add_PageServiceServicer_to_server(PageService(call, service), server)
    return "replaybox.v1.PageService"


class PageService(page_pb2_grpc.PageServiceServicer):
    def __init__(self, call: Calls, service: "Service") -> None:
        self._call = call
        self._service = service

    def GetPage(
        self, request: pb.GetPageRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.GetPageResponse]:
        with self._call(context) as owner:
            from replaybox.history.page import render  # both are slow to import
            from replaybox.jobs.past import open_past

            with open_past(self._service, owner, request.id) as past:
                waiting = bytearray()
                for part in render(past.report, past.timeline, past.versions):
                    waiting += part.encode()
                    while len(waiting) > _PIECE_BYTES:
                        yield pb.GetPageResponse(data=bytes(waiting[:_PIECE_BYTES]))
                        del waiting[:_PIECE_BYTES]
                yield pb.GetPageResponse(data=bytes(waiting))
