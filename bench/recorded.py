"""Recovering from a thousand snapshots and no logs, beside recovering from the first of them."""

import itertools
import shutil
import subprocess
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench.measure import REPLAYBOX, Row, in_turns, seconds
from replaybox.recorder import snapshots

FILES, SNAPSHOTS = 5000, 1000


def state(root: Path) -> list[bytes]:
    asked = (["rev-parse", "HEAD"], ["status", "--short"])
    return [subprocess.check_output(["git", "-C", root, *words]) for words in asked]


def record(home: Path, root: Path, count: int) -> list[bytes]:
    """Each snapshot follows an edit, and every twentieth a commit."""

    def commit() -> None:
        who = ["-c", "user.name=Dev", "-c", "user.email=dev@example.org", "-c", "gc.auto=0"]
        for words in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Work"]):
            subprocess.run(["git", "-C", root, *who, *words], check=True)

    files = [root / f"part{number % 100}/file{number}.py" for number in range(FILES)]
    for file in files:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("".join(f"{file.stem}_{line} = {line}\n" for line in range(40)))
    commit()
    subprocess.run(["git", "-C", root, "gc", "-q"], check=True)
    for number in range(count):
        with files[number * 7 % FILES].open("a") as edited:
            edited.write(f"edit = {number}\n")
        if number % 20 == 19:
            commit()
        snapshots.take(home, root, "work")
    last = state(root)
    shutil.rmtree(root)
    return last


def run(scratch: Path) -> Iterator[Row]:
    targets = (scratch / f"out{number}" for number in itertools.count())

    def timed(root: Path) -> float:
        target = next(targets)
        command = [REPLAYBOX, "recover", "--source-root", str(root), "--target", str(target)]
        took = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
        assert state(target) == truth[root]
        return took

    many, one, home = scratch / "many", scratch / "one", scratch / "store"
    truth = {many: record(home, many, SNAPSHOTS), one: record(home, one, 1)}
    ours, theirs = in_turns(partial(timed, many), partial(timed, one))
    yield Row("`recover` from 1,000 snapshots of 5,000 files", "one snapshot", ours, theirs, "s", 3)
