"""Shows a recovery at work: a bar on a terminal, and only its news elsewhere."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from replaybox.cli._terminal import clean, note, say

if TYPE_CHECKING:
    from replaybox.client import Progress

_QUIET_SECONDS = 5.0
_INDEXING = "Waiting for the archive, which is indexing new logs, once."
_LABELS = {
    "uploading": "Sending the logs",
    "reading": "Reading the logs",
    "classifying": "Asking the model",
    "building_image": "Building the sandbox image (first use only)",
}


@contextmanager
def patiently(news: str = _INDEXING) -> Iterator[None]:
    """Around a question to the archive, which first reads what is new in it."""
    timer = threading.Timer(_QUIET_SECONDS, note, [news])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def describe(progress: "Progress") -> str:
    """The time left and the running command, as far as they are known."""
    seconds = progress.seconds_left
    left = f"{seconds} s" if seconds < 90 else f"{round(seconds / 60)} min"
    words = [f"about {left} left" if seconds else "", clean(progress.command)]
    return "  ".join(filter(None, words))


@contextmanager
def display(*, trace: bool) -> Iterator[Callable[["Progress"], None]]:
    # Lines that scroll by are progress enough, and a bar would tear them.
    if trace or not sys.stderr.isatty():

        def lines(progress: "Progress") -> None:
            note(*progress.messages)
            if trace:
                say(*progress.trace)

        yield lines
        return

    from rich import progress as bars
    from rich.console import Console
    from rich.table import Column
    from rich.text import Text

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(20),
        bars.TaskProgressColumn(),
        bars.TimeElapsedColumn(),
        bars.TextColumn(
            "{task.fields[detail]}", markup=False, table_column=Column(no_wrap=True, ratio=1)
        ),
        expand=True,
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task, phase = bar.add_task("Starting", total=None, detail=""), ""

        def draw(progress: "Progress") -> None:
            nonlocal task, phase
            for message in progress.messages:
                bar.console.print(Text(clean(message)))
            if progress.phase != phase:
                phase = progress.phase
                bar.remove_task(task)
                task = bar.add_task(_LABELS.get(phase, phase.capitalize()), total=None, detail="")
            bar.update(
                task,
                completed=progress.done,
                total=progress.total or None,
                detail=describe(progress),
            )

        yield draw
