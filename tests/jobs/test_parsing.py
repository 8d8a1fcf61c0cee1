"""Kept scans, and those of other processes, give the timeline that a plain reading gives."""

import io
import json
import random
import subprocess
import threading
from contextlib import closing, contextmanager
from functools import partial

import pytest

from replaybox.core.errors import LimitError
from replaybox.jobs import parsing
from replaybox.jobs.inputs import InputReader
from replaybox.jobs.model import InputFile, Inputs
from replaybox.logs.limits import LogLimits
from replaybox.logs.scan import Scanner
from replaybox.logs.timeline import read_timeline
from replaybox.store import parsed
from replaybox.store.garbage import collect
from replaybox.store.store import open_store
from replaybox.store.uploads import spend_claims
from tests.logbuilder import Log
from tests.logs.helpers import CORPUS, ROOT


@pytest.fixture
def store(tmp_path):
    with closing(open_store(tmp_path / "store")) as opened:
        yield opened


@pytest.fixture
def taken(monkeypatch):
    """The log of each record that this process scans."""
    names, take = [], Scanner.take
    monkeypatch.setattr(
        Scanner, "take", lambda self, record: (names.append(self.log.name), take(self, record))
    )
    return names


def contents(files, root, **options):
    with closing(read_timeline(files, [root], **options)) as timeline:
        whole = timeline.heads, timeline.damage, timeline.roots, timeline.aliases, timeline.machine
        return list(timeline), list(timeline.calls()), whole


def plain(logs, root=ROOT, **options):
    files = {name: partial(io.BytesIO, data) for name, data in logs.items()}
    return contents(files, root, **options)


def cached(store, logs, root=ROOT, owner="ann", **options):
    files = [
        InputFile(name.encode(), store.uploads.add_bytes(owner, data, 4096))
        for name, data in logs.items()
    ]
    reader = InputReader(store.uploads, owner, Inputs(files), lambda: None)
    return contents(reader.logs(), root, cache=reader.cache(store.folder), **options)


def saved(*logs):
    return {log.name: b"".join(log.lines()) for log in logs}


def busy(root=ROOT, start=0):
    log = Log(root).wait(start).prompt("Go on")
    for number in range(20):
        log.write(f"{number}.txt", f"{number}\n").bash("ls", "listed")
    return log


def shelved(store):
    return sorted((store.folder / "parsed").iterdir())


def test_logs_that_grew_from_any_byte_give_the_same_timeline(store):
    chance = random.Random(19)
    for truth in sorted(CORPUS.glob("*/*/truth.json"))[::4]:
        root, claude = json.loads(truth.read_text())["source_root"], truth.parent / "claude"
        logs = {
            path.relative_to(claude).as_posix(): path.read_bytes()
            for path in sorted(claude.rglob("*.jsonl"))
        }
        every_call = chance.random() < 0.5
        expected = plain(logs, root, every_call=every_call)
        for share in (0.5, 0.95):
            ends = {name: int(len(data) * chance.uniform(share, 1)) for name, data in logs.items()}
            earlier = {
                name: data[
                    : ends[name] if chance.random() < 0.2 else data.find(b"\n", ends[name]) + 1
                ]
                for name, data in logs.items()
            }
            cached(store, earlier, root, every_call=every_call)
            assert cached(store, logs, root, every_call=every_call) == expected, truth.parent.name


def test_only_new_records_are_scanned(store, taken):
    log = busy()
    cached(store, saved(log))
    taken.clear()
    cached(store, saved(log))
    assert not taken
    found = cached(store, saved(log.write("new.txt", "new\n")))
    assert len(taken) == 2
    assert found == plain(saved(log))


