"""The jobs' way to Docker, which is neither imported nor contacted until it is needed."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from replaybox.core.execution import Layout, Sandbox
from replaybox.core.tree import Content
from replaybox.store.presence import Presence

if TYPE_CHECKING:
    from replaybox.sandbox import Docker


def _docker(holder: str) -> "Docker":
    from replaybox.sandbox import Docker

    return Docker(holder)


class Sandboxes:
    """Containers are labelled with their holder, so a sweep never touches a live process's."""

    def __init__(self, presence: Presence) -> None:
        self._presence = presence
        self._used = False

    @cached_property
    def docker(self) -> "Docker":
        return _docker(self._presence.name)

    def prepare(self, progress: Callable[[str], None]) -> str:
        """Check Docker, clear up after dead processes, and return the image, built if need be."""
        self.docker.check()
        for holder in self._presence.departed():
            _docker(holder).sweep()
            self._presence.forget(holder)
        return self.docker.image(progress)

    def open(self, layout: Layout, content: Content, image: str, job: str) -> Sandbox:
        self._used = True
        return self.docker.open(layout, content, image=image, job=job)

    def sweep(self) -> None:
        """Remove whatever containers this process still has."""
        if self._used:
            self.docker.sweep()
