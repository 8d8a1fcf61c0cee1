"""Each limit, against a server that the kernel ends if it takes too much memory or CPU time."""

import resource

import grpc
import pytest

from replaybox.api.limits import LIMITS
from replaybox.core.compression import zstd
from replaybox.v1 import blobs_pb2, info_pb2
from replaybox.v1 import recovery_pb2 as pb
from tests.api.served import served
from tests.api.wire import CHUNK, ROOT, digest, log, refused, write

MIB = 1 << 20
NAME = b"projects/-home-dev-app/s.jsonl"
ONE = [write("a", "1")]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    limits = {
        "max_upload_bytes": "384MiB",
        "max_line_bytes": "4MiB",
        "max_events": 200,
        "max_files": 100,
        "max_tree_bytes": "1MiB",
    }
    with served(tmp_path_factory.mktemp("limits"), **limits) as running:
        # Threads' stacks count as data, so the bound on what is really used is the one below.
        resource.prlimit(running.process.pid, resource.RLIMIT_DATA, (900 * MIB,) * 2)
        resource.prlimit(running.process.pid, resource.RLIMIT_CPU, (60, 60))
        yield running


@pytest.fixture
def api(server):
    wire = server.wire()
    yield wire
    assert wire.missing(digest(b"still answering"))
    assert server.memory("VmHWM") < 300 * MIB


def repeated(api, chunk, times):
    return blobs_pb2.File(chunks=[*api.file(chunk).chunks] * times)


def spec_of(api, content):
    logs = api.manifest([{"path": NAME, "content": content}])
    return pb.RecoverySpec(logs=logs, source_roots=[ROOT])


def failure_of(api, spec):
    failure = api.wait(api.create(spec), pb.RECOVERY_STATE_FAILED).failure
    assert (failure.reason, failure.code) == ("LIMIT_EXCEEDED", 8), failure
    return failure.message


def refusal_of(api, spec):
    jobs = len(api.jobs.ListRecoveries(pb.ListRecoveriesRequest()).recoveries)
    with pytest.raises(grpc.RpcError) as caught:
        api.create(spec)
    with too_much():
        raise caught.value
    assert len(api.jobs.ListRecoveries(pb.ListRecoveriesRequest()).recoveries) == jobs
    return caught.value.details()


def too_much():
    return refused("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED")


def test_upload_size_counts_decompressed_bytes(api):
    assert (
        api.info.GetServerInfo(info_pb2.GetServerInfoRequest()).limits.max_upload_bytes == 384 * MIB
    )
    data = bytes(2 * MIB)
    blob = blobs_pb2.Blob(
        digest=digest(data), data=zstd.compress(data), compression=blobs_pb2.COMPRESSION_ZSTD
    )
    with too_much():
        api.send(*[blob] * 193)
    with too_much():
        api.create(spec_of(api, repeated(api, bytes(CHUNK), 1537)))


def test_a_blob_that_inflates_past_its_stated_size(api):
    packer = zstd.ZstdCompressor()
    bomb = b"".join([*(packer.compress(bytes(MIB)) for _ in range(1024)), packer.flush()])
    blob = blobs_pb2.Blob(digest=digest(b"a"), data=bomb, compression=blobs_pb2.COMPRESSION_ZSTD)
    with refused("INVALID_ARGUMENT", "DIGEST_MISMATCH"):
        api.send(blob)


def test_message_size(api):
    with pytest.raises(grpc.RpcError) as caught:
        api.send(blobs_pb2.Blob(data=bytes(LIMITS.max_message_bytes)))
    assert caught.value.code() == grpc.StatusCode.RESOURCE_EXHAUSTED


def test_a_line_larger_than_the_memory_allowed(api):
    message = refusal_of(api, spec_of(api, repeated(api, b"x" * CHUNK, 1536)))
    assert "s.jsonl, line 1:" in message and "MAX_LINE_BYTES" in message


def test_nesting(api):
    content = api.file(log(ONE) + b'{"data":' + b"[" * MIB + b"]" * MIB + b"}\n")
    assert "s.jsonl, line 3: JSON is nested" in refusal_of(api, spec_of(api, content))


def test_a_torn_line_that_only_looks_deep_is_accepted(api):
    api.wait(api.create(spec_of(api, api.file(log(ONE) + b"x" + b"[" * 600 + b"\n"))))


def test_events(api):
    assert "MAX_EVENTS" in refusal_of(api, api.spec(ONE * 201))
    assert "MAX_EVENTS" in refusal_of(api, spec_of(api, repeated(api, b"junk\n" * 50_000, 1000)))
    api.wait(api.create(api.spec(ONE * 200)))


def test_files(api):
    for paths in ([b"%d" % n for n in range(101)], [b"a/" * 2000 + b"a"]):
        tree = api.manifest([{"path": path} for path in paths])
        with too_much():
            api.create(api.spec(ONE, baseline={"tree": tree}))
    with too_much():
        api.blobs.UploadFiles(blobs_pb2.UploadFilesRequest(path=f"f{n}") for n in range(101))
    assert failure_of(api, api.spec([write(f"f{n}", "1") for n in range(101)]))


def test_a_manifest_of_millions_of_entries_is_not_decoded_whole(api):
    with refused("INVALID_ARGUMENT", "BAD_MANIFEST"):
        api.create(pb.RecoverySpec(logs=repeated(api, b"\n\0" * (CHUNK // 2), 128)))
    with too_much():
        api.create(pb.RecoverySpec(logs=repeated(api, bytes(CHUNK), 513)))


def test_tree_size(api):
    tree = api.manifest([{"path": b"big", "content": repeated(api, bytes(CHUNK), 5)}])
    with too_much():
        api.create(api.spec(ONE, baseline={"tree": tree}))
    assert failure_of(api, api.spec([write("big", "x" * (MIB + 1))]))
