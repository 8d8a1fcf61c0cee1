"""Search beside grep, and the time that a hook keeps Claude Code waiting."""

import json
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

from bench.generate import Generator
from bench.measure import REPLAYBOX, Row, in_turns, seconds
from bench.server import running_server
from replaybox.client import Client

_SESSIONS, _CALLS = 1000, 70
_RARE = "ECONNRESET_after_retry"
_QUERIES = (_RARE, "pkg7/module_307.py", "数据库迁移", "ValueError", "迁移")


def _real_text() -> str:
    """Python's own library. Made-up words have too few trigrams to stand for a search."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    return "".join(path.read_text("utf-8", "replace") for path in files)


def _logs(claude: Path) -> None:
    generator = Generator(claude, 600, prose=_real_text())
    for number in range(_SESSIONS):
        session = generator.session()
        if number % 100 == 0:
            session.bash("make migrate", f"数据库迁移失败: {_RARE}")
        generator.work(session, _CALLS)


def _grep(claude: Path, query: str) -> set[str]:
    """At its fastest: a fixed string, in one case, and counting lines instead of printing them."""
    done = subprocess.run(["grep", "-rcF", query, claude], capture_output=True, env={"LC_ALL": "C"})
    return {Path(line).stem for line in done.stdout.decode().splitlines() if line[-2:] != ":0"}


def run(scratch: Path) -> Iterator[Row]:
    claude = scratch / "claude"
    _logs(claude)
    size = sum(path.stat().st_size for path in claude.rglob("*.jsonl"))
    with running_server(scratch) as address, Client(address) as client:
        stages: dict[str, Callable[[], object]] = {
            "sync": lambda: client.sync(claude_dir=claude),
            "second sync": lambda: client.sync(claude_dir=claude),
            "first listing": client.sessions,
            "first search": lambda: client.search(_RARE),
        }
        took = ", ".join(f"{name} {seconds(work):.1f} s" for name, work in stages.items())
        held = {
            part: sum(path.stat().st_size for path in (scratch / "store" / part).rglob("*"))
            // 10**6
            for part in ("packs", "index")
        }
        print(f"{size / 1e6:.0f} MB of logs: {took}; MB on disk: {held}", file=sys.stderr)
        for query in _QUERIES:
            found, truth = client.search(query, limit=1000), _grep(claude, query)
            sessions = {event.session for event in found}
            assert sessions == truth if len(found) < 1000 else sessions <= truth, query
            ours, grep = in_turns(
                partial(seconds, partial(client.search, query)),
                partial(seconds, partial(_grep, claude, query)),
                rounds=9,
            )
            work = f"Search for `{query}`, which {len(truth):,} of {_SESSIONS:,} sessions hold"
            yield Row(work, "`grep -rcF`", ours * 1000, grep * 1000, "ms", 0.2)
        yield Row("The index", "the logs", held["index"], size / 1e6, "MB", 1)
        yield _command(claude, "The first search, as a command", 0.7)
        yield _command(claude, "The same, through a server", None, "--server", address)
        install = [
            REPLAYBOX,
            "archive",
            "install",
            "--claude-dir",
            str(claude),
            "--server",
            address,
        ]
        subprocess.run(install, capture_output=True, check=True)
        yield _hook(claude, "server up")
    yield _hook(claude, "server down")
    while subprocess.run(["pgrep", "-f", str(claude)], stdout=subprocess.DEVNULL).returncode == 0:
        time.sleep(0.5)


def _command(claude: Path, work: str, target: float | None, *flags: str) -> Row:
    words = [REPLAYBOX, "sessions", "search", _RARE, *flags]
    found = json.loads(subprocess.check_output([*words, "--json"]))["events"]
    assert {event["session"] for event in found} == _grep(claude, _RARE)
    search = partial(subprocess.check_output, words)
    ours, grep = in_turns(
        partial(seconds, search), partial(seconds, partial(_grep, claude, _RARE)), rounds=9
    )
    return Row(work, "`grep -rcF`", ours * 1000, grep * 1000, "ms", target)


def _hook(claude: Path, state: str) -> Row:
    """As Claude Code runs it: in a shell, with the call on stdin, until its pipes close."""
    hooks = json.loads((claude / "settings.json").read_text())["hooks"]
    command, call = hooks["PostToolUse"][0]["hooks"][0]["command"], b"x" * 100_000
    times = []
    for _ in range(21):
        run = partial(
            subprocess.run, command, shell=True, input=call, capture_output=True, check=True
        )
        times.append(seconds(run) * 1000)
        time.sleep(0.2)
    work = f"A hook, {state}: the slowest of 21 (median {median(times):.1f} ms)"
    return Row(work, "the limit", max(times), 50, "ms", 1)
