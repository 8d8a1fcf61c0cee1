"""Streams that are open when their token is revoked."""

import queue
import random
from contextlib import contextmanager

import grpc
import pytest

from replaybox.v1 import blobs_pb2, execution_pb2, execution_pb2_grpc
from replaybox.v1 import recovery_pb2 as pb
from tests.api.served import served
from tests.api.wire import bash, digest, refused, write


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("streams"), tls=True, workers=1, drain_seconds=0) as it:
        yield it


def revoke(server, name):
    with server.tokens() as tokens:
        tokens.revoke(name)


@contextmanager
def uploading(wire):
    blobs = queue.SimpleQueue()
    requests = (blobs_pb2.UploadBlobsRequest(blobs=[blob]) for blob in iter(blobs.get, None))
    try:
        yield blobs, wire.blobs.UploadBlobs.future(requests, timeout=60)
    finally:
        blobs.put(None)


def test_every_kind_of_open_stream_ends_and_other_callers_go_on(server):
    wire, other = server.wire(server.token("leaver")), server.wire(server.token("stayer"))
    spec = execution_pb2.ExecutionSpec(argv=[b"sh", b"-c", b"echo up; sleep 600"])
    with (
        uploading(wire) as (blobs, upload),
        uploading(wire) as (_, silent),
        uploading(other) as (others, innocent),
    ):
        stub = execution_pb2_grpc.ExecutionServiceStub(wire.channel)
        command = stub.Execute(iter([execution_pb2.ExecuteRequest(spec=spec)]), timeout=120)
        next(response for response in command if response.stdout)
        job = wire.create(wire.spec([write("a", "1")]))
        watch = wire.watch(job)
        assert next(watch).recovery.state == pb.RECOVERY_STATE_QUEUED  # behind the command

        revoke(server, "leaver")
        again = server.wire(server.token("leaver"))  # the name's new token revives no old stream
        late = blobs_pb2.Blob(digest=digest(b"late"), data=b"late")
        blobs.put(late)
        for end in (upload.result, lambda: list(watch), lambda: list(command)):
            with refused("UNAUTHENTICATED", "TOKEN_INVALID"):
                end()
        assert silent.code() == grpc.StatusCode.CANCELLED
        assert again.missing(late.digest)
        again.wait(job)  # so the command gave its place up
        others.put(late)
        others.put(None)
        assert innocent.result().blob_count == 1


def test_a_download_stops_short(server):
    wire, size = server.wire(server.token("reader")), 48 << 20
    piece = wire.file(random.Random(0).randbytes(1 << 18)).chunks
    tree = wire.manifest([{"path": b"big", "content": {"chunks": [*piece] * (size >> 18)}}])
    job = wire.create(wire.spec([bash("ls")], baseline={"tree": tree}, no_bash=True))
    wire.wait(job)
    download = wire.jobs.DownloadTarball(pb.DownloadTarballRequest(id=job), timeout=60)
    received = len(next(download).data)
    revoke(server, "reader")
    with pytest.raises(grpc.RpcError) as caught:
        while True:
            received += len(next(download).data)
    assert caught.value.code().name in ("UNAUTHENTICATED", "CANCELLED") and received < size
