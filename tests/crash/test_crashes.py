"""Kill the server or the container at seeded moments. Nobody resumes anything by hand."""

import random
import shutil
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

from replaybox.store.states import ACTIVE
from replaybox.store.store import open_store
from tests.crash import rig

LANES = 2  # servers side by side, so a sweep that took another store's containers would show
BIG = 1_000_000  # a pack reaches this size only with the last command of a batch


def outcome(client, job, target):
    client.download(job, target=target)
    git = ["git", "-C", target, "log", "--format=%H %s"]
    history = subprocess.run(git, capture_output=True, check=True).stdout
    return rig.files(target), history, {**client.report(job), "id": None}


def sizes(folder):
    found = {}
    for path in folder.glob("*.pack"):
        with suppress(FileNotFoundError):
            found[path] = path.stat().st_size
    return found


class Lane:
    def __init__(self, folder, seed, server, store, client, pool):
        self.folder, self.chance = folder, random.Random(seed)
        self.server, self.store, self.client, self.pool = server, store, client, pool
        self.hits = Counter()

    def strike(self, phase, seconds, busy, job=None):
        """A kill counts only if it came while the phase was still going on."""
        container = job is not None and self.chance.random() < 0.5
        time.sleep(self.chance.uniform(0, seconds))
        if not busy():
            return
        if not container:
            self.server.crash()
            self.hits[phase, "server"] += 1
        elif rig.kill_container(job):
            self.hits[phase, "container"] += 1

    def recover(self):
        server, client, packs = self.server, self.client, self.server.home / "packs"
        options = rig.save_logs(self.folder / "claude", rig.calls(), self.chance.randbytes(4 << 20))
        before = sizes(packs / "uploads")
        starting = self.pool.submit(client.start, **options)
        rig.until(lambda: starting.done() or sizes(packs / "uploads").keys() - before.keys())
        self.strike("upload", 0.05, starting.running)
        job = starting.result().id

        def active():
            return self.store.records.get(job).state in ACTIVE

        def large():
            return {path for path, size in sizes(packs / "jobs" / job).items() if size > BIG}

        waiting = self.pool.submit(client.wait, job)
        batch = self.chance.randrange(rig.BATCHES - 1)
        rig.until(lambda: not active() or len(sizes(packs / "jobs" / job)) > batch, pause=0.01)
        self.strike("replay", 0.3, active, job)
        before = large()
        rig.until(lambda: large() - before or waiting.done())
        self.strike("checkpoint", 0.02, active, job)
        assert waiting.result().state == "complete"

        target = self.folder / "out"
        fetching = self.pool.submit(client.download, job, output=self.folder / "out.tar.gz")
        self.strike("download", 0.1, fetching.running)
        fetching.result()
        found = outcome(client, job, target)
        unpacked = ["tar", "-xzOf", self.folder / "out.tar.gz", "--wildcards", "*big?"]
        big = subprocess.run(unpacked, capture_output=True, check=True, text=True).stdout
        assert big == "".join(found[0][f"big{n}"] for n in range(rig.BATCHES))
        server.assert_clean()
        client.delete(job)
        shutil.rmtree(target)
        (self.folder / "out.tar.gz").unlink()
        return found


def test_every_job_ends_as_an_unbroken_one_does(tmp_path, full):
    with rig.Server(tmp_path / "calm") as server, server.client() as client:
        job = client.start(**rig.save_logs(tmp_path / "claude", rig.calls())).id
        client.wait(job)
        unbroken = outcome(client, job, tmp_path / "unbroken")
    assert unbroken[0] == rig.expected()
    assert len(unbroken[1].splitlines()) == rig.BATCHES

    def run(seed):
        folder = tmp_path / str(seed)
        with (
            rig.Server(folder) as server,
            closing(open_store(server.home)) as store,
            server.client() as client,
            ThreadPoolExecutor(1) as pool,
        ):
            lane = Lane(folder, seed, server, store, client, pool)
            while lane.hits.total() < (100 if full else 4) / LANES:
                assert lane.recover() == unbroken
                print(f"lane {seed}: {lane.hits.total()} kills", flush=True)
            server.assert_clean()
            return lane.hits

    with ThreadPoolExecutor(LANES) as pool:
        hits = sum(pool.map(run, range(LANES)), Counter())
    print(f"{hits.total()} kills: {dict(sorted(hits.items()))}")
    assert not full or len(hits) == 6
