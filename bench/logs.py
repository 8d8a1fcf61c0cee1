"""Large logs: beside the fastest peer, at ten times the size, and sent a second time."""

import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from bench.generate import ROOT, Generator, many_sessions
from bench.measure import REPLAYBOX, Row, in_turns, seconds

PEER = Path(__file__).parents[1] / ".tools/peer/bin/claude-file-recovery"
_ROUNDS = 3
_TENFOLD_TALK = 69_000

# A child's peak memory starts at its parent's, so a small process stands between.
_METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def run(scratch: Path) -> Iterator[Row]:
    yield _help()
    logs = many_sessions(scratch / "usual")
    size = _size(logs)
    ours, peers = zip(*((_ours(logs), _peer(logs)) for _ in range(_ROUNDS)), strict=True)
    usual, peer = _median(ours), _median(peers)
    work = f"{size / 1e6:.0f} MB of logs, `--no-bash`"
    yield Row(f"{work}: time", PEER.name, usual.seconds, peer.seconds, "s", 0.5)
    yield Row(f"{work}: peak memory", PEER.name, usual.megabytes, peer.megabytes, "MB", 1)
    yield _grown(logs)
    shutil.rmtree(logs.claude)

    logs = many_sessions(scratch / "tenfold", talk=_TENFOLD_TALK)
    large, work = _ours(logs), f"{_size(logs) / size:.1f} times the logs"
    yield Row(f"{work}: time", "the usual size", large.seconds, usual.seconds, "s", 11)
    yield Row(f"{work}: peak memory", "the limit", large.megabytes, 500, "MB", 1)


def _help() -> Row:
    def timed(*words: str) -> float:
        return seconds(lambda: subprocess.run(words, stdout=subprocess.DEVNULL, check=True))

    ours, bare = in_turns(
        lambda: timed(REPLAYBOX, "--help"), lambda: timed(sys.executable, "-c", "pass"), rounds=21
    )
    return Row("`replaybox --help`", "`python -c pass`", ours * 1000, bare * 1000, "ms", 8)


def _ours(logs: Generator, *flags: str) -> Cost:
    """The command hosts its own service on an empty store, unless `flags` name a server."""
    with tempfile.TemporaryDirectory(dir=logs.claude.parent) as place:
        cost = _metered(
            *("env", f"REPLAYBOX_HOME={place}/store", REPLAYBOX, "recover", "--no-bash", *flags),
            *("--claude-dir", str(logs.claude), "--source-root", ROOT, "--target", f"{place}/out"),
        )
        _require_truth("replaybox", Path(place, "out"), logs)
    return cost


def _peer(logs: Generator) -> Cost:
    with tempfile.TemporaryDirectory(dir=logs.claude.parent) as place:
        cost = _metered(
            str(PEER), "extract-files", "--claude-dir", str(logs.claude), "--output", place
        )
        _require_truth(PEER.name, Path(place + ROOT), logs)
    return cost


def _metered(*words: str) -> Cost:
    took, peak = subprocess.check_output([sys.executable, "-c", _METER, *words]).split()
    return Cost(float(took), int(peak) * (1 if sys.platform == "darwin" else 1024) / 1e6)


def _median(costs: tuple[Cost, ...]) -> Cost:
    return Cost(median(c.seconds for c in costs), median(c.megabytes for c in costs))


def _require_truth(who: str, folder: Path, logs: Generator) -> None:
    files = (path for path in folder.rglob("*") if path.is_file())
    found = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
    truth = {name: text.encode() for name, text in logs.project.files.items()}
    if wrong := {name for name, _ in found.items() ^ truth.items()}:
        raise SystemExit(f"{who} got {len(wrong)} files wrong, such as {min(wrong)}.")


def _size(logs: Generator) -> int:
    return sum(path.stat().st_size for path in logs.claude.rglob("*.jsonl"))


def _grown(logs: Generator) -> Row:
    """Every log grows, which is the worst case: each one's last chunk is sent again."""
    with _server() as port, _counting(port) as (address, sent):
        _ours(logs, "--server", address)
        first, size = sum(sent), _size(logs)
        while _size(logs) < size * 1.01:
            for session in logs.sessions:
                logs.work(session, 1)
        _ours(logs, "--server", address)
        again = sum(sent) - first
    work = f"The same logs, grown by {_size(logs) / size - 1:.1%}: bytes sent"
    return Row(work, "the first upload", again / 1e6, first / 1e6, "MB", 0.05)


@contextmanager
def _server() -> Iterator[int]:
    words = [REPLAYBOX, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            ready = next(line for line in server.stderr if line.startswith("Listening on"))
            yield int(ready.rpartition(":")[2])
        finally:
            server.terminate()
            server.communicate()


@contextmanager
def _counting(port: int) -> Iterator[tuple[str, list[int]]]:
    """A relay to `port`: its address, and the size of each piece that clients send through it."""
    sent: list[int] = []

    def copy(source: socket.socket, sink: socket.socket, sizes: list[int]) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 20):
                sizes.append(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def relay() -> None:
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((client, server, sent), (server, client, [])):
                    ends[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=copy, args=ends, daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=relay, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}", sent
