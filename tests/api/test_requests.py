"""Calls whose answer does not depend on a replay."""

import pytest

from replaybox.v1 import blobs_pb2
from replaybox.v1 import recovery_pb2 as pb
from tests.api.wire import digest, refused, write

CALLS = [write("a", "1\n")]
SKIP, EXECUTE = pb.OVERRIDE_ACTION_SKIP, pb.OVERRIDE_ACTION_EXECUTE


def doomed(api):
    return api.spec(CALLS, source_roots=["/srv/other"], overrides=[{"event": 0, "action": SKIP}])


def test_a_request_id_makes_one_recovery(api):
    job = api.create(doomed(api), "once")
    assert api.create(doomed(api), "once") == job
    with refused("ALREADY_EXISTS", "REQUEST_ID_REUSED"):
        api.create(api.spec(CALLS), "once")


def test_pages_and_prefixes(api):
    spec = doomed(api)
    jobs = [api.create(spec) for _ in range(32)]  # one more than there are first letters
    listed, token = [], None
    while token != "":
        page = api.jobs.ListRecoveries(pb.ListRecoveriesRequest(page_size=16, page_token=token))
        listed.append([recovery.id for recovery in page.recoveries])
        token = page.next_page_token
    assert listed == [jobs[:15:-1], jobs[15::-1]]
    assert api.get(f" {jobs[0][:7].upper()}\n").id == jobs[0]
    letters = [job[0] for job in jobs]
    with refused("INVALID_ARGUMENT", "AMBIGUOUS_ID"):
        api.get(max(letters, key=letters.count))
    for unknown in ("", "%", "0000"):
        with refused("NOT_FOUND", "RECOVERY_NOT_FOUND"):
            api.get(unknown)
    with refused("INVALID_ARGUMENT", "BAD_PAGE"):
        api.jobs.ListRecoveries(pb.ListRecoveriesRequest(page_token="9" * 19 + "-a"))


def test_a_failure_is_reported_resumed_and_deleted(api):
    job = api.create(doomed(api))
    failure = api.wait(job, pb.RECOVERY_STATE_FAILED).failure
    assert failure.bad_input
    assert "/home/dev/app" in failure.message
    report = api.report(job)
    assert (report["id"], report["status"], report["files"]) == (job, "failed", {})
    with refused("FAILED_PRECONDITION", "NO_RESULT"):
        api.download(job)
    with refused("NOT_FOUND", "CHECKPOINT_NOT_FOUND"):
        api.download(job, checkpoint=1)
    for _ in range(2):
        api.resume(job, request_id="again")
        assert api.wait(job, pb.RECOVERY_STATE_FAILED).run == 2
    api.jobs.DeleteRecovery(pb.DeleteRecoveryRequest(id=job))
    with refused("NOT_FOUND", "RECOVERY_NOT_FOUND"):
        api.get(job)


@pytest.mark.parametrize("paths", [[b"../a"], [b"/a"], [b"a\0"], [b"a", b"a"], [b"a/b/c", b"a"]])
def test_bad_manifests(api, paths):
    tree = api.manifest([{"path": path} for path in paths])
    with refused("INVALID_ARGUMENT", "BAD_MANIFEST"):
        api.create(api.spec(CALLS, baseline={"tree": tree}))


@pytest.mark.parametrize(
    "fields",
    [
        {"logs": {}},
        {"baseline": {"revision": "main"}},
        {"options": {"cutoff_time": {"seconds": 2**60}}},
        {"overrides": [{"event": 0}]},
        {"overrides": [{"event": 0, "action": SKIP}, {"event": 0, "action": EXECUTE}]},
    ],
)
def test_bad_specs(api, fields):
    with refused("INVALID_ARGUMENT", "BAD_INPUT"):
        api.create(api.spec(CALLS, **fields))


def test_every_blob_of_a_manifest_larger_than_a_message_is_required(api):
    content = api.file(b"x")
    entries = [{"path": b"file-history/s/%d" % n, "content": content} for n in range(100_000)]
    entries.append({"path": b"z", "content": blobs_pb2.File(chunks=[digest(b"unsent")])})
    spec = api.spec(CALLS, logs=api.manifest(entries))
    with refused("FAILED_PRECONDITION", "BLOBS_MISSING"):
        api.create(spec)
