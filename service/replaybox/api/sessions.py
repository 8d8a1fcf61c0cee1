"""SessionService."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

import grpc
import msgspec
from google.protobuf.json_format import ParseDict
from google.protobuf.message import Message

from replaybox.api import requests
from replaybox.api.calls import Calls
from replaybox.v1 import sessions_pb2 as pb
from replaybox.v1 import sessions_pb2_grpc

if TYPE_CHECKING:
    from replaybox.archive.archive import Archive
    from replaybox.archive.queries import Filter
    from replaybox.jobs.service import Service

M = TypeVar("M", bound=Message)

_SESSIONS_A_MESSAGE = 50
_USUAL_HITS, _MOST_HITS = 20, 1000


def register(server: grpc.Server, call: Calls, service: "Service") -> str:
    """Add the service to `server`, and return its full name."""
    sessions_pb2_grpc.add_SessionServiceServicer_to_server(SessionService(call, service), server)
    return "replaybox.v1.SessionService"


class SessionService(sessions_pb2_grpc.SessionServiceServicer):
    def __init__(self, call: Calls, service: "Service") -> None:
        self._call = call
        self._archive = service.archive

    def ListSessions(
        self, request: pb.ListSessionsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ListSessionsResponse]:
        with self._call(context) as owner:
            archive = self._archive(owner, context.is_active)
            found = archive.sessions(
                _filter(archive, request.filter), request.limit, request.offset
            )
            for first in range(0, len(found), _SESSIONS_A_MESSAGE):
                some = found[first : first + _SESSIONS_A_MESSAGE]
                yield _wire(pb.ListSessionsResponse(), sessions=some)

    def GetSession(
        self, request: pb.GetSessionRequest, context: grpc.ServicerContext
    ) -> pb.GetSessionResponse:
        with self._call(context) as owner:
            session = self._archive(owner, context.is_active).session(request.id)
            return _wire(pb.GetSessionResponse(), session=session)

    def ListSessionEvents(
        self, request: pb.ListSessionEventsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ListSessionEventsResponse]:
        with self._call(context) as owner:
            archive = self._archive(owner, context.is_active)
            start, limit, characters = request.start, request.limit, request.max_characters
            for page in archive.events(request.id, start, limit, characters):
                yield _wire(pb.ListSessionEventsResponse(), events=page)

    def SearchSessions(
        self, request: pb.SearchSessionsRequest, context: grpc.ServicerContext
    ) -> pb.SearchSessionsResponse:
        with self._call(context) as owner:
            archive = self._archive(owner, context.is_active)
            wanted, limit = _filter(archive, request.filter), request.limit or _USUAL_HITS
            found = archive.search(
                request.query, wanted, request.tool, min(limit, _MOST_HITS), request.offset
            )
            return _wire(pb.SearchSessionsResponse(), events=found)

    def GetSessionStats(
        self, request: pb.GetSessionStatsRequest, context: grpc.ServicerContext
    ) -> pb.GetSessionStatsResponse:
        with self._call(context) as owner:
            archive = self._archive(owner, context.is_active)
            stats = archive.stats(_filter(archive, request.filter), request.time_zone)
            return _wire(pb.GetSessionStatsResponse(), stats=stats)

    def UpdateSession(
        self, request: pb.UpdateSessionRequest, context: grpc.ServicerContext
    ) -> pb.UpdateSessionResponse:
        with self._call(context) as owner:
            note = request.note if request.HasField("note") else None
            name = request.name if request.HasField("name") else None
            add, remove, clear = request.add_tags, request.remove_tags, request.clear_tags
            archive = self._archive(owner, context.is_active)
            session = archive.mark(request.id, add, remove, note, name, clear=clear)
            return _wire(pb.UpdateSessionResponse(), session=session)


def _wire(message: M, **values: object) -> M:
    """The values of `core.sessions` have the fields of their messages."""
    return ParseDict(msgspec.to_builtins(values), message)


def _filter(archive: "Archive", given: pb.SessionFilter) -> "Filter":
    return archive.filter(given.project, given.ending, requests.seconds(given.since), given.tag)
