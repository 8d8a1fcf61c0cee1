"""Listing a checkout's restore points, beside recovering the same session, as typed."""

import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path

from bench.commands import AUTHOR, session
from bench.generate import ROOT
from bench.measure import REPLAYBOX, Row, in_turns, seconds


def run(scratch: Path) -> Iterator[Row]:
    work, checkout = session(scratch / "claude", 30), scratch / "checkout"
    flags = ["--claude-dir", str(work.claude), "--source-root", ROOT, "--author", AUTHOR]
    targets = (str(scratch / f"out{number}") for number in itertools.count())

    def timed(*words: str) -> float:
        command = [REPLAYBOX, *words, *flags]
        return seconds(lambda: subprocess.run(command, check=True, capture_output=True))

    def listed() -> float:
        (checkout / "CHANGES.md").touch()  # or the recovery before would be used again
        return timed("undo", "--list", "--repo", str(checkout))

    timed("recover", "--target", str(checkout))
    ours, theirs = in_turns(listed, lambda: timed("recover", "--target", next(targets)))
    yield Row("`undo --list` on 300 events with 30 commits", "`recover`", ours, theirs, "s", 2)
