"""What each benchmark reports, and how it times things."""

import statistics
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

REPLAYBOX = str(Path(sys.executable).with_name("replaybox"))


@dataclass(frozen=True)
class Row:
    work: str
    beside: str
    ours: float
    theirs: float
    unit: str
    most: float | None  # the target for ours / theirs

    def __str__(self) -> str:
        ratio = self.ours / self.theirs
        figures = f"{self.ours:.3g} {self.unit} | {self.theirs:.3g} {self.unit}"
        target = ["", ""]
        if self.most:
            target = [f"{self.most:.3g}", "met" if ratio <= self.most else "**missed**"]
        cells = self.work, self.beside, figures, f"{ratio:.3g}", *target
        return f"| {' | '.join(cells)} |"


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def in_turns(*rivals: Callable[[], float], rounds: int = 3) -> list[float]:
    """The median figure of each. They take turns, so that a busy moment falls on all alike."""
    figures = [[rival() for rival in rivals] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*figures, strict=True)]
