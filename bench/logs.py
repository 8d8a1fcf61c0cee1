"""Large logs: beside the fastest peer, at ten times the size, and again after they grew."""

import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

from bench.generate import ROOT, Generator, many_sessions
from bench.measure import REPLAYBOX, Row, in_turns, seconds

PEER = Path(__file__).parents[1] / ".tools/peer/bin/claude-file-recovery"
_ROUNDS = 3
_TENFOLD_TALK = 69_000

# A child's peak memory starts at its parent's, so a small process stands between. It adds up
# what the command and all its descendants hold, as often as `ps` can answer. A peak between two
# looks still counts if one process made it.
_METER = """
import resource, subprocess, sys
command, peak = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL), 0
while command.poll() is None:
    listing = subprocess.check_output(["ps", "-A", "-o", "pid=", "-o", "ppid=", "-o", "rss="])
    rows, family = [list(map(int, line.split())) for line in listing.splitlines()], [command.pid]
    for member in family:
        family += [pid for pid, parent, _ in rows if parent == member]
    peak = max(peak, 1024 * sum(size for pid, _, size in rows if pid in family))
largest = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(max(peak, largest * (1 if sys.platform == "darwin" else 1024)))
sys.exit(command.returncode)
"""

Meter = Callable[..., float]  # runs a command, and gives a figure


def run(scratch: Path) -> Iterator[Row]:
    yield _help()
    logs = many_sessions(scratch / "usual")
    size, stores = _size(logs), [scratch / f"store-{number}" for number in range(_ROUNDS)]
    empty = iter(stores)
    usual, peer = in_turns(
        lambda: _ours(logs, _seconds, store=next(empty)),
        lambda: _peer(logs, _seconds),
        rounds=_ROUNDS,
    )
    work = f"{size / 1e6:.0f} MB of logs, `--no-bash`"
    yield Row(f"{work}: time", PEER.name, usual, peer, "s", 0.5)
    peaks = _ours(logs, _megabytes), _peer(logs, _megabytes)
    yield Row(f"{work}: peak memory, all processes", PEER.name, *peaks, "MB", 1)

    with _server() as port, _counting(port) as (address, sent):
        _ours(logs, _seconds, "--server", address)
        first = sum(sent)
        _grow(logs)
        _ours(logs, _seconds, "--server", address)
    work = f"The same logs, grown by {_size(logs) / size - 1:.1%}"
    again = median(_ours(logs, _seconds, store=store) for store in stores)
    yield Row(f"{work}: time", "the first run", again, usual, "s", 0.33)
    more = sum(sent) - first
    yield Row(f"{work}: bytes sent", "the first upload", more / 1e6, first / 1e6, "MB", 0.05)
    for folder in (logs.claude, *stores):
        shutil.rmtree(folder)

    logs = many_sessions(scratch / "tenfold", talk=_TENFOLD_TALK)
    work = f"{_size(logs) / size:.1f} times the logs"
    yield Row(f"{work}: time", "the usual size", _ours(logs, _seconds), usual, "s", 11)
    yield Row(f"{work}: peak memory", "the limit", _ours(logs, _megabytes), 500, "MB", 1)


def _help() -> Row:
    ours, bare = in_turns(
        lambda: _seconds(REPLAYBOX, "--help"),
        lambda: _seconds(sys.executable, "-c", "pass"),
        rounds=21,
    )
    return Row("`replaybox --help`", "`python -c pass`", ours * 1000, bare * 1000, "ms", 8)


def _ours(logs: Generator, meter: Meter, *flags: str, store: Path | None = None) -> float:
    """The command hosts its own service, by default on an empty store, unless `flags` name one."""
    with tempfile.TemporaryDirectory(dir=logs.claude.parent) as place:
        home = store or Path(place, "store")
        figure = meter(
            *("env", f"REPLAYBOX_HOME={home}", REPLAYBOX, "recover", "--no-bash", *flags),
            *("--claude-dir", str(logs.claude), "--source-root", ROOT, "--target", f"{place}/out"),
        )
        _require_truth("replaybox", Path(place, "out"), logs)
    return figure


def _peer(logs: Generator, meter: Meter) -> float:
    with tempfile.TemporaryDirectory(dir=logs.claude.parent) as place:
        figure = meter(
            str(PEER), "extract-files", "--claude-dir", str(logs.claude), "--output", place
        )
        _require_truth(PEER.name, Path(place + ROOT), logs)
    return figure


def _seconds(*words: str) -> float:
    return seconds(lambda: subprocess.run(words, stdout=subprocess.DEVNULL, check=True))


def _megabytes(*words: str) -> float:
    """In a run of its own, since looking takes a core."""
    return int(subprocess.check_output([sys.executable, "-c", _METER, *words])) / 1e6


def _require_truth(who: str, folder: Path, logs: Generator) -> None:
    files = (path for path in folder.rglob("*") if path.is_file())
    found = {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
    truth = {name: text.encode() for name, text in logs.project.files.items()}
    if wrong := {name for name, _ in found.items() ^ truth.items()}:
        raise SystemExit(f"{who} got {len(wrong)} files wrong, such as {min(wrong)}.")


def _size(logs: Generator) -> int:
    return sum(path.stat().st_size for path in logs.claude.rglob("*.jsonl"))


def _grow(logs: Generator) -> None:
    """By 1%. Every log grows, which is the worst case: none can be passed over."""
    size = _size(logs)
    while _size(logs) < size * 1.01:
        for session in logs.sessions:
            logs.work(session, 1)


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
