import hashlib
import random

import pytest

from replaybox.core.errors import BadInputError
from replaybox.store.check import check
from replaybox.store.garbage import collect
from replaybox.store.snapshots import Head, Item, SnapshotRows


def add(store, number, changes, base=None, root=b"/app", protect=(), owner="zoe"):
    def item(data):
        chunks = store.uploads.add_bytes(owner, data, 4096)
        return Item("file", 0o644, 1, chunks, hashlib.sha256(data).hexdigest(), b"", False)

    head = Head(str(number), root, number, "" if base is None else str(base), "", b"")
    items = {path: None if data is None else item(data) for path, data in changes.items()}
    SnapshotRows(store.database, owner).add(head, items, [str(each) for each in protect])


def trees(store, owner="zoe"):
    def read(item):
        found = store.uploads.find(owner, [name for name, _ in item.chunks])
        return b"".join(store.uploads.read(found[name]) for name, _ in item.chunks)

    found = {"": {}}
    for head, changes in SnapshotRows(store.database, owner).with_changes():
        merged = found[head.base] | {path: item and read(item) for path, item in changes.items()}
        found[head.key] = {path: data for path, data in merged.items() if data is not None}
    return {int(key): tree for key, tree in found.items() if key}


def faults(store):
    return check(store, lambda _: ((), ())).faults


def test_deleting_any_snapshots_leaves_the_others_whole_and_no_unused_bytes(store):
    chance, true, rows = random.Random(7), {}, SnapshotRows(store.database, "zoe")
    for number in range(14):
        base = chance.choice(sorted(true)[-2:]) if true else None
        before = true.get(base, {})
        changes = {b"%d" % chance.randrange(6): chance.randbytes(9) for _ in range(2)}
        changes |= {path: None for path in before if chance.random() < 0.3}
        add(store, number, changes, base)
        true[number] = {path: data for path, data in (before | changes).items() if data}
    while true:
        gone = chance.sample(sorted(true), min(4, len(true)))
        assert rows.delete([*map(str, gone), "unknown"]) == len(gone)
        true = {number: tree for number, tree in true.items() if number not in gone}
        collect(store)
        assert (trees(store), faults(store)) == (true, [])
        held = check(store, lambda _: ((), ())).blobs
        assert held == len({data for tree in true.values() for data in tree.values()})
    assert store.packs.listing() == []


def test_thinning_spares_the_protected_each_projects_last_and_other_callers(store):
    content = [random.Random(number).randbytes(2000) for number in range(10)]
    add(store, 0, {b"a": content[0]}, root=b"/dormant")
    add(store, 1, {b"a": content[1]}, owner="kim")
    for number in range(2, 10):
        add(store, number, {b"a": content[number]}, number - 1 if number > 2 else None, protect=[3])
    rows = SnapshotRows(store.database, "zoe")
    assert rows.thin(100_000) == 0
    assert rows.thin(15_000) == 4
    assert sorted(trees(store)) == [0, 3, 7, 8, 9]
    rows.thin(1)
    collect(store)
    assert trees(store) == {number: {b"a": content[number]} for number in (0, 3, 9)}
    assert trees(store, "kim") == {1: {b"a": content[1]}}


def test_a_base_must_be_the_callers_own_and_of_the_same_project(local):
    add(local, 1, {b"a": b"one"})
    for other in ({"owner": "kim"}, {"root": b"/other"}):
        with pytest.raises(BadInputError, match="counts from"):
            add(local, 2, {b"a": b"two"}, 1, **other)


@pytest.mark.parametrize(
    ("harm", "fault"),
    [
        ("DELETE FROM snapshots WHERE key = '1'", "counts from 1, which is not stored"),
        ("DELETE FROM snapshot_needs", "does not hold the uploads"),
        ("DELETE FROM uploads", "is not stored"),
        ("UPDATE snapshots SET changes = x'78'", "cannot be decoded"),
    ],
)
def test_check_finds_damage(local, harm, fault):
    add(local, 1, {b"a": b"one"})
    add(local, 2, {b"a": b"two"}, 1)
    with local.database.write() as connection:
        connection.run(harm)
    assert fault in faults(local)[0]
