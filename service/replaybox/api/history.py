"""HistoryService."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING, TypeVar

import grpc

from replaybox.api.calls import Calls
from replaybox.core.errors import BadInputError
from replaybox.core.objects import bytes_of, text_of
from replaybox.jobs.model import sendable
from replaybox.v1 import history_pb2 as pb
from replaybox.v1 import history_pb2_grpc

if TYPE_CHECKING:
    from replaybox.history.files import Files, Finding
    from replaybox.history.steps import Step, Steps
    from replaybox.jobs.service import Service

T = TypeVar("T")

_PAGE = 200  # so many of the longest items still fit in a message
_TEXT = 1000
_PIECE = 1 << 20


def register(server: grpc.Server, call: Calls, service: "Service") -> str:
    """Add the service to `server`, and return its full name."""
    history_pb2_grpc.add_HistoryServiceServicer_to_server(HistoryService(call, service), server)
    return "replaybox.v1.HistoryService"


class HistoryService(history_pb2_grpc.HistoryServiceServicer):
    def __init__(self, call: Calls, service: "Service") -> None:
        self._call = call
        self._service = service

    def ListSteps(
        self, request: pb.ListStepsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ListStepsResponse]:
        with self._steps(request.id, context) as steps:
            for page in _pages(map(_step, steps.of(request.session))):
                yield pb.ListStepsResponse(steps=page)

    def DiffSteps(
        self, request: pb.DiffStepsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.DiffStepsResponse]:
        with self._steps(request.id, context) as steps:
            first = request.first
            last = request.last if request.HasField("last") else first
            step = steps[first]
            steps.require(last)
            if last < first:
                raise BadInputError(
                    f"Step {last} comes before step {first}. Swap them.", reason="NO_SUCH_STEP"
                )
            yield pb.DiffStepsResponse(step=_step(step))
            command, output = steps.transcript(first)
            for piece in _pieces([command.encode()]):
                yield pb.DiffStepsResponse(command=piece)
            for piece in _pieces([output.encode()]):
                yield pb.DiffStepsResponse(output=piece)
            for piece in _pieces(steps.patch(first, last)):
                yield pb.DiffStepsResponse(patch=piece)
            touched, others = steps.authors(request.session or step.session, first, last)
            for paths in _pages(map(bytes_of, touched)):
                yield pb.DiffStepsResponse(touched=paths)
            for texts in _pages(map(_text, others)):
                yield pb.DiffStepsResponse(other_sessions=texts)
            for texts in _pages(map(_text, steps.warnings(first, last))):
                yield pb.DiffStepsResponse(warnings=texts)

    def ListFilesBefore(
        self, request: pb.ListFilesBeforeRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ListFilesBeforeResponse]:
        from replaybox.history.files import Files

        with self._steps(request.id, context) as steps:
            steps.require(request.step)
            for page in _pages(map(_held, Files(steps).before(request.step))):
                yield pb.ListFilesBeforeResponse(files=page)

    def ListFileVersions(
        self, request: pb.ListFileVersionsRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ListFileVersionsResponse]:
        from replaybox.history.files import Files

        with self._steps(request.id, context) as steps:
            files = Files(steps)
            history = files.history(files.name(text_of(request.path)), _before(request))
            for page in _pages(_version(steps, files, found) for found in history):
                yield pb.ListFileVersionsResponse(versions=page)

    def ReadFileVersion(
        self, request: pb.ReadFileVersionRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ReadFileVersionResponse]:
        from replaybox.history.files import Files

        with self._steps(request.id, context) as steps:
            files = Files(steps)
            name = files.name(text_of(request.path))
            if not request.HasField("step"):
                found = files.last(name, _before(request))
            elif request.HasField("before"):
                raise BadInputError("Give a step or a time, not both.")
            else:
                found = files.at(name, request.step)
            yield pb.ReadFileVersionResponse(version=_version(steps, files, found))
            for piece in _pieces([files.read(found)]):
                yield pb.ReadFileVersionResponse(data=piece)

    @contextmanager
    def _steps(self, recovery: str, context: grpc.ServicerContext) -> Iterator["Steps"]:
        from replaybox.history.steps import Steps  # slow to import
        from replaybox.jobs.past import open_past

        with self._call(context) as owner, open_past(self._service, owner, recovery) as past:
            yield Steps(past.timeline, past.versions, past.state, past.report, past.load_result)


def _before(request: pb.ListFileVersionsRequest | pb.ReadFileVersionRequest) -> float | None:
    if not request.HasField("before"):
        return None
    return (request.before.seconds * 10**9 + request.before.nanos) / 10**9


def _pages(items: Iterable[T]) -> Iterator[list[T]]:
    rest = iter(items)
    while page := list(islice(rest, _PAGE)):
        yield page


def _pieces(parts: Iterable[bytes]) -> Iterator[bytes]:
    for part in parts:
        for start in range(0, len(part), _PIECE):
            yield part[start : start + _PIECE]


def _text(text: str) -> str:
    return sendable(text, _TEXT)


def _step(step: "Step") -> pb.HistoryStep:
    wire = pb.HistoryStep(
        number=step.number,
        session=_text(step.session),
        tool=step.tool,
        summary=_text(step.summary),
        status=step.status,
        changed_files=step.changed_files,
        log=_text(step.log),
        line=step.line,
    )
    wire.time.FromMilliseconds(round(step.time * 1000))
    return wire


def _held(found: "Finding") -> pb.FileVersion:
    return pb.FileVersion(
        path=bytes_of(found.version.path),
        state=found.state,
        reason=_text(found.reason),
        mode=found.version.mode,
        sha256=found.version.digest,
    )


def _version(steps: "Steps", files: "Files", found: "Finding") -> pb.FileVersion:
    version = found.version
    return pb.FileVersion(
        path=bytes_of(version.path),
        step=_step(steps[version.event]) if version.event in steps.numbers else None,
        state=found.state,
        reason=_text(found.reason),
        mode=version.mode,
        sha256=version.digest,
        size=len(files.read(found)),
        loss=found.loss.verdict if found.loss else "",
    )