@pytest.mark.parametrize("form", ["first chunk", "last chunk", "indented", "utf-16"])
def test_a_log_that_did_more_than_gain_records_is_scanned_anew(store, form):
    log = busy()
    before, after = b"".join(log.lines()), b"".join(log.write("new.txt", "new\n").lines())
    if form == "indented":
        after = "".join(json.dumps(one, indent=2) + "\n" for one in log.records).encode()
        before = after[: after.rindex(b'  "uuid"')]
    elif form == "utf-16":
        before, after = (
            b"\xfe\xff" + data.decode().encode("utf-16-be") for data in (before, after)
        )
    elif form == "first chunk":
        after = after.replace(b"Go on", b"Stop!")
    else:
        after = b"LISTED".join(after.rsplit(b"listed", 1))
    cached(store, {log.name: before})
    assert cached(store, {log.name: after}) == plain({log.name: after})


def test_a_root_takes_its_first_spelling_whichever_log_was_kept(store):
    root = "/Users/ann/App"
    first, second = sorted([busy(root), busy(root.replace("App", "app"), 99)], key=lambda x: x.name)
    for logs in (saved(second), saved(first, second), saved(second), saved(first, second)):
        assert cached(store, logs, root) == plain(logs, root)
    events, *_ = plain(saved(first, second), root)
    assert {event.cwd for event in events if hasattr(event, "cwd")} == {first.root}


def test_the_limit_on_events_counts_kept_scans(store):
    one, other, limits = busy(), busy(start=99), LogLimits(events=60)
    cached(store, saved(one), limits=limits)
    cached(store, saved(other), limits=limits)
    with pytest.raises(LimitError) as expected:
        plain(saved(one, other), limits=limits)
    with pytest.raises(LimitError) as raised:
        cached(store, saved(one, other), limits=limits)
    assert str(raised.value) == str(expected.value)


def test_a_damaged_scan_is_made_again(store):
    logs = saved(busy())
    expected = cached(store, logs)
    (path,) = shelved(store)
    sound = path.read_bytes()
    for at in (0, 20, 40, len(sound) // 2, len(sound) - 9):
        for data in (sound[:at], sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]):
            path.write_bytes(data)
            assert cached(store, logs) == expected
            assert path.read_bytes() != data


def test_scans_are_private_and_go_with_their_logs(store, taken):
    logs = saved(busy())
    cached(store, logs)
    (anns,), count = shelved(store), len(taken)
    cached(store, logs, owner="bob")
    assert len(taken) == 2 * count
    assert anns.stat().st_mode & 0o777 == 0o600
    collect(store)
    assert len(shelved(store)) == 2
    (data,) = logs.values()
    ((digest, _),) = store.uploads.add_bytes("bob", data[:4096], 4096)
    with store.database.write() as connection:
        spend_claims(connection, "bob", [digest])
        spend_claims(connection, "bob", [digest])
    collect(store)
    assert shelved(store) == [anns]


def test_the_oldest_scans_give_way(store, taken, monkeypatch):
    old, new = saved(busy()), saved(busy())
    cached(store, old)
    monkeypatch.setattr(parsed, "_MOST_BYTES", shelved(store)[0].stat().st_size * 1.5)
    cached(store, new)
    taken.clear()
    cached(store, new)
    assert (len(shelved(store)), taken) == (1, [])


@pytest.mark.parametrize("killed", [False, True])
def test_another_process_scans_for_the_job(store, taken, monkeypatch, killed):
    logs, sharing, started = saved(busy(), busy(start=99)), parsing.LogCache.sharing, []

    class Process(subprocess.Popen):
        def __init__(self, *words, **options):
            super().__init__(*words, **options)
            started.append(self)

    @contextmanager
    def patiently(*given):
        with sharing(*given) as take_back:
            (process,) = started
            if killed:
                process.kill()
            process.wait()
            yield take_back

    monkeypatch.setattr(subprocess, "Popen", Process)
    monkeypatch.setattr(parsing.LogCache, "sharing", patiently)
    monkeypatch.setattr(parsing, "_BYTES_EACH", 1000)
    monkeypatch.setattr(parsing, "_SPARE_CORES", threading.Semaphore(1))
    found = cached(store, logs)
    assert set(taken) == (set(logs) if killed else set())
    assert found == plain(logs)
