"""Each fault must end in the result of an unbroken run, with nobody resuming anything."""

import random
import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

from replaybox.client import Client
from replaybox.jobs.model import stored_roots
from replaybox.store.check import check
from replaybox.store.states import State
from tests.crash import rig

pytestmark = pytest.mark.cluster


@pytest.fixture
def midway(cluster, project, outcome, unbroken):
    """A job just past its first checkpoint, its worker, and what waits for and judges its end."""
    with cluster.servers[0].client() as client:
        job = client.start(**project).id
        rig.until(lambda: cluster.store.records.get(job).checkpoints, pause=0.01)

        def finish():
            assert outcome(client, job) == unbroken
            assert check(cluster.store, stored_roots).faults == []

        yield job, cluster.holder(job), finish
    rig.until(lambda: not rig.containers(f"replaybox.job={job}", all=True), 30, 0.1)


def successor(cluster, worker, job):
    """The checkpoint from which the other worker went on."""
    (other,) = set(cluster.workers) - {worker}
    return other.events("job started", job=job)[0]["checkpoint"]


def test_a_killed_worker_is_replaced_from_its_last_checkpoint(cluster, midway):
    job, worker, finish = midway
    worker.kill()
    try:
        finish()
        assert successor(cluster, worker, job) >= 1
    finally:
        worker.start()
        worker.wait()


def test_a_paused_worker_wakes_beside_its_successor_and_commits_nothing(cluster, midway):
    job, worker, finish = midway
    worker.process.send_signal(signal.SIGSTOP)
    try:
        rig.until(lambda: cluster.holder(job) not in (worker, None), pause=0.01)
        assert cluster.store.records.get(job).state == State.RUNNING
    finally:
        worker.process.send_signal(signal.SIGCONT)
    finish()
    rig.until(lambda: worker.events("job released", job=job), pause=0.05)
    taken = successor(cluster, worker, job)
    packs = [pack.name for pack in cluster.store.records.packs(job)]
    assert sum(worker.events("working")[0]["worker"] in name for name in packs) == taken


def test_a_worker_that_is_told_to_stop_hands_its_job_over_uncounted(cluster, midway):
    job, worker, finish = midway
    worker.process.terminate()
    try:
        finish()
        assert worker.process.wait(30) == 0
        assert successor(cluster, worker, job) >= 1
        assert not any(each.events("job adopted", job=job) for each in cluster.workers)
    finally:
        worker.kill()
        worker.start()
        worker.wait()


def test_temporal_restarts_under_one_job_while_another_is_sent(
    backing, cluster, midway, project, outcome, unbroken
):
    job, _, finish = midway
    backing.temporal.kill()
    with cluster.servers[1].client() as client:
        try:
            second = client.start(**project).id
            assert not client.get(job).done
            assert ("temporal", "warning") in [(c.name, c.status) for c in client.checks()]
        finally:
            backing.temporal.start()
        finish()
        assert outcome(client, second) == unbroken


def test_postgresql_restarts_under_a_job(backing, midway):
    *_, finish = midway
    backing.postgres.close()
    backing.postgres.start()
    backing.postgres.wait()
    finish()


def spooled(server):
    """The bytes in the nameless files where the server's uploads grow."""
    total = 0
    for link in Path(f"/proc/{server.process.pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            total += link.stat().st_size * str(link.readlink()).endswith("(deleted)")
    return total


def test_an_upload_goes_on_at_the_other_server(cluster, project, outcome, unbroken, tmp_path):
    (log,) = project["claude_dir"].rglob("*.jsonl")
    copy = tmp_path / log.relative_to(project["claude_dir"])
    copy.parent.mkdir(parents=True)
    chance = random.Random(1)
    padding = (
        f'{{"type":"summary","summary":"{chance.randbytes(1 << 19).hex()}"}}\n' for _ in range(60)
    )
    copy.write_text(log.read_text() + "".join(padding))
    both = "ipv4:" + ",".join(server.address for server in cluster.servers)
    with Client(both) as client, ThreadPoolExecutor(1) as pool:
        starting = pool.submit(client.start, **project | {"claude_dir": tmp_path})
        (victim,) = rig.until(lambda: [s for s in cluster.servers if spooled(s) > 1 << 20])
        victim.kill()
        try:
            assert starting.running()
            assert outcome(client, starting.result().id) == unbroken
        finally:
            victim.start()
            victim.wait()
    assert check(cluster.store, stored_roots).faults == []
