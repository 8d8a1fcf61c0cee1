"""ExecutionService."""

import threading
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import TYPE_CHECKING, Literal

import grpc

from replaybox.api.calls import Calls
from replaybox.api.limits import LIMITS, within
from replaybox.core.errors import BadInputError
from replaybox.core.execution import MAX_STDIN_BYTES
from replaybox.core.objects import bytes_of, text_of
from replaybox.core.tree import Entry
from replaybox.jobs.execution_tree import CopyLimits, Part
from replaybox.jobs.model import sendable
from replaybox.v1 import blobs_pb2, execution_pb2_grpc
from replaybox.v1 import execution_pb2 as pb

if TYPE_CHECKING:
    from replaybox.jobs.execution import Event, Request
    from replaybox.jobs.service import Service

_PAGE = 200  # so many of the longest effects still fit in a message
_KINDS: dict[int, tuple[Literal["file", "dir", "link"], int]] = {
    blobs_pb2.ENTRY_KIND_UNSPECIFIED: ("file", 0o644),
    blobs_pb2.ENTRY_KIND_FILE: ("file", 0o644),
    blobs_pb2.ENTRY_KIND_DIRECTORY: ("dir", 0o755),
    blobs_pb2.ENTRY_KIND_SYMLINK: ("link", 0o777),
}


def register(server: grpc.Server, call: Calls, service: "Service") -> str:
    """Add the service to `server`, and return its full name."""
    execution_pb2_grpc.add_ExecutionServiceServicer_to_server(
        ExecutionService(call, service), server
    )
    return "replaybox.v1.ExecutionService"


class ExecutionService(execution_pb2_grpc.ExecutionServiceServicer):
    def __init__(self, call: Calls, service: "Service") -> None:
        self._call = call
        self._service = service

    def Execute(
        self, request_iterator: Iterable[pb.ExecuteRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.ExecuteResponse]:
        with self._call(context) as owner:
            from replaybox.jobs.execution import Execution  # slow to import

            settings = self._service.settings
            limits = CopyLimits(
                settings.max_files,
                settings.max_tree_bytes,
                LIMITS.max_baseline_file_bytes,
                LIMITS.max_manifest_bytes,
            )
            execution = Execution(self._service, owner, settings.home, limits)
            # Callbacks run on gRPC's one polling thread, which must not wait for Docker.
            if not context.add_callback(lambda: threading.Thread(target=execution.stop).start()):
                execution.stop()
            incoming = _Incoming(request_iterator)
            yield from _responses(execution.events(incoming.parts(), incoming.request))

    def Work(
        self, request_iterator: Iterable[pb.WorkRequest], context: grpc.ServicerContext
    ) -> Iterator[pb.WorkResponse]:
        with self._call(context) as owner:
            from replaybox.api.work import serve_work  # slow to import

            yield from serve_work(self._service, owner, iter(request_iterator), context)


class _Incoming:
    def __init__(self, messages: Iterable[pb.ExecuteRequest]) -> None:
        self._messages = messages
        self._stdin = bytearray()
        self._spec = pb.ExecutionSpec()

    def parts(self) -> Iterator[Part]:
        for message in self._messages:
            yield from map(_part, message.parts)
            size = len(self._stdin) + len(message.stdin)
            within(size, MAX_STDIN_BYTES, "Bytes of input", "Put it in the copy instead.")
            self._stdin += message.stdin
            if message.HasField("spec"):
                self._spec = message.spec
                return

    def request(self) -> "Request":
        from replaybox.jobs.execution import Request

        spec = self._spec
        if not spec.argv or not spec.argv[0] or any(b"\0" in word for word in spec.argv):
            raise BadInputError("Give a command, with no NUL byte in it, in the last message.")
        seconds = spec.timeout.ToNanoseconds() / 1e9 if spec.HasField("timeout") else None
        if seconds is not None and seconds <= 0:
            raise BadInputError("The timeout must be above zero. Leave it out for the default.")
        if spec.checkpoint and not spec.recovery_id:
            raise BadInputError("A checkpoint belongs to a recovery. Name that too.")
        return Request(
            argv=tuple(map(text_of, spec.argv)),
            stdin=bytes(self._stdin),
            seconds=seconds,
            recovery=spec.recovery_id,
            checkpoint=spec.checkpoint,
            image=spec.image,
            author=spec.author,
            return_tree=spec.return_tree,
        )


def _part(given: pb.TreePart) -> Part:
    if not given.HasField("entry"):
        return Part("", None, given.data)
    entry = given.entry
    if entry.kind not in _KINDS:
        raise BadInputError("A path of the copy is of an unknown kind.", reason="BAD_MANIFEST")
    kind, mode = _KINDS[entry.kind]
    mode = entry.mode & 0o7777 if entry.HasField("mode") else mode
    target = text_of(entry.link_target)
    return Part(text_of(entry.path), Entry(kind, mode, entry.mtime_ns, target=target), given.data)


def _responses(events: Iterable["Event"]) -> Iterator[pb.ExecuteResponse]:
    for paged, run in groupby(map(_response, events), lambda each: each.HasField("effects")):
        for response in run:
            for more in islice(run, _PAGE - 1 if paged else 0):
                response.MergeFrom(more)
            yield response


def _response(event: "Event") -> pb.ExecuteResponse:
    from replaybox.jobs.execution import Disabled, End, Output
    from replaybox.jobs.execution_effects import Notice, PathChange, RefChange, Unreachable

    response = pb.ExecuteResponse()
    match event:
        case Output(1, data):
            response.stdout = bytes(data)
        case Output(_, data):
            response.stderr = bytes(data)
        case Notice(text):
            response.notice = sendable(text)
        case PathChange(path, old_mode, new_mode):
            response.effects.paths.add(path=bytes_of(path), old_mode=old_mode, new_mode=new_mode)
        case RefChange(repository, name, old, new):
            response.effects.refs.add(
                repository=bytes_of(repository),
                name=bytes_of(name),
                old_value=bytes_of(old),
                new_value=bytes_of(new),
            )
        case Unreachable(repository, id, subject, gone):
            response.effects.unreachable.add(
                repository=bytes_of(repository), id=id, subject=sendable(subject), destroyed=gone
            )
        case Disabled(path, what):
            response.effects.disabled.add(path=bytes_of(path), what=sendable(what))
        case bytes():
            response.tree = event
        case End(outcome, root):
            response.end.exit_code = outcome.exit_code
            response.end.limit, response.end.reason = outcome.limit or "", outcome.reason
            response.end.root = bytes_of(root)
    return response
