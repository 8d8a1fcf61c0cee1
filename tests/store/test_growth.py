"""Jobs share what they have in common, working data expires, and a server has a quota."""

import os
import subprocess
import time

import pytest

from replaybox.client import BadInputError, Client, ReplayboxError
from replaybox.client._undo_edits import Edit, apply_edits
from replaybox.client._undo_saves import Saves
from replaybox.jobs.service import tidy
from replaybox.settings import Settings
from replaybox.store.garbage import collect
from tests.api.served import served
from tests.logbuilder import Log
from tests.store.test_upkeep import create, faults, send

ROOT = "/home/dev/app"
DAY = 86_400


def weight(folder):
    return sum(pack.stat().st_size for pack in folder.rglob("*.pack"))


def pass_days(monkeypatch, days):
    later = time.time_ns() + days * DAY * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    monkeypatch.setattr(time, "time", lambda: later / 1e9)


def test_shared_content_is_stored_once_and_lasts_as_long_as_any_job(store, reopen):
    blobs, jobs = [os.urandom(600_000), b"small", b""], []
    for _ in range(2):
        send(store, b"log")
        jobs.append(create(store, b"log"))
        content = store.content(jobs[-1].id)
        content.sharing = True
        digests = list(map(content.put, blobs))
        assert list(map(content.get, digests)) == blobs
        store.records.write(jobs[-1], pack=content.seal())
    assert sum(len(store.uploads.within(pack.name)) for pack in store.packs.listing()) == 5
    assert [pack.length for job in jobs for pack in store.records.packs(job.id)] == [0, 0]
    store.delete(jobs[0])
    collect(store)
    with reopen() as other:
        assert (list(map(other.content(jobs[1].id).get, digests)), faults(other)) == (blobs, [])
    store.delete(jobs[1])
    collect(store)
    assert store.packs.listing() == []


@pytest.mark.parametrize("use", ["folder", "bundle", "commits"])
def test_a_repository_is_not_stored_again(home, folder, tmp_path, local, use):
    repo = tmp_path / "app"
    repo.mkdir()
    for number in range(10):
        (repo / f"{number}.bin").write_bytes(os.urandom(300_000 if number < 2 else 50_000))
    subprocess.run(
        "git init -q && git config user.name A && git config user.email a@example.org && "
        "git add . && git commit -qm first && git bundle create -q ../app.bundle --all",
        shell=True,
        cwd=repo,
        check=True,
        env=os.environ | {f"GIT_{who}_DATE": "1500000000 +0000" for who in ("AUTHOR", "COMMITTER")},
    )
    log, weights = Log(str(repo)), []
    with Client() as client:
        for turn in range(2):
            log.write(f"new{turn}", "text").save(home / ".claude")
            if use == "commits":
                assert client.plan_commits(repo).slices
            else:
                baseline = repo if use == "folder" else tmp_path / "app.bundle"
                job = client.wait(client.start(source_roots=[repo], baseline=baseline).id)
                client.download(job.id, target=tmp_path / f"out{turn}")
                assert (tmp_path / f"out{turn}/0.bin").read_bytes() == (repo / "0.bin").read_bytes()
            weights.append(weight(folder))
    assert weights[1] - weights[0] < 100_000 < 1_000_000 < weights[0]
    assert faults(local) == []


def test_only_idle_working_jobs_expire_without_a_server(home, local, monkeypatch):
    Log(ROOT).write("a", "1").save(home / ".claude")
    with Client() as client:

        def start(author, **options):
            job = client.start(source_roots=[ROOT], dry_run=True, author=author, **options)
            return client.wait(job.id).id

        client.sync()
        asked = start("A <a@a>", reuse=True)
        idle, used, adopted = (start(f"{x} <a@a>", reuse=True, working=True) for x in "BCD")
        assert b"".join(client.analyze(source_roots=[ROOT]))
        (command,) = {job.id for job in client.recoveries()} - {asked, idle, used, adopted}
        pass_days(monkeypatch, 1)
        assert start("A <a@a>", reuse=True, working=True) == asked
        assert start("C <a@a>", reuse=True, working=True) == used
        assert start("D <a@a>", reuse=True) == adopted
        pass_days(monkeypatch, 2)
        assert set(tidy(local, Settings(), embedded=True)) == {idle, command}
        pass_days(monkeypatch, 400)
        assert tidy(local, Settings(), embedded=True) == [used]
        assert client.archive_status().files == 1


def test_an_old_save_loses_its_contents_but_is_remembered(tmp_path, monkeypatch):
    def save(name):
        return apply_edits(saves, tmp_path, [Edit(name, (0, b""), (0o100644, b"new"))]).save

    saves = Saves()
    old, abandoned = save("a"), saves.reserve()
    pass_days(monkeypatch, 20)
    recent = save("b")
    pass_days(monkeypatch, 11)
    newest = save("c")
    assert {path.parent.name for path in saves.home.rglob("contents")} == {recent, newest}
    assert not (saves.home / "undo" / abandoned).exists()
    assert [each.id for each in saves.standing(tmp_path)] == [old, recent, newest]
    with pytest.raises(BadInputError, match="kept for 30 days"):
        saves.side(saves.get(old), saves.get(old).files["a"].new)


def test_a_caller_past_the_quota_is_refused_and_can_make_room(home, tmp_path):
    def recover(client, size):
        Log(ROOT, session="s").prompt(os.urandom(size).hex()).write("a", "1").save(home / ".claude")
        return client.wait(client.start(source_roots=[ROOT], no_bash=True).id)

    with served(tmp_path, quota_per_caller="1MB", warm_containers=0) as server:
        ann, bob = (Client(server.address, token=server.token(name)) for name in ("ann", "bob"))
        with ann, bob:
            first = recover(ann, 600_000)
            with pytest.raises(ReplayboxError, match="quota of 1,000,000 bytes") as refused:
                recover(ann, 600_000)
            assert refused.value.reason == "QUOTA_EXCEEDED"
            assert recover(bob, 600_000).state == "complete"
            assert recover(ann, 200_000).state == "complete"  # the refused half is not counted
            ann.delete(first.id)
            assert recover(ann, 600_000).state == "complete"
