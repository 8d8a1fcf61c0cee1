"""A server indexes logs as they arrive, so that no question waits for that."""

import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from replaybox.core.errors import ReplayboxError

if TYPE_CHECKING:
    from replaybox.archive.archive import Archive

QUIET_SECONDS = 1.0  # after an arrival, since a sync comes in batches


class Indexer:
    def __init__(
        self, archive: Callable[[str, Callable[[], bool]], "Archive"], idle: Callable[[], bool]
    ) -> None:
        """It works only while `idle`, so that recoveries keep the processor."""
        self._archive, self._idle = archive, idle
        self._arrivals: dict[str, float] = {}
        self._served: dict[str, float] = {}

    def arrived(self, owner: str) -> None:
        self._arrivals[owner] = time.monotonic()

    def work(self) -> None:
        for owner, arrival in self._arrivals.copy().items():
            wanted = partial(self._wanted, owner)
            if self._served.get(owner) != arrival and wanted():
                self._served[owner] = arrival  # also if it fails, which a question will tell
                try:
                    self._archive(owner, wanted).index()
                except ReplayboxError as error:
                    if error.reason != "CANCELLED":
                        raise
                    del self._served[owner]

    def _wanted(self, owner: str) -> bool:
        return self._idle() and time.monotonic() > self._arrivals[owner] + QUIET_SECONDS
