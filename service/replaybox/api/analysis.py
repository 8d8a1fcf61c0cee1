"""AnalysisService."""

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import grpc

from replaybox.api.calls import Calls
from replaybox.core.errors import BadInputError
from replaybox.jobs.tarball import pieces
from replaybox.v1 import analysis_pb2 as pb
from replaybox.v1 import analysis_pb2_grpc

if TYPE_CHECKING:
    from replaybox.jobs.service import Service


def register(server: grpc.Server, call: Calls, service: "Service") -> str:
    """Add the service to `server`, and return its full name."""
    analysis_pb2_grpc.add_AnalysisServiceServicer_to_server(AnalysisService(call, service), server)
    return "replaybox.v1.AnalysisService"


class AnalysisService(analysis_pb2_grpc.AnalysisServiceServicer):
    def __init__(self, call: Calls, service: "Service") -> None:
        self._call = call
        self._service = service

    def ExportCalls(
        self, request: pb.ExportCallsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ExportCallsResponse]:
        with self._call(context) as owner:
            from replaybox.history import calls  # slow to import
            from replaybox.jobs.past import timeline_of

            recovery = self._service.recoveries.get(owner, request.id)
            write = {
                pb.EXPORT_FORMAT_UNSPECIFIED: calls.as_jsonl,
                pb.EXPORT_FORMAT_JSONL: calls.as_jsonl,
                pb.EXPORT_FORMAT_CSV: calls.as_csv,
                pb.EXPORT_FORMAT_STATISTICS: calls.as_statistics,
            }.get(request.format)
            if write is None:
                raise BadInputError("The format is unknown. Ask for JSONL, CSV or statistics.")
            if request.offset < 0:
                raise BadInputError(f"Offset {request.offset} is negative.", reason="BAD_OFFSET")
            with closing(timeline_of(self._service, recovery, every_call=True)) as timeline:
                damaged = len(timeline.damage)
                for piece in pieces(write(timeline.calls()), request.offset):
                    yield pb.ExportCallsResponse(data=piece, damaged_records=damaged)
