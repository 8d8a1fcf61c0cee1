"""The way in. The Docker library is slow to import, so it loads on first use."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from replaybox.core.execution import Layout, Sandbox
from replaybox.core.tree import Content
from replaybox.sandbox.limits import SandboxLimits

if TYPE_CHECKING:
    from replaybox.sandbox.containers import Containers
    from replaybox.sandbox.daemon import Daemon
    from replaybox.sandbox.images import Images


class Docker:
    """Sandboxes on the user's Docker engine. `owner` tells one store's containers from others'."""

    def __init__(
        self,
        owner: str,
        limits: SandboxLimits = SandboxLimits(),  # noqa: B008 (frozen)
        runtime: str | None = None,
    ) -> None:
        self._owner, self._limits, self._runtime = owner, limits, runtime

    @cached_property
    def _daemon(self) -> "Daemon":
        from replaybox.sandbox.daemon import Daemon

        return Daemon()

    @cached_property
    def _images(self) -> "Images":
        from replaybox.sandbox.images import Images

        return Images(self._daemon)

    @cached_property
    def _containers(self) -> "Containers":
        from replaybox.sandbox.containers import Containers

        return Containers(self._daemon, self._owner, self._limits, self._runtime)

    def check(self) -> str:
        """The engine's version, or a `SandboxError` with the reason NO_DOCKER."""
        return self._daemon.check()

    def has_image(self) -> bool:
        return self._images.exists(self._images.tag)

    def image(self, progress: Callable[[str], None]) -> str:
        """The tag of the sandbox image, which is built if it is missing."""
        return self._images.ensure(progress)

    def open(
        self, layout: Layout, content: Content, *, image: str | None = None, job: str = ""
    ) -> Sandbox:
        return self._containers.open(layout, content, image or self.image(lambda _: None), job)

    def sweep(self) -> None:
        """Remove this owner's containers whose creating process is gone."""
        self._containers.sweep()
