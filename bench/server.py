"""A real server for the benchmarks that go through one."""

import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bench.measure import REPLAYBOX


@contextmanager
def running_server(scratch: Path) -> Iterator[str]:
    log = scratch / "server.log"
    command = [REPLAYBOX, "serve", "--listen", "127.0.0.1:0"]
    with log.open("w") as errors, subprocess.Popen(command, stderr=errors) as server:
        try:
            while not (found := re.search(r"127\.0\.0\.1:\d+", log.read_text())):
                assert server.poll() is None, log.read_text()
                time.sleep(0.05)
            yield found[0]
        finally:
            server.terminate()
