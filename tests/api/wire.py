"""The API as a program in any language meets it: stubs, and nothing from replaybox.client."""

import hashlib
import io
import json
import tarfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import grpc
import pytest
from google.rpc import error_details_pb2
from grpc_status import rpc_status
from msgspec.structs import replace

from replaybox.api.server import embedded
from replaybox.settings import load_settings
from replaybox.v1 import blobs_pb2, blobs_pb2_grpc, info_pb2_grpc, recovery_pb2_grpc
from replaybox.v1 import recovery_pb2 as pb

ROOT = "/home/dev/app"
CHUNK = 1 << 18


def digest(data):
    return blobs_pb2.Digest(hash=hashlib.sha256(data).hexdigest(), size_bytes=len(data))


def write(name, text):
    return "Write", {"file_path": f"{ROOT}/{name}", "content": text}


def bash(command):
    return "Bash", {"command": command}


def log(calls):
    """A session in which each call succeeded after a minute."""
    lines = []
    for index, (tool, arguments) in enumerate(calls):
        use = {"type": "tool_use", "id": f"t{index}", "name": tool, "input": arguments}
        result = {"type": "tool_result", "tool_use_id": f"t{index}", "content": ""}
        for role, block in (("assistant", use), ("user", result)):
            time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=len(lines))
            record = {
                "type": role,
                "uuid": f"u{len(lines)}",
                "parentUuid": f"u{len(lines) - 1}" if lines else None,
                "sessionId": "s",
                "timestamp": time.strftime("%Y-%m-%dT%H:%M:%S.000Z"),
                "cwd": ROOT,
                "version": "2.0.77",
                "message": {"id": f"m{index}", "role": role, "content": [block]},
            }
            lines.append(json.dumps(record) + "\n")
    return "".join(lines).encode()


class Wire:
    def __init__(self, channel):
        self.channel = channel
        self.blobs = blobs_pb2_grpc.BlobServiceStub(channel)
        self.info = info_pb2_grpc.InfoServiceStub(channel)
        self.jobs = recovery_pb2_grpc.RecoveryServiceStub(channel)

    def send(self, *blobs):
        return self.blobs.UploadBlobs(blobs_pb2.UploadBlobsRequest(blobs=[b]) for b in blobs)

    def missing(self, *digests):
        request = blobs_pb2.FindMissingBlobsRequest(digests=digests)
        return list(self.blobs.FindMissingBlobs(request).missing)

    def file(self, data):
        chunks = [data[at : at + CHUNK] for at in range(0, len(data), CHUNK)]
        self.send(*(blobs_pb2.Blob(digest=digest(chunk), data=chunk) for chunk in chunks))
        return blobs_pb2.File(chunks=map(digest, chunks))

    def manifest(self, entries):
        return self.file(blobs_pb2.Manifest(entries=entries).SerializeToString())

    def spec(self, calls, **fields):
        entry = {"path": b"projects/-home-dev-app/s.jsonl", "content": self.file(log(calls))}
        return pb.RecoverySpec(
            **{"logs": self.manifest([entry]), "source_roots": [ROOT], **fields},
        )

    def create(self, spec, request_id=""):
        request = pb.CreateRecoveryRequest(spec=spec, request_id=request_id)
        return self.jobs.CreateRecovery(request).recovery.id

    def get(self, job):
        return self.jobs.GetRecovery(pb.GetRecoveryRequest(id=job)).recovery

    def watch(self, job, cursor=""):
        return self.jobs.WatchRecovery(pb.WatchRecoveryRequest(id=job, cursor=cursor), timeout=900)

    def wait(self, job, state=pb.RECOVERY_STATE_COMPLETE):
        recovery = list(self.watch(job))[-1].recovery
        assert recovery.state == state, recovery
        return recovery

    def resume(self, job, **fields):
        return self.jobs.ResumeRecovery(pb.ResumeRecoveryRequest(id=job, **fields)).recovery

    def report(self, job):
        pieces = self.jobs.GetReport(pb.GetReportRequest(id=job))
        return json.loads(b"".join(piece.data for piece in pieces))

    def download(self, job, **fields):
        return list(self.jobs.DownloadTarball(pb.DownloadTarballRequest(id=job, **fields)))

    def files(self, job, **fields):
        data = b"".join(piece.data for piece in self.download(job, **fields))
        with tarfile.open(fileobj=io.BytesIO(data)) as tar:
            return {each.name: tar.extractfile(each).read() for each in tar if each.isfile()}


@contextmanager
def hosted(home):
    with (
        embedded(replace(load_settings(), home=home)) as address,
        grpc.insecure_channel(address) as channel,
    ):
        yield Wire(channel)


@contextmanager
def refused(code, reason):
    with pytest.raises(grpc.RpcError) as caught:
        yield
    info = error_details_pb2.ErrorInfo()
    rpc_status.from_call(caught.value).details[0].Unpack(info)
    assert (caught.value.code().name, info.reason, info.domain) == (code, reason, "replaybox")
