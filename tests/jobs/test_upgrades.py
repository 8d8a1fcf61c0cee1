"""A job keeps its event numbers when the service is upgraded, and is not reused after that."""

import pytest

from replaybox.client import BadInputError, Client
from replaybox.logs.kinds import ALL_KINDS
from tests.logbuilder import Log

ROOT = "/home/dev/app"


@pytest.fixture
def client():
    with Client() as opened:
        yield opened


def start(client, **options):
    return client.wait(client.start(source_roots=[ROOT], **options).id).id


def test_a_job_resumes_and_answers_under_the_kinds_that_it_began_with(client, home, monkeypatch):
    log = Log(ROOT).prompt("Start").write("a", "1\n").prompt("Go on").bash("cp /tmp/seed b")
    log.bash("echo 2 >> a").save(home / ".claude")
    with monkeypatch.context() as older:
        older.setattr("replaybox.jobs.recoveries.ALL_KINDS", ALL_KINDS - {"prompt"})
        old = start(client, stop_on_halt=True)
    new = start(client, stop_on_halt=True)
    assert [client.report(job)["halt"]["event"] for job in (old, new)] == [1, 3]

    assert client.wait(client.resume(old, skip=[1]).id).state == "complete"
    assert [step.tool for step in client.steps(old)] == ["Write", "Bash", "Bash"]
    assert client.read_file(old, f"{ROOT}/a", step=2).content == b"1\n2\n"


def test_a_job_that_counts_an_unknown_kind_is_refused(client, home, monkeypatch):
    Log(ROOT).write("a", "1\n").save(home / ".claude")
    monkeypatch.setattr("replaybox.jobs.recoveries.ALL_KINDS", ALL_KINDS | {"Teleport"})
    with pytest.raises(BadInputError, match=r"newer replaybox.*Teleport"):
        start(client)


def test_reuse_ends_with_an_upgrade(client, home, monkeypatch):
    Log(ROOT).write("a", "1\n").save(home / ".claude")
    first = start(client, reuse=True)
    assert start(client, reuse=True) == first
    monkeypatch.setattr("replaybox.jobs.recoveries.engine_revision", lambda: "later")
    assert start(client, reuse=True) != first
