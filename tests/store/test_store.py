import hashlib
import random
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from replaybox.core.errors import BadInputError
from replaybox.core.tree import Entry
from replaybox.store.errors import LeaseLostError, StoreError
from replaybox.store.manifests import Manifests
from replaybox.store.records import Checkpoint
from replaybox.store.states import Move, State
from replaybox.store.store import open_store
from replaybox.store.tokens import Tokens
from replaybox.store.uploads import Blob


def blob(data):
    return Blob(hashlib.sha256(data).hexdigest(), len(data), data)


def queue(store, owner="ann", request_id=""):
    fields = {"kind": "test", "fingerprint": "", "spec": b"", "status": b"", "inputs": b""}
    return store.records.create(owner=owner, request_id=request_id, holder="h", **fields)[0]


def start(store):
    return store.records.write(queue(store), move=Move.START)


def test_owners_share_neither_blobs_nor_jobs_nor_request_ids(store):
    secret = blob(b"secret")
    store.uploads.add("ann", [secret])
    job = queue(store, "ann", "same")
    assert list(store.uploads.locate("ann", [secret.hash])) == [secret.hash]
    assert store.uploads.locate("bob", [secret.hash]) == {}
    assert store.records.matching("bob", "test", job.id, 5) == []
    assert queue(store, "ann", "same").id == job.id != queue(store, "bob", "same").id


def test_chunks_read_as_one_seekable_file(store):
    blobs = [blob(data) for data in (b"one\ntw", b"", b"o\n", b"one\ntw")]
    store.uploads.add("ann", blobs)
    found = store.uploads.locate("ann", [each.hash for each in blobs])
    file = store.uploads.open([found[each.hash] for each in blobs])
    assert list(file) == [b"one\n", b"two\n", b"one\n", b"tw"]
    file.seek(-9, 2)
    assert file.read(4) == b"wo\no"


def test_a_runner_that_was_replaced_cannot_commit(store):
    records = store.records
    old = start(store)
    waiting = records.write(records.write(old, move=Move.INTERRUPT), move=Move.RESUME)
    new = records.write(waiting, move=Move.START)
    with pytest.raises(LeaseLostError):
        records.write(old, checkpoint=Checkpoint(1, 5, "old", "", b"/", 0))
    records.write(new, checkpoint=Checkpoint(1, 5, "new", "", b"/", 0))
    assert [each.manifest for each in records.checkpoints(new.id, 0, 9)] == ["new"]


@pytest.mark.parametrize("move", list(Move))
def test_nothing_leaves_complete(store, move):
    job = store.records.write(start(store), move=Move.FINISH)
    with pytest.raises(LeaseLostError):
        store.records.write(job, move=move)
    assert store.records.get(job.id).state == State.COMPLETE


def test_contents_last_from_their_commit_until_deletion(store, reopen, folder):
    job = start(store)
    with closing(store.content(job.id)) as content:
        kept = content.put(b"kept")
        store.records.write(job, pack=content.seal())
        dropped = content.put(b"dropped")
        assert content.get(dropped) == b"dropped"
    with reopen() as other:
        assert other.content(job.id).get(kept) == b"kept"
        assert dropped not in other.content(job.id)
    assert {stat.S_IMODE(p.stat().st_mode) for p in (folder, *folder.rglob("*"))} <= {0o600, 0o700}
    store.delete(job)
    assert store.records.packs(job.id) == store.packs.listing() == []


def test_changed_bytes_are_never_returned(local, folder):
    content = local.content(start(local).id)
    digest = content.put(b"right")
    (pack,) = folder.rglob("*.pack")
    pack.write_bytes(pack.read_bytes().replace(b"right", b"wrong"))
    assert content.get(digest) == b"right"  # from memory
    for number in range(9):
        content.put(bytes([number]) * (1 << 20))
    with closing(content), pytest.raises(StoreError, match="damaged"):
        content.get(digest)


def test_every_tree_of_a_chain_loads_and_small_changes_store_little(store):
    chance = random.Random(1)
    content = store.content(start(store).id)
    manifests = Manifests(content)
    tree = {f"/p/{n}\udcff": Entry("file", 0o644, n, 1, "0" * 64) for n in range(500)}
    history = []
    for step in range(60):
        del tree[chance.choice(list(tree))]
        tree[chance.choice(list(tree))] = Entry("link", 0o777, -step, target="\udcfe")
        history.append((manifests.save(tree), dict(tree)))
        if step == 30:
            manifests = Manifests(content)
            manifests.load(history[-1][0])
    for digest, expected in history:
        assert Manifests(content).load(digest) == expected
    sizes = [len(content.get(digest)) for digest, _ in history]
    assert sum(size > 300 for size in sizes) == 3
    content.close()


def test_a_holder_is_alive_until_it_closes(local, folder):
    with closing(open_store(folder)) as other:
        assert local.presence.alive(other.presence.name)
        assert other.presence.alive(local.presence.name)
    assert not local.presence.alive(other.presence.name)


def test_a_newer_store_is_refused(store, reopen):
    with store.database.write() as connection:
        connection.run("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(StoreError, match="Upgrade replaybox"):
        reopen()


def test_blobs_of_any_size_read_back_from_any_place_in_a_pack(store, reopen):
    chance, job = random.Random(2), start(store)
    sizes = [0, 1, (1 << 20) - 19, 5, 1 << 20, 3 << 20, 7 << 20, 0, 2]
    with closing(store.content(job.id)) as content:
        blobs = {content.put(data): data for data in map(chance.randbytes, sizes)}
        assert {digest: content.get(digest) for digest in blobs} == blobs
        store.records.write(job, pack=content.seal())
    with reopen() as other:
        assert {digest: other.content(job.id).get(digest) for digest in blobs} == blobs


def test_of_rivals_for_a_job_a_request_id_or_a_token_name_one_wins(store, reopen):
    job = queue(store)

    def compete(_):
        won = set()
        with reopen() as own:
            with suppress(LeaseLostError):
                won.add(own.records.write(job, move=Move.START).state)
            with suppress(BadInputError):
                won.add(Tokens(own.database).create("ann")[:4])
            return queue(own, request_id="same").id, won

    with ThreadPoolExecutor(4) as pool:
        ids, wins = zip(*pool.map(compete, range(4)), strict=True)
    assert len(set(ids)) == 1
    assert sorted(prize for won in wins for prize in won) == ["rbx_", "running"]


@pytest.mark.parametrize("name", ["", "store.db"])
def test_an_unusable_folder_names_the_setting(folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("something else\n" * 100)
    with pytest.raises(StoreError, match="REPLAYBOX_HOME"):
        open_store(folder)
