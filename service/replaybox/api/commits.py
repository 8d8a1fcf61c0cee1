"""CommitService."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import grpc

from replaybox.api.calls import Calls
from replaybox.core.errors import BadInputError
from replaybox.core.objects import bytes_of, text_of
from replaybox.v1 import commits_pb2 as pb
from replaybox.v1 import commits_pb2_grpc

if TYPE_CHECKING:
    from replaybox.history.strategies import Slicing
    from replaybox.jobs.commits import Uncommitted
    from replaybox.jobs.service import Service

_PAGE = 500  # so many of the longest paths still fit in a message
_PIECE_BYTES = 1 << 20


def register(server: grpc.Server, call: Calls, service: "Service") -> str:
    """Add the service to `server`, and return its full name."""
    commits_pb2_grpc.add_CommitServiceServicer_to_server(CommitService(call, service), server)
    return "replaybox.v1.CommitService"


class CommitService(commits_pb2_grpc.CommitServiceServicer):
    def __init__(self, call: Calls, service: "Service") -> None:
        self._call = call
        self._service = service

    def ListWorkPaths(
        self, request: pb.ListWorkPathsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ListWorkPathsResponse]:
        with self._open(context, request.id, request.baseline, ()) as uncommitted:
            paths = sorted({bytes_of(step.path) for step in uncommitted.work.steps})
            for start in range(0, len(paths), _PAGE):
                yield pb.ListWorkPathsResponse(paths=paths[start : start + _PAGE])

    def PlanCommits(
        self, request: pb.PlanCommitsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.PlanCommitsResponse]:
        given = request.slicing
        with self._open(context, request.id, given.baseline, given.excluded) as uncommitted:
            for piece in uncommitted.plan(_slicing(given)):
                wire = pb.Slice(name=piece.name, subject=piece.subject, body=piece.body)
                wire.until_time.FromMilliseconds(piece.until_ms)
                yield pb.PlanCommitsResponse(slice=wire)

    def BuildCommits(
        self, request: pb.BuildCommitsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.BuildCommitsResponse]:
        from replaybox.jobs.commits import style_of

        given = request.slicing
        with self._open(context, request.id, given.baseline, given.excluded) as uncommitted:
            style = style_of(
                request.author,
                request.zone,
                autocrlf=request.autocrlf,
                ignore_modes=request.ignore_modes,
            )
            tip, pack = uncommitted.build(_slicing(given), style, context.is_active)
            if tip:
                yield pb.BuildCommitsResponse(tip=tip)
            for start in range(0, len(pack), _PIECE_BYTES):
                yield pb.BuildCommitsResponse(pack=pack[start : start + _PIECE_BYTES])

    @contextmanager
    def _open(
        self, context: grpc.ServicerContext, id: str, baseline: str, excluded: Iterable[bytes]
    ) -> Iterator["Uncommitted"]:
        from replaybox.jobs.commits import Uncommitted  # slow to import
        from replaybox.jobs.past import open_past

        with self._call(context) as owner, open_past(self._service, owner, id) as past:
            yield Uncommitted(self._service, past, baseline, set(map(text_of, excluded)))


def _slicing(given: pb.Slicing) -> "Slicing":
    from replaybox.history.chain import Slice
    from replaybox.history.strategies import APPROVALS, GAP_MS, Slicing

    gap = given.gap.ToMilliseconds() if given.HasField("gap") else GAP_MS
    if gap <= 0:
        raise BadInputError("The gap must be above zero. Leave it out for the default.")
    if not all(phrase.strip() for phrase in given.approvals):
        raise BadInputError("An approval phrase is empty, and would match every message.")
    manual = [Slice(s.name, s.until_time.ToMilliseconds(), s.subject, s.body) for s in given.slices]
    return Slicing(given.strategy or "auto", gap, tuple(given.approvals) or APPROVALS, manual)
