"""RecoveryService."""

import re
from collections.abc import Iterator

import grpc
from google.protobuf.timestamp_pb2 import Timestamp
from msgspec.structs import asdict

from replaybox.api import requests
from replaybox.api.calls import Calls, code_of
from replaybox.core.errors import BadInputError
from replaybox.jobs.model import Recovery
from replaybox.jobs.outputs import read_report, stream_tarball
from replaybox.jobs.recoveries import Recoveries
from replaybox.jobs.tarball import pieces
from replaybox.settings import Settings
from replaybox.store.states import ACTIVE
from replaybox.store.store import Store
from replaybox.v1 import recovery_pb2 as pb
from replaybox.v1.recovery_pb2_grpc import RecoveryServiceServicer


class RecoveryService(RecoveryServiceServicer):
    def __init__(
        self, call: Calls, store: Store, recoveries: Recoveries, settings: Settings
    ) -> None:
        self._settings = settings
        self._call = call
        self._store = store
        self._recoveries = recoveries

    def CreateRecovery(
        self, request: pb.CreateRecoveryRequest, context: grpc.ServicerContext
    ) -> pb.CreateRecoveryResponse:
        with self._call(context) as owner:
            spec, uploads = requests.spec(request.spec), self._store.uploads
            inputs = requests.inputs(request.spec, uploads, owner, self._settings)
            recovery = self._recoveries.create(
                owner,
                spec,
                inputs,
                requests.request_id(request.request_id),
                working=request.working,
                screen=lambda: requests.screen_logs(spec, inputs, uploads, owner, self._settings),
            )
            return pb.CreateRecoveryResponse(recovery=_recovery(recovery))

    def GetRecovery(
        self, request: pb.GetRecoveryRequest, context: grpc.ServicerContext
    ) -> pb.GetRecoveryResponse:
        with self._call(context) as owner:
            recovery = self._recoveries.get(owner, request.id)
            return pb.GetRecoveryResponse(recovery=_recovery(recovery))

    def ListRecoveries(
        self, request: pb.ListRecoveriesRequest, context: grpc.ServicerContext
    ) -> pb.ListRecoveriesResponse:
        with self._call(context) as owner:
            size = requests.page_size(request.page_size)
            token = _token(request.page_token, r"([0-8]?[0-9]{1,18})-([a-z0-9]+)", "BAD_PAGE")
            found = self._recoveries.page(owner, token and (int(token[1]), token[2]), size + 1)
            last = found[size - 1].job if len(found) > size else None
            return pb.ListRecoveriesResponse(
                recoveries=map(_recovery, found[:size]),
                next_page_token=f"{last.created}-{last.id}" if last else "",
            )

    def WatchRecovery(
        self, request: pb.WatchRecoveryRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.WatchRecoveryResponse]:
        with self._call(context) as owner:
            token = _token(request.cursor, r"m([0-9]{1,9})", "BAD_CURSOR")
            after = int(token[1]) if token else None
            updates = self._recoveries.watch(owner, request.id, after, context.is_active)
            for recovery, messages, cursor in updates:
                yield pb.WatchRecoveryResponse(
                    recovery=_recovery(recovery),
                    messages=[
                        pb.Message(
                            kind=pb.MessageKind.Value(f"MESSAGE_KIND_{message.kind.upper()}"),
                            text=message.text,
                        )
                        for message in messages
                    ],
                    cursor=f"m{cursor}",
                )

    def ResumeRecovery(
        self, request: pb.ResumeRecoveryRequest, context: grpc.ServicerContext
    ) -> pb.ResumeRecoveryResponse:
        with self._call(context) as owner:
            request_id = requests.request_id(request.request_id)
            amendment = requests.amendment(request)
            recovery = self._recoveries.resume(owner, request.id, amendment, request_id)
            return pb.ResumeRecoveryResponse(recovery=_recovery(recovery))

    def CancelRecovery(
        self, request: pb.CancelRecoveryRequest, context: grpc.ServicerContext
    ) -> pb.CancelRecoveryResponse:
        with self._call(context) as owner:
            recovery = self._recoveries.cancel(owner, request.id)
            return pb.CancelRecoveryResponse(recovery=_recovery(recovery))

    def DeleteRecovery(
        self, request: pb.DeleteRecoveryRequest, context: grpc.ServicerContext
    ) -> pb.DeleteRecoveryResponse:
        with self._call(context) as owner:
            self._recoveries.delete(owner, request.id)
            return pb.DeleteRecoveryResponse()

    def ListCheckpoints(
        self, request: pb.ListCheckpointsRequest, context: grpc.ServicerContext
    ) -> pb.ListCheckpointsResponse:
        with self._call(context) as owner:
            size = requests.page_size(request.page_size)
            token = _token(request.page_token, r"c([0-9]{1,9})", "BAD_PAGE")
            job = self._recoveries.get(owner, request.id).job
            found = self._store.records.checkpoints(job.id, int(token[1]) if token else 0, size + 1)
            return pb.ListCheckpointsResponse(
                checkpoints=[
                    pb.Checkpoint(
                        number=each.number,
                        next_event=each.next_event,
                        create_time=_timestamp(each.created),
                    )
                    for each in found[:size]
                ],
                next_page_token=f"c{found[size - 1].number}" if len(found) > size else "",
            )

    def GetReport(
        self, request: pb.GetReportRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.GetReportResponse]:
        with self._call(context) as owner:
            report = read_report(self._store, self._recoveries.get(owner, request.id))
            for piece in pieces([report]):
                yield pb.GetReportResponse(data=piece)

    def DownloadTarball(
        self, request: pb.DownloadTarballRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.DownloadTarballResponse]:
        with self._call(context) as owner:
            if request.format not in pb.TarballFormat.values():
                raise BadInputError(f"Format {request.format} is unknown here. Use tar or gzip.")
            for piece, etag in stream_tarball(
                self._store,
                self._recoveries.get(owner, request.id),
                request.checkpoint,
                gzip=request.format == pb.TARBALL_FORMAT_TAR_GZIP,
                offset=request.offset,
                etag=request.etag,
            ):
                yield pb.DownloadTarballResponse(data=piece, etag=etag)


def _token(given: str, pattern: str, reason: str) -> re.Match[str] | None:
    match = re.fullmatch(pattern, given)
    if given and not match:
        raise BadInputError(
            f"{given[:40]!r} did not come from this call. Leave it empty to start again.",
            reason=reason,
        )
    return match


def _timestamp(nanoseconds: int) -> Timestamp:
    return Timestamp(seconds=nanoseconds // 10**9, nanos=nanoseconds % 10**9)


def _recovery(recovery: Recovery) -> pb.Recovery:
    job, status = recovery.job, recovery.status
    halt, failure = status.halt, status.failure
    return pb.Recovery(
        id=job.id,
        state=pb.RecoveryState.Value(f"RECOVERY_STATE_{job.state.name}"),
        source_roots=recovery.spec.roots,
        dry_run=recovery.spec.dry_run,
        create_time=_timestamp(job.created),
        update_time=_timestamp(job.updated),
        progress=pb.Progress(
            phase=pb.Phase.Value(f"PHASE_{status.phase.name}"),
            done=status.done,
            total=status.total,
            command=status.command if job.state in ACTIVE else "",
            seconds_left=status.seconds_left if job.state in ACTIVE else 0,
        ),
        checkpoint_count=job.checkpoints,
        halt=pb.Halt(**asdict(halt)) if halt else None,
        failure=pb.Failure(**asdict(failure), code=code_of(failure)) if failure else None,
        run=job.run,
        done=job.state not in ACTIVE,
    )
