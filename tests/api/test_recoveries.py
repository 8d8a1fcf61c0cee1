"""Whole recoveries, with the real engine and real containers."""

import subprocess
import time

import grpc
import pytest

from replaybox.v1 import recovery_pb2 as pb
from tests.api.wire import Wire, bash, hosted, refused, write
from tests.crash.rig import Server

STEPS = [bash(f"echo {n} >> count") for n in range(120)]
COUNT = "".join(f"{n}\n" for n in range(120)).encode()
SPIN = bash("touch spun; cat /dev/zero > /dev/null")


def skip(event):
    return [{"event": event, "action": pb.OVERRIDE_ACTION_SKIP}]


def containers(job):
    command = ["docker", "ps", "-aq", "--filter", f"label=replaybox.job={job}"]
    return subprocess.run(command, capture_output=True, check=True).stdout.split()


def assert_containers_go(job):
    deadline = time.monotonic() + 30
    while containers(job):
        assert time.monotonic() < deadline


def spinning(api):
    """A job that has one checkpoint and is inside a command that never ends."""
    job = api.create(api.spec([*STEPS, SPIN, write("last", "end\n")]))
    for update in api.watch(job):
        if update.recovery.progress.done >= len(STEPS):
            break
    assert update.recovery.state == pb.RECOVERY_STATE_RUNNING, update.recovery
    assert update.recovery.checkpoint_count
    assert containers(job)
    return job


def finish(api, job):
    api.resume(job, overrides=skip(len(STEPS)))
    api.wait(job)
    assert api.files(job) == {"count": COUNT, "last": b"end\n"}


def test_files_and_a_baseline_need_no_docker(api, tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    tree = api.manifest([{"path": b"old/caf\xe9", "content": api.file(b"x" * 600_000)}])
    job = api.create(api.spec([write("a", "1\n")], baseline={"tree": tree, "verbatim": True}))
    api.wait(job)
    assert api.files(job) == {"a": b"1\n", "old/caf\udce9": b"x" * 600_000}
    report = api.report(job)
    assert (report["id"], set(report["files"])) == (job, {"a", "old/caf\udce9"})
    first, *rest = api.download(job)
    assert api.download(job, offset=len(first.data), etag=first.etag) == rest
    with refused("FAILED_PRECONDITION", "TARBALL_CHANGED"):
        api.download(job, etag=first.etag, format=pb.TARBALL_FORMAT_TAR_GZIP)
    with refused("OUT_OF_RANGE", "BAD_OFFSET"):
        api.download(job, offset=10**9)
    with refused("FAILED_PRECONDITION", "WRONG_STATE"):
        api.resume(job)


def test_a_job_that_lacked_docker_resumes_with_it(api, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
        job = api.create(api.spec([bash("echo hi > a")]))
        failure = api.wait(job, pb.RECOVERY_STATE_FAILED).failure
    assert (failure.reason, failure.bad_input) == ("NO_DOCKER", False)
    api.resume(job)
    api.wait(job)
    assert api.files(job) == {"a": b"hi\n"}


def test_a_watch_continues_from_any_cursor(api):
    job = api.create(api.spec([write(f"{n:0200}", "") for n in range(1500)], dry_run=True))
    updates = list(api.watch(job))
    first = next(at for at, update in enumerate(updates) if update.messages)
    later = [message for update in updates[first + 1 :] for message in update.messages]
    assert len(later) + len(updates[first].messages) >= 1500
    again = api.watch(job, updates[first].cursor)
    assert [message for update in again for message in update.messages] == later
    with refused("FAILED_PRECONDITION", "NO_RESULT"):
        api.download(job)


def test_a_halt_delivers_its_tree_and_outlives_a_mistyped_override(api):
    job = api.create(api.spec([*STEPS, bash("mv absent b")], options={"strict": True}))
    assert api.wait(job, pb.RECOVERY_STATE_HALTED).halt.event == len(STEPS)
    assert api.files(job) == {"count": COUNT}
    request = pb.ListCheckpointsRequest(id=job, page_size=1)
    page = api.jobs.ListCheckpoints(request)
    early = COUNT.splitlines(keepends=True)[: page.checkpoints[0].next_event]
    assert api.files(job, checkpoint=1) == {"count": b"".join(early)}
    request.page_token = page.next_page_token
    assert [each.number for each in api.jobs.ListCheckpoints(request).checkpoints] == [2]
    with refused("INVALID_ARGUMENT", "BAD_INPUT"):
        api.resume(job, overrides=skip(0))
    api.resume(job, overrides=skip(9999))
    assert api.wait(job, pb.RECOVERY_STATE_FAILED).failure.bad_input
    api.resume(job, overrides=skip(len(STEPS)))
    api.wait(job)
    assert api.files(job) == {"count": COUNT}
    assert_containers_go(job)


@pytest.mark.parametrize("same_server", [True, False])
def test_cancel_ends_a_command(api, tmp_path, same_server):
    job = spinning(api)
    with refused("FAILED_PRECONDITION", "WRONG_STATE"):
        api.jobs.DeleteRecovery(pb.DeleteRecoveryRequest(id=job))
    with hosted(tmp_path / "store") as other:
        (api if same_server else other).jobs.CancelRecovery(pb.CancelRecoveryRequest(id=job))
    api.wait(job, pb.RECOVERY_STATE_CANCELLED)
    assert_containers_go(job)
    finish(api, job)


def test_leaving_an_embedded_server_stops_its_own_jobs_only(tmp_path):
    with hosted(tmp_path / "store") as api:
        job = spinning(api)
        with hosted(tmp_path / "store"):
            pass
        assert api.get(job).state == pb.RECOVERY_STATE_RUNNING
    assert not containers(job)
    with hosted(tmp_path / "store") as api:
        assert api.get(job).state == pb.RECOVERY_STATE_INTERRUPTED
        finish(api, job)


def test_a_killed_servers_job_can_be_resumed_at_once(tmp_path):
    with Server(tmp_path) as server, grpc.insecure_channel(server.address) as channel:
        job = spinning(Wire(channel))
        server.process.kill()
    with hosted(server.home) as api:
        assert api.get(job).state == pb.RECOVERY_STATE_INTERRUPTED
        finish(api, job)
    assert not containers(job)
