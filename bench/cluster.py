"""A cluster beside one server, and how long it takes to replace a dead worker."""

import itertools
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from bench.commands import AUTHOR, Work, replayed, session
from bench.generate import ROOT
from bench.measure import Row, in_turns
from bench.server import running_server
from replaybox.client import Client
from replaybox.settings import load_settings
from tests.cluster.servers import Cluster, backing, cluster


def failover(nodes: Cluster, client: Client, work: Work, target: Path) -> float:
    """From the kill of a worker to the first checkpoint of its successor."""
    job = client.start(source_roots=[ROOT], claude_dir=work.claude, author=AUTHOR).id

    def await_checkpoint(by_other_than: str) -> str:
        seen = None
        while record := nodes.store.records.get(job):
            if record.holder != by_other_than:
                seen = record.checkpoints if seen is None else seen
                if record.checkpoints > seen:
                    return record.holder
            time.sleep(0.02)
        raise LookupError(job)

    first, worker = await_checkpoint(""), nodes.holder(job)
    assert worker
    worker.kill()
    killed = time.perf_counter()
    await_checkpoint(first)
    took = time.perf_counter() - killed
    client.download(client.wait(job).id, target=target)
    assert (target / ".git/refs/heads/main").read_text().strip() == work.head
    worker.start()
    worker.wait()
    return took


def run(scratch: Path) -> Iterator[Row]:
    work = session(scratch / "logs", 30)
    targets = (scratch / f"out{number}" for number in itertools.count())
    with (
        backing(scratch) as stores,
        cluster(scratch / "nodes", stores.new_cluster()) as nodes,
        running_server(scratch) as address,
        Client(address) as alone,
        nodes.servers[0].client() as client,
    ):
        rivals = (lambda: replayed(client, work, targets), lambda: replayed(alone, work, targets))
        in_turns(*rivals, rounds=2)  # each process imports the engine at its first job
        ours, single = in_turns(*rivals, rounds=5)
        yield Row("300 events with 30 commits, on a cluster", "one server", ours, single, "s", None)
        took = median(failover(nodes, client, work, next(targets)) for _ in range(3))
        lease = load_settings().lease_seconds
        yield Row(
            "From a worker's death to the next checkpoint", "the lease", took, lease, "s", None
        )
