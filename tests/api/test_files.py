"""UploadFiles, which starts a recovery with no hashing and no serialized manifest."""

import random

from replaybox.v1 import blobs_pb2
from replaybox.v1 import recovery_pb2 as pb
from tests.api.wire import CHUNK, ROOT, digest, log, refused, write


def upload(api, *messages):
    return api.blobs.UploadFiles(blobs_pb2.UploadFilesRequest(**each) for each in messages)


def test_logs_and_a_baseline_in_pieces_of_any_size(api):
    data, big = log([write("new", "1")]), random.Random(0).randbytes(2 * CHUNK + 5)
    logs = upload(api, {"path": "./projects/p/s.jsonl", "data": data[:9]}, {"data": data[9:]})
    tree = upload(
        api,
        {"path": "bin/big", "mode": 0o755, "data": big[:7]},
        {"data": big[7:]},
        {"path": "empty"},
        {"path": "link", "kind": blobs_pb2.ENTRY_KIND_SYMLINK, "link_target": "empty"},
        {"path": "zoë", "data": b"z"},
    )
    assert (tree.file_count, tree.size_bytes) == (4, len(big) + 1)
    assert not api.missing(digest(big[:CHUNK]), digest(big[2 * CHUNK :]))  # cut as clients cut
    baseline = {"tree": tree.manifest, "verbatim": True}
    job = api.create(pb.RecoverySpec(logs=logs.manifest, source_roots=[ROOT], baseline=baseline))
    api.wait(job)
    assert api.files(job) == {"bin/big": big, "empty": b"", "new": b"1", "zoë": b"z"}


def test_a_bad_stream_is_refused(api):
    folder = {"path": "a", "kind": blobs_pb2.ENTRY_KIND_DIRECTORY}
    for messages in ([], [{"data": b"x"}], [{"path": "../a"}], [folder, {"data": b"x"}]):
        with refused("INVALID_ARGUMENT", "BAD_MANIFEST"):
            upload(api, *messages)
    with refused("INVALID_ARGUMENT", "BAD_MANIFEST"):
        upload(api, {"path": "a"}, {"mode": 0o755})
