"""Managing the recorder's snapshots, and keeping them on a server."""

import json
import os
import random
import shutil
import subprocess
from contextlib import closing

import pytest
from click.testing import CliRunner

from replaybox.cli import main
from replaybox.client import Client
from replaybox.client._snapshots import Joined, apply
from replaybox.recorder import snapshots
from replaybox.store.check import check
from replaybox.store.store import open_store
from tests.api.served import eventually, served
from tests.conftest import PROGRAMS

SECRET = b"KEY=never-leaves\n"
LOGO = random.Random(1).randbytes(300_000)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("server"), quota_per_caller=10_000_000) as running:
        yield running


@pytest.fixture
def store(home, claude, monkeypatch):
    monkeypatch.setenv("REPLAYBOX_HOME", str(home / "store"))
    return home / "store"


@pytest.fixture
def remote(server, store):
    with Client(server.address) as client:
        yield client
        client.delete_snapshots(client.snapshots())
    assert held(server) == b""


@pytest.fixture
def app(tmp_path, store):
    subprocess.run(["git", "init", "-q", "--template=", app := tmp_path / "app"], check=True)
    (app / ".gitignore").write_text(".env\n")
    (app / ".env").write_bytes(SECRET)
    (app / "logo.png").write_bytes(LOGO)
    (app / "link").symlink_to("logo.png")
    (app / "empty").touch(0o750)
    (app / "src").mkdir()
    (app / "src" / os.fsdecode(b"caf\xe9.py")).write_text("one\n")
    return app


def run(*words, expect=0):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == expect, done.output
    return done.output


def take(store, app, **files):
    for name, data in files.items():
        (app / name).write_bytes(data)
    return snapshots.take(store, app, "work")


def trees(client, store, app):
    joined, tree, found = Joined(client._connection, store, str(app)), {}, {}
    for snapshot, changes in joined.changes():
        apply(tree, changes)
        found[snapshot.id] = dict(tree)
    for entry in tree.values():
        assert entry.kind != "file" or len(joined.read(entry.digest)) == entry.size
    return found


def lapse_claims(server):
    with closing(open_store(server.home)) as store, store.database.write() as connection:
        connection.run("UPDATE uploads SET claimed = 0")


def held(server):
    """All the content on the server, whose store must be sound."""
    with closing(open_store(server.home)) as store:
        assert check(store, lambda _: ((), ())).faults == []
        blobs = [blob for pack in store.packs.listing() for blob in store.uploads.within(pack.name)]
        return b"".join(map(store.uploads.read, blobs))


def test_a_new_machine_gets_every_snapshot_but_no_ignored_file(server, remote, store, app):
    taken = [take(store, app), take(store, app, a=b"first")]
    assert "Snapshots sent: 2." in run("archive", "sync", "--server", server.address)
    shutil.rmtree(app / "src")
    (app / ".gitignore").unlink()  # which does not make .env public
    taken.append(take(store, app, src=b"now a file"))
    released = [PROGRAMS / "replaybox", "hook", store / "hook", "--server", server.address]
    with subprocess.Popen(released) as hook:  # it sends only logs, and then rests
        eventually((store / "hook" / "last.json").exists)
        hook.terminate()
    assert json.loads((store / "hook" / "last.json").read_text())["error"] == ""
    assert [remote.sync().snapshots for _ in range(2)] == [1, 0]
    assert SECRET not in held(server)
    true = {each.id: snapshots.tree(each) for each in taken}
    true[taken[2].id][".env"] = true[taken[1].id][".env"]
    public = {id: {p: e for p, e in tree.items() if p != ".env"} for id, tree in true.items()}
    assert trees(remote, store / "new", app) == public

    assert [remote.sync(send_ignored=ask).snapshots for ask in (True, True, False)] == [1, 0, 0]
    snapshots.delete(store, app, [taken[1].id])
    assert trees(remote, store, app) == true | {taken[1].id: public[taken[1].id]}
    snapshots.delete(store, app)
    assert trees(remote, store, app) == public | {taken[2].id: true[taken[2].id]}
    first = remote.snapshots(app / "src")[0]
    assert (first.local, first.on_server, first.left_out) == (False, True, {".env": "unsent"})
    assert "0 on this machine, 3 on the server" in run("snapshots", "--server", server.address)


@pytest.mark.parametrize("asked", [[], ["--send-ignored"]])
def test_a_new_machine_recovers_from_the_server_alone(server, remote, store, app, home, asked):
    there, target = ("--server", server.address), app.with_name("back")
    script = "git add -A && git -c user.name=A -c user.email=a@b.c commit -qm First"
    subprocess.run(script, shell=True, cwd=app, check=True)
    head = (app / ".git" / "HEAD").read_text().split()[1]
    commit = (app / ".git" / head).read_text()
    take(store, app, notes=b"by hand")
    shutil.rmtree(app)
    take(store, app)
    assert "Snapshots sent: 2." in run("archive", "install", *there, *asked)
    assert ("--send-ignored" in (home / ".claude" / "settings.json").read_text()) == bool(asked)
    shutil.rmtree(store)
    shutil.rmtree(home / ".claude")
    said = run("recover", "--source-root", app, "--target", target, *there)
    assert [(target / name).read_bytes() for name in ("logo.png", "notes")] == [LOGO, b"by hand"]
    assert subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=target, text=True) == commit
    assert ((target / ".env").exists(), "lack .env" in said) == (bool(asked), not asked)
    for job in list(remote.recoveries()):
        remote.delete(job.id)
    lapse_claims(server)


