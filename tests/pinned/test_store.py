"""A store that the release wrote gives the answers that the release gave. See make_store.py."""

import json
import sqlite3
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from replaybox.store.packs import MAGIC
from replaybox.store.store import open_store
from tests.pinned import answers

HERE = Path(__file__).parent
JOBS = json.loads((HERE / "store.json").read_text())


@pytest.fixture(autouse=True)
def store(home, tmp_path, monkeypatch):
    with tarfile.open(HERE / "store.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.setenv("REPLAYBOX_HOME", str(tmp_path / "store"))
    monkeypatch.setenv("TZ", "UTC")
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "UTC")  # it caches its first answer


def check_commits(address, job, result):
    if "commits" in job:
        head = result["commits"][-1].split()[0]
        assert answers.describe_commits(address, job["id"], head) == job["commits"]


@pytest.mark.parametrize("name", JOBS)
def test_a_job_answers_as_it_did(name):
    job = JOBS[name]
    with answers.serve() as (address, client):
        assert client.get(job["id"]).state == job["state"]
        assert answers.describe_files(client, job["id"], checkpoint=1) == job["checkpoint"]
        if "stored" in job:
            assert answers.describe_job(client, job["id"]) == job["stored"]
        if job["state"] == "complete":
            check_commits(address, job, job["stored"])


@pytest.mark.parametrize("name", [name for name in JOBS if "resumed" in JOBS[name]])
def test_a_stopped_job_resumes_to_the_same_result(name, cli):
    job = JOBS[name]
    cli("resume", job["id"], "--on-halt", "resume", "--target", "out")
    with answers.serve() as (address, client):
        assert answers.describe_job(client, job["id"]) == job["resumed"]
        check_commits(address, job, job["resumed"])
    cli("store", "check")


def test_a_stored_loss_is_a_restore_point():
    with answers.serve() as (_, client):
        undone = [p.event for p in client.restore_points(JOBS["loss"]["id"]) if p.undone]
    assert undone == [JOBS["loss"]["stored"]["loss"]]


@pytest.mark.parametrize("name", ["finished", "halted", "loss"])
def test_the_command_reports_on_a_job(name, cli, tmp_path):
    job, verdicts = JOBS[name]["id"], JOBS[name]["stored"]["verdicts"]
    assert "app.js" in cli("report", job).stdout
    report = json.loads(cli("report", job, "--json").stdout)
    assert {path: row["verdict"] for path, row in report["files"].items()} == verdicts
    cli("report", job, "--html", "page.html")
    assert job in (tmp_path / "page.html").read_text()


def test_the_store_is_whole_and_collecting_garbage_keeps_it_so(cli, tmp_path):
    cli("store", "check")
    cli("store", "gc")
    cli("store", "check")
    cli("download", JOBS["finished"]["id"], "--target", "out")
    assert (tmp_path / "out/notes.md").read_bytes() == b"two\n"


def test_recover_file_and_commits_work_beside_the_stored_jobs(cli, tmp_path):
    logs = ["--claude-dir", tmp_path / "logs/finished", "--source-root", "/home/dev/app"]
    assert cli("recover-file", "/home/dev/app/notes.md", *logs).stdout == "two\n"
    cli("download", JOBS["finished"]["id"], "--target", "out")
    plan = cli("commits", "plan", *logs, "--strategy", "prompt", cwd=tmp_path / "out").stdout
    assert len(json.loads(plan)) == len(JOBS["finished"]["commits"]["slices"])


def start_like_finished(client, tmp_path, **options):
    logs = tmp_path / "logs/finished"
    return client.start(
        source_roots=["/home/dev/app"], claude_dir=logs, author=answers.AUTHOR, **options
    ).id


def test_reuse_passes_over_what_the_release_recovered(tmp_path):
    with answers.serve() as (_, client):
        fresh = start_like_finished(client, tmp_path, reuse=True)
        assert fresh != JOBS["finished"]["id"]
        assert start_like_finished(client, tmp_path, reuse=True) == fresh


def test_a_retry_finds_what_the_release_recovered(tmp_path, monkeypatch):
    """It also shows that the test above repeats the stored job's very request."""
    job = JOBS["finished"]["id"]
    with closing(sqlite3.connect(tmp_path / "store/store.db")) as database, database:
        database.execute("UPDATE jobs SET request_id = 'retried' WHERE id = ?", [job])
    monkeypatch.setattr("uuid.uuid4", lambda: "retried")
    with answers.serve() as (_, client):
        assert start_like_finished(client, tmp_path) == job


def test_what_the_release_stored_counts_towards_a_quota(tmp_path):
    packs = list((tmp_path / "store/packs").rglob("*.pack"))
    weight = sum(pack.stat().st_size - len(MAGIC) for pack in packs)
    with closing(open_store(tmp_path / "store", quota=weight + 1)) as opened:
        assert opened.quota.room("local") == 1
