"""Whichever server is asked, a cluster answers as one machine does."""

import asyncio
import hashlib
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import temporalio.client

from replaybox.client import BadInputError, Client, ReplayboxError
from replaybox.store.tokens import Tokens
from tests.cluster.servers import variables
from tests.crash import rig

pytestmark = pytest.mark.cluster


@pytest.fixture
def callers(cluster):
    """Makes a new caller, and returns its client of each server."""
    clients = []

    def new():
        token = Tokens(cluster.store.database).create(f"caller{time.time_ns()}")
        clients.extend(server.client(token) for server in cluster.servers)
        return clients[-2:]

    yield new
    for client in clients:
        client.close()


def history(cluster, job):
    """The job's workflow, as Temporal stores it."""

    async def fetch():
        client = await temporalio.client.Client.connect(cluster.settings["temporal"])
        handle = client.get_workflow_handle(f"replaybox-{cluster.store.identity()}-{job}-1")
        await handle.result()
        return (await handle.fetch_history()).events

    return asyncio.run(fetch())


def activities(events):
    scheduled = (event.activity_task_scheduled_event_attributes for event in events)
    return [each.activity_type.name for each in scheduled if each.activity_type.name]


def test_batches_share_one_container_and_temporal_sees_only_ids(
    cluster, callers, project, outcome, unbroken
):
    one, two = callers()
    job, seen = one.start(**project).id, set()
    while not two.get(job).done:
        seen.update(rig.containers(f"replaybox.job={job}") if two.get(job).checkpoints else ())
        time.sleep(0.1)
    assert outcome(two, job) == unbroken
    events = history(cluster, job)
    assert activities(events)[:3] == ["hold", "advance", "advance"]
    assert (activities(events).count("hold"), len(seen)) == (1, 1)
    stored = b"".join(event.SerializeToString() for event in events)
    assert job.encode() in stored
    assert not [word for word in (b"/home/dev", b"waited", b"count", b"caller") if word in stored]


def test_a_failure_reaches_the_caller_and_not_temporal_or_a_log(cluster, callers, project):
    one, two = callers()
    job = one.start(**project, execute={0: "hunter2"}).id
    with pytest.raises(BadInputError):
        two.wait(job)
    assert b"hunter2" not in b"".join(each.SerializeToString() for each in history(cluster, job))
    for node in (*cluster.servers, *cluster.workers):
        assert "hunter2" not in node.log.read_text()
        assert "dummy-password" not in node.log.read_text()


def test_cancel_resume_exec_and_delete_cross_servers(cluster, callers, project, outcome, unbroken):
    (one, two), (stranger, _) = callers(), callers()
    job = one.start(**project).id
    rig.until(lambda: two.get(job).checkpoints, pause=0.02)
    assert two.cancel(job).state == one.wait(job).state == "cancelled"
    rig.until(lambda: not rig.containers(f"replaybox.job={job}", all=True), 30, 0.1)
    one.resume(job)
    assert outcome(two, job) == unbroken

    ran = two.exec("cat waits; rm note", recovery=job)
    assert (ran.stdout, [change.path for change in ran.paths]) == (b"waited\n" * 3, ["note"])
    with pytest.raises(BadInputError, match="no checkpoint"):
        two.download(job, output="unused", checkpoint=2**31 - 1)
    with pytest.raises(BadInputError, match="no recovery"):
        stranger.get(job)
    with cluster.servers[0].client() as nobody, pytest.raises(BadInputError, match="token"):
        nobody.get(job)

    (log,) = project["claude_dir"].rglob("*.jsonl")
    owner = cluster.store.records.get(job).owner
    chunk = hashlib.sha256(log.read_bytes()).hexdigest()
    pack = cluster.store.uploads.find(owner, [chunk])[chunk].pack
    one.delete(job)
    assert not [p for p in cluster.store.packs.listing() if job in p.name or p.name == pack]


def test_a_callers_limits_count_across_servers_and_spare_others(callers, project, tmp_path):
    (one, two), (other, _) = callers(), callers()
    quick = rig.save_logs(tmp_path, [rig.write("a", "1")])
    began = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        command = pool.submit(one.exec, "echo; sleep 4", on_stdout=lambda _: began.set())
        assert began.wait(60)
        waiting = two.start(**project).id
        with pytest.raises(ReplayboxError, match="QUEUED_PER_CALLER"):
            one.start(**quick)
        assert other.wait(other.start(**quick).id).state == "complete"
        assert (two.get(waiting).state, command.done()) == ("queued", False)
    rig.until(lambda: one.get(waiting).state == "running", pause=0.02)
    last = one.start(**quick).id
    rig.until(lambda: one.get(waiting).checkpoints, pause=0.02)
    assert one.get(last).state == "queued"
    two.cancel(waiting)
    assert one.wait(last).state == "complete"


def test_either_server_answers_for_the_archive(callers, project, outcome, unbroken, tmp_path):
    one, two = callers()
    one.sync(claude_dir=project["claude_dir"])
    assert two.search("waited") == one.search("waited") != []
    (tmp_path / "projects").mkdir()
    job = two.start(**project | {"claude_dir": tmp_path}, archived=True).id
    assert one.prune("all").sessions == 1
    assert two.search("waited") == []
    assert outcome(two, job) == unbroken


def test_one_command_copies_an_embedded_store(cluster, cli, project, outcome, unbroken):
    with Client() as embedded:
        embedded.sync(claude_dir=project["claude_dir"])
        embedded.update_session("latest", add_tags=["kept"])
        finished = embedded.wait(embedded.start(**project).id).id
        assert "Stop it" in cli("store", "copy", env=cluster.env, expect=2).stderr
        unfinished = embedded.start(**project).id
        rig.until(lambda: embedded.get(unfinished).checkpoints, pause=0.02)
    copy = ("store", "copy", "--owner", "zoe")
    assert "New jobs: 2," in cli(*copy, env=cluster.env).stdout
    token = cli("token", "create", "zoe", env=cluster.env).stdout.strip()
    with cluster.servers[1].client(token) as client:
        assert outcome(client, finished) == unbroken
        assert [each.tags for each in client.sessions()] == [("kept",)]
        client.resume(unfinished)
        assert outcome(client, unfinished) == unbroken
        assert "New jobs: 0," in cli(*copy, env=cluster.env).stdout
        assert client.get(unfinished).state == "complete"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("database_url", "postgresql://test:dummy-password@127.0.0.1:{port}/none"),
        ("blobs_url", "s3://replaybox-absent"),
        ("temporal", "127.0.0.1:{port}"),
    ],
)
def test_a_worker_names_the_setting_that_leads_nowhere(cluster, cli, key, value):
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        wrong = {key: value.format(port=unheard.getsockname()[1])}
        if key == "blobs_url":
            wrong["blobs_endpoint"] = f"http://127.0.0.1:{unheard.getsockname()[1]}"
        said = cli("worker", env=cluster.env | variables(wrong), expect=1).stderr
    assert f"REPLAYBOX_{key.upper()}" in said
    assert "dummy-password" not in said
