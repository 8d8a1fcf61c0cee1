"""Damaged bytes are never used, and are sent again while the client has them."""

import os
import time

import pytest

from replaybox.client import Client
from replaybox.core.compression import zstd
from replaybox.store import scrub
from replaybox.store.errors import StoreError
from replaybox.store.garbage import collect
from replaybox.store.uploads import Blob
from tests.api.served import served
from tests.logbuilder import Log
from tests.store.test_upkeep import create, faults, name, overwrite, send

ROOT = "/home/dev/app"


def flip(pack, at):
    before, data = pack.stat(), bytearray(pack.read_bytes())
    data[at] ^= 1
    pack.write_bytes(data)
    os.utime(pack, ns=(before.st_atime_ns, before.st_mtime_ns))


def recovered(client, folder, **options):
    job = client.wait(client.start(source_roots=[ROOT], no_bash=True, **options).id)
    client.download(job.id, target=folder)
    return {path.name: path.read_text() for path in folder.iterdir()}


@pytest.mark.parametrize("packed", [False, True])
def test_a_damaged_upload_is_refused_asked_for_and_mended(store, reopen, folder, packed):
    data = os.urandom(200)  # which Zstandard leaves as it is
    blob = Blob(name(data), len(data), zstd.compress(data) if packed else data, packed)
    store.uploads.add("ann", [blob])
    create(store, data)
    overwrite(store, folder, data, bytes([data[0] ^ 1]) + data[1:])
    with reopen() as other:
        old = other.uploads.find("ann", [blob.hash])[blob.hash]
        with pytest.raises(StoreError, match="damaged"):
            other.uploads.read(old)
        assert other.uploads.locate("ann", [blob.hash]) == {}
        send(other, data)
        collect(other)
        assert (other.uploads.read(old), faults(other)) == (data, [])
        assert len(other.packs.listing()) == 1


def test_rot_that_leaves_no_trace_is_found_within_a_week(local, folder, monkeypatch):
    send(local, b"right")
    listing = local.packs.listing()
    monkeypatch.setattr(local.packs, "listing", lambda _="": listing)
    flip(next(folder.rglob("*.pack")), -1)
    assert scrub.scrub(local, "ann") == set()
    later = time.time_ns() + 8 * 86_400 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    assert scrub.scrub(local, "ann") == {name(b"right")}


@pytest.mark.parametrize("place", ["uploads", "jobs"])
def test_a_recovery_is_right_after_a_bit_flips(home, folder, tmp_path, place):
    Log(ROOT).write("a", "balance = 1000").save(home / ".claude")
    with Client() as client:
        recovered(client, tmp_path / "first", reuse=True)
        for pack in (folder / "packs" / place).rglob("*.pack"):
            pack.write_bytes(pack.read_bytes().replace(b"= 1000", b"= 1001"))
        assert recovered(client, tmp_path / "reused", reuse=True) == {"a": "balance = 1000"}
        assert recovered(client, tmp_path / "new") == {"a": "balance = 1000"}


@pytest.mark.parametrize("harm", ["flipped", "flipped, then grown", "removed"])
def test_a_sync_mends_the_archive(home, folder, tmp_path, local, harm):
    log, wanted = Log(ROOT).prompt("Fix the balance").write("a", "one"), {"a": "one"}
    path = log.save(home / ".claude")
    with Client() as client:
        client.sync()
        (pack,) = folder.rglob("*.pack")
        time.sleep(0.02)  # a tick of the clock that stamps files
        pack.unlink() if harm == "removed" else flip(pack, -30)
        if "grown" in harm:
            log.write("b", "two").save(home / ".claude")
            wanted["b"] = "two"
        assert client.archive_status().waiting == 1
        assert not client.search("balance")
        client.sync()
        assert client.search("balance")
        assert (client.archive_status().waiting, client.archive_status().files) == (0, 1)
        path.unlink()
        assert recovered(client, tmp_path / "out", archived=True) == wanted
    assert faults(local) == []


def test_another_projects_damaged_log_does_not_hold_up_a_servers_archive(home, tmp_path):
    with served(tmp_path, warm_containers=0) as server, Client(server.address) as client:
        other = Log("/home/dev/other").write("x", "x").save(home / ".claude")
        client.sync()
        flip(next(server.home.rglob("*.pack")), -30)
        other.unlink()
        own = Log(ROOT).write("a", "one").save(home / ".claude")
        client.sync()
        own.unlink()
        assert recovered(client, tmp_path / "out", archived=True) == {"a": "one"}
