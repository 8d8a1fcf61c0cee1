"""Many recoveries at once, from several callers."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from replaybox.store.store import open_store
from replaybox.store.tokens import Tokens
from tests.crash import rig

CALLERS, LINES = 5, 20_000


def resident_mib(server):
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(re.search(r"VmRSS:\s*(\d+)", status)[1]) // 1024


def test_all_finish_exactly_right_in_flat_memory(tmp_path, full):
    count = 50 if full else 5
    server = rig.Server(tmp_path)
    with closing(open_store(server.home)) as store:
        tokens = [Tokens(store.database).create(f"caller{n}") for n in range(CALLERS)]
    memory = []

    def recover(number):
        name, folder = f"job{number}-", tmp_path / str(number)
        with server.client(token=tokens[number % CALLERS]) as client:
            job = client.start(**rig.save_logs(folder / "claude", rig.calls(name, LINES))).id
            assert client.wait(job).state == "complete"
            client.download(job, target=folder / "out")
        assert rig.files(folder / "out") == rig.expected(name, LINES)
        memory.append(resident_mib(server))

    with server, ThreadPoolExecutor(count) as pool:
        began = time.monotonic()
        list(pool.map(recover, range(count)))
        print(f"{count} recoveries in {time.monotonic() - began:.0f} s; MiB after each: {memory}")
        server.assert_clean()
    assert max(memory) < 1.25 * max(memory[: max(count // 5, 2)])
