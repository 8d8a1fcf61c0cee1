from contextlib import closing

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from replaybox.archive.archive import Archive, tidy_indexes
from replaybox.archive.files import Files
from replaybox.archive.queries import Filter
from replaybox.settings import load_settings
from replaybox.store.archive import Edition
from replaybox.store.check import check
from replaybox.store.garbage import collect
from tests.archive.samples import finished

PATH = b"projects/app/aaaa1111-0000-4000-8000-000000000000.jsonl"
changes = st.tuples(st.integers(0, 30), st.text("ab", max_size=12), st.sampled_from([4, 7]))


def send(store, owner, data, chunk_bytes=4096):
    chunks = store.uploads.add_bytes(owner, data, chunk_bytes)
    Files(store, owner).add([Edition.of(PATH, chunks, 1)])


@settings(max_examples=12, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(changes, min_size=3, max_size=6))
def test_all_that_a_log_ever_held_is_kept_once(store, steps):
    files, data, states = Files(store, "zoe"), b"", []
    for keep, added, chunk_bytes in steps:
        states.append(data := data[:keep] + added.encode())
        send(store, "zoe", data, chunk_bytes)
        collect(store)
    held = []
    for edition in files.rows.editions():
        with closing(files.open(edition)) as stream:
            held.append(stream.read())
    longest = {s for s in states if not any(o != s and o.startswith(s) for o in states)}
    assert sorted(held) == sorted(longest)
    assert check(store, lambda _: ((), ())).faults == []
    files.rows.delete(files.rows.editions())
    collect(store)
    assert store.packs.listing() == []


def test_an_index_forgets_what_another_server_pruned(store, folder):
    for owner in ("zoe", "kim"):
        send(store, owner, b"".join(finished().lines()))
        archive = Archive(store, load_settings(), owner, lambda: True)
        assert archive.mark("latest", ["b", "a"], [], owner).tags == ("a", "b")
        assert archive.search("login", Filter(), "", 5, 0)
    rows = Files(store, "zoe").rows
    rows.delete(rows.editions())
    tidy_indexes(store, load_settings(), lambda: True)
    assert (len(list(folder.glob("index/*.db"))), rows.tags()) == (1, {})
    assert archive.session("latest").outline.note == "kim"