def test_deleting_reaches_both_places_and_nothing_comes_back(server, remote, store, app):
    there = "--server", server.address
    taken = [take(store, app, a=b"version %d" % number) for number in range(3)]
    remote.sync()
    assert "Add --yes" in run("snapshots", "delete", app, *there, expect=2)
    run("snapshots", "delete", app, "--id", taken[0].id[:8].upper(), "--yes", *there)
    run("snapshots", "delete", app / "logo.png", "--yes", *there)
    assert "No snapshot" in run("snapshots", "delete", app / "lgoo.png", "--yes", expect=2)
    run("snapshots", "exclude", app / "logo.png")
    taken.append(take(store, app, a=b"version 3"))
    assert remote.sync().snapshots == 1
    content = held(server)
    assert [b"version %d" % n in content for n in range(4)] == [False, True, True, True]
    assert LOGO[:99] not in content
    for where in (store, store / "new"):
        found = trees(remote, where, app)
        assert list(found) == [each.id for each in taken[1:]]
        assert all("logo.png" not in tree and "link" in tree for tree in found.values())

    cut = remote.snapshots()[1].time.isoformat()
    assert "Deleted snapshots: 1." in run("archive", "prune", "--older-than", cut, "--yes", *there)
    assert "would be left" in run("archive", "reset", *there, expect=2)
    assert "Deleted snapshots: 2." in run("archive", "reset", "--yes", *there)
    assert (remote.sync().snapshots, remote.snapshots(), held(server)) == (0, [], b"")


def test_a_servers_quota_thins_and_one_project_stops_no_other(server, remote, store, app):
    chance, huge = random.Random(2), app.with_name("huge")
    taken = [take(store, app, data=chance.randbytes(250_000)) for _ in range(5)]
    run("snapshots", "protect", taken[0].id)
    huge.mkdir()
    take(store, huge, data=chance.randbytes(11_000_000))
    said = run("archive", "sync", "--server", server.address, expect=1)
    assert f"{huge} were sent. This would take you past your quota" in said
    run("snapshots", "exclude", huge)
    assert (remote.sync().snapshots, remote.sync().unsent) == (0, ())
    assert list(trees(remote, store / "new", app)) == [taken[0].id, taken[-1].id]


def test_a_sync_mends_what_the_server_has_damaged(server, remote, store, app):
    digest = snapshots.tree(take(store, app))["logo.png"].digest
    remote.sync()
    (pack,) = (server.home / "packs" / "uploads").iterdir()
    pack.chmod(0o600)
    pack.write_bytes(pack.read_bytes().replace(LOGO[50:60], bytes(10)))
    with pytest.raises(snapshots.DamageError):
        Joined(remote._connection, store / "new", str(app)).read(digest)
    remote.sync()
    assert Joined(remote._connection, store / "new", str(app)).read(digest) == LOGO
    lapse_claims(server)


def test_snapshots_are_managed_with_no_server(store, app):
    assert "No snapshots" in run("snapshots")
    assert "no snapshots of" in run("snapshots", "list", app, expect=2)
    run("snapshots", "exclude", app / "src")
    first = take(store, app)
    assert "src: you excluded it" in run("snapshots", "list", app)
    assert "is excluded" in run("snapshots", "include", app / "src" / "x", expect=2)
    assert "not a pattern" in run("snapshots", "exclude", app / "*.png", expect=2)
    assert "recorded again" in run("snapshots", "include", f"{app}/src/")
    assert "src" in snapshots.tree(take(store, app))
    assert "of 2.0 GB" in run("snapshots", "quota", " 2 gb")
    run("snapshots", "quota", "5", expect=2)
    listed = json.loads(run("snapshots", "--json", "list", app))
    assert (listed["quota"], listed["excluded"], len(listed["snapshots"])) == (2 * 10**9, [], 2)
    assert listed["snapshots"][0]["id"] == first.id
    assert "faults: 0" in run("store", "check")
    assert not (store / "store.db").exists()


@pytest.mark.parametrize("remedy", [("archive", "reset"), ("snapshots", "delete", "app")])
def test_snapshots_that_cannot_be_read_are_reported_and_can_be_deleted(
    store, app, remedy, monkeypatch
):
    monkeypatch.chdir(app.parent)
    with open(take(store, app).journal, "r+b") as journal:
        journal.write(bytes(64))
    assert "faults: 1" in run("store", "check", expect=1)
    run("snapshots")
    run(*remedy, "--yes")
    run("store", "check")
    assert snapshots.projects(store) == []
