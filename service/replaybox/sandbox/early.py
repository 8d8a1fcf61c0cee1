"""A container that starts while its job is still busy with the logs."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from replaybox.core.errors import ReplayboxError

if TYPE_CHECKING:
    from replaybox.sandbox.containers import Launched


class Early(threading.Thread):
    """Holds the container until it is taken, or removes it when it is closed."""

    def __init__(self, launch: Callable[[], "Launched | None"]) -> None:
        super().__init__(name="early", daemon=True)
        self._launch = launch
        self._launched: Launched | None = None
        self._ready, self._decided = threading.Event(), threading.Event()

    def run(self) -> None:
        try:
            # A job that does need a container then starts its own, and hears of the fault that way.
            with suppress(ReplayboxError):
                self._launched = self._launch()
        finally:
            self._ready.set()
        self._decided.wait()
        if self._launched:
            self._launched.cleanup.close()

    def take(self, settings: object) -> "Launched | None":
        """The container, if it has these settings. There is no second chance."""
        self._ready.wait()
        taken = None
        if self._launched and self._launched.settings == settings and not self._decided.is_set():
            taken, self._launched = self._launched, None
        self.close()
        return taken

    def close(self) -> None:
        self._decided.set()

    def await_removal(self) -> None:
        if self._decided.is_set():
            self.join()
