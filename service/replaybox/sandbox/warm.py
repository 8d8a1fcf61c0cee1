"""Containers that are started before anyone asks for them. Each is handed out once."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from replaybox.core.errors import SandboxError
from replaybox.core.tree import Content

if TYPE_CHECKING:
    from replaybox.sandbox.session import Session


class Warm:
    def __init__(self, count: int, start: Callable[[], "Session"]) -> None:
        self._count, self._start = count, start
        self._ready: list[Session] = []
        self._lock = threading.Lock()
        self._filler: threading.Thread | None = None

    def take(self, content: Content) -> "Session | None":
        while True:
            with self._lock:
                if not self._ready:
                    return None
                session = self._ready.pop(0)
            with suppress(SandboxError):  # it died while it waited, and has now been removed
                session.assign(content)
                return session

    def refill(self) -> None:
        with self._lock:
            if self._filler is None and len(self._ready) < self._count:
                self._filler = threading.Thread(target=self._fill, name="warm", daemon=True)
                self._filler.start()

    def _fill(self) -> None:
        try:
            # The next caller starts a container of its own, and hears of the fault that way.
            with suppress(SandboxError):
                while len(self._ready) < self._count:
                    session = self._start()
                    with self._lock:
                        self._ready.append(session)
        finally:
            with self._lock:
                self._filler = None

    def close(self) -> None:
        with self._lock:
            self._count, filler = 0, self._filler
        if filler:
            filler.join()
        with self._lock:
            unused, self._ready = self._ready, []
        for session in unused:
            session.close()
