"""Files that a client in the service's own process hands over."""

import errno
import hashlib
import os
import random
from contextlib import closing

import pytest

from replaybox.core import chunks
from replaybox.core.chunks import CHUNK_BYTES, Hasher
from replaybox.store import intake
from replaybox.store.errors import StoreError
from replaybox.store.garbage import collect
from replaybox.store.intake import FileIntake
from replaybox.store.store import open_store

DATA = random.Random(1).randbytes(9 * CHUNK_BYTES + 77)


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "_PACK_BYTES", 3 * CHUNK_BYTES)
    monkeypatch.setattr(chunks, "_TASK_BYTES", chunks._READ_BYTES)
    monkeypatch.setattr(chunks, "_TICK_NS", -(10**9))
    with closing(open_store(tmp_path / "store")) as opened:
        yield opened


def hashed(folder, **files):
    for name, data in files.items():
        (folder / name).write_bytes(data)
    with closing(Hasher()) as hasher:
        return hasher.results([folder / name for name in [*files, "absent"]])


def taken(store, files):
    counted = []
    kept = FileIntake(store, store.packs, "me").take(files, counted.append)
    collect(store)
    found = store.uploads.find("me", [name for file in kept for name, _ in file.chunks])
    return {
        file.path.name: b"".join(store.uploads.read(found[name]) for name, _ in file.chunks)
        for file in kept
    }


def packs(tmp_path):
    return {path: path.stat().st_size for path in tmp_path.glob("store/packs/uploads/*")}


@pytest.mark.parametrize("kernel_copies", [True, False])
def test_only_what_the_store_lacks_is_copied(store, tmp_path, monkeypatch, kernel_copies):
    if not kernel_copies:
        monkeypatch.delattr(os, "copy_file_range", raising=False)
    files = {"a": DATA, "copy": DATA, "same": bytes(3 * CHUNK_BYTES), "empty": b""}
    first = hashed(tmp_path, **files)
    assert first[0].chunks[-1] == (hashlib.sha256(DATA[-77:]).hexdigest(), 77)
    assert taken(store, first) == files
    before = sum(packs(tmp_path).values())
    assert 0 < before - len(DATA) - CHUNK_BYTES < 100

    assert taken(store, hashed(tmp_path, a=DATA + b"more")) == {"a": DATA + b"more"}
    assert sum(packs(tmp_path).values()) - before < 100


def test_a_file_that_changes_after_hashing_is_never_kept_under_its_old_hash(store, tmp_path):
    files = hashed(tmp_path, grown=DATA, rewritten=DATA[1:], cut=DATA[2:], gone=DATA[3:])
    (tmp_path / "grown").write_bytes(DATA + b"more")
    (tmp_path / "rewritten").write_bytes(DATA[1:-1] + b"?")
    os.utime(tmp_path / "rewritten", (1, 1))
    os.truncate(tmp_path / "cut", CHUNK_BYTES + 5)
    (tmp_path / "gone").unlink()
    assert taken(store, files) == {"grown": DATA}
    held = store.uploads.find("me", [name for file in files for name, _ in file.chunks])
    assert not store.uploads.verify(held.values())


def test_damaged_and_lost_packs_are_mended(store, tmp_path):
    files = hashed(tmp_path, a=DATA)
    taken(store, files)
    damaged, lost, *_ = sorted(sizes := packs(tmp_path), key=sizes.get, reverse=True)
    damaged.write_bytes(bytes(sizes[damaged]))
    lost.unlink()
    assert taken(store, files) == {"a": DATA}


def test_a_failed_sync_records_nothing_and_leaves_no_pack(store, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr("replaybox.store.packs.sync", full)
    with pytest.raises(StoreError, match="is full"):
        taken(store, files := hashed(tmp_path, a=DATA))
    assert not packs(tmp_path) and not store.uploads.find("me", dict(files[0].chunks))
