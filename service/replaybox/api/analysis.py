"""AnalysisService."""

from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import grpc
import msgspec

from replaybox.api.calls import Calls
from replaybox.core.errors import BadInputError
from replaybox.jobs.model import Inputs, Recovery
from replaybox.jobs.tarball import pieces
from replaybox.v1 import analysis_pb2 as pb
from replaybox.v1 import analysis_pb2_grpc

if TYPE_CHECKING:
    from replaybox.jobs.service import Service
    from replaybox.logs.timeline import Timeline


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
            with closing(self._timeline(recovery)) as timeline:
                damaged = len(timeline.damage)
                for piece in pieces(write(timeline.calls()), request.offset):
                    yield pb.ExportCallsResponse(data=piece, damaged_records=damaged)

    def _timeline(self, recovery: Recovery) -> "Timeline":
        from replaybox.jobs.inputs import InputReader
        from replaybox.logs.limits import LogLimits
        from replaybox.logs.timeline import read_timeline

        store, given = self._service.store, self._service.settings
        inputs = msgspec.msgpack.decode(store.records.inputs(recovery.job.id), type=Inputs)
        return read_timeline(
            InputReader(store.uploads, recovery.job.owner, inputs, lambda: None).logs(),
            recovery.spec.roots,
            spool_dir=given.home,
            limits=LogLimits(given.max_line_bytes, given.max_nesting, given.max_events),
            every_call=True,
        )
