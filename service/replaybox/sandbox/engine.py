"""The way in. The Docker library is slow to import, so it loads on first use."""

import importlib
import threading
from collections.abc import Callable, Collection, Iterable
from contextlib import closing
from functools import cached_property
from typing import TYPE_CHECKING, Any

from replaybox.core.errors import BadInputError, SandboxError
from replaybox.core.execution import Layout, Sandbox
from replaybox.core.tree import Content
from replaybox.sandbox.early import Early
from replaybox.sandbox.fetching import Fetching
from replaybox.sandbox.limits import SandboxLimits
from replaybox.sandbox.toolchains import Toolchain, checked_packages
from replaybox.sandbox.warm import Warm

if TYPE_CHECKING:
    from replaybox.sandbox.containers import Containers, Launched
    from replaybox.sandbox.daemon import Daemon
    from replaybox.sandbox.fetcher import Fetcher
    from replaybox.sandbox.images import Images
    from replaybox.sandbox.toolbox import FetchingToolbox


class Docker:
    """Sandboxes on the user's Docker engine. `owner` tells one store's containers from others'."""

    def __init__(
        self,
        owner: str,
        limits: SandboxLimits = SandboxLimits(),  # noqa: B008 (frozen)
        runtime: str | None = None,
        allowed: Collection[str] = (),
        fetching: Fetching = Fetching(),  # noqa: B008 (frozen)
    ) -> None:
        """`allowed` names the larger images that may be used; "*" stands for all."""
        self.owner = owner
        self.reached = False  # whether the engine has ever answered
        self._enforces = False
        self._allowed = allowed
        self._fetching = fetching
        self._limits, self._runtime = limits, runtime
        self._used: set[Containers] = set()
        self._early: list[Early] = []
        self._lock = threading.Lock()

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

        containers = Containers(self._daemon, self.owner, self._limits, self._runtime)
        self._used.add(containers)  # two threads that come first each make one
        return containers

    def check(self) -> str:
        """The engine's version, or a `SandboxError` with the reason NO_DOCKER."""
        version = self._daemon.check()
        self.reached = True
        return version

    def check_limits(self) -> None:
        """Raise what opening a sandbox would, if the engine drops a limit. Needs the image."""
        if not self._enforces:
            self._containers.check_limits(self._images.tag)
            self._enforces = True

    def has_image(self) -> bool:
        return self._images.exists(self._images.tag)

    def image(self, progress: Callable[[str], None], toolchain: str = "") -> str:
        """The tag of the sandbox image, which is built if it is missing."""
        if not toolchain:
            return self._images.ensure(progress)
        self.require_toolchain(toolchain)
        return self._images.ensure_with(toolchain, progress)

    def require_toolchain(self, name: str) -> None:
        if name not in self._allowed and "*" not in self._allowed:
            raise BadInputError(
                f"This server does not allow the image {name[:100]!r}. It allows "
                f"{', '.join(self._allowed) or 'only the standard one'}. Its operator can add "
                "the name to REPLAYBOX_IMAGES.",
                reason="IMAGE_NOT_ALLOWED",
            )
        self._images.toolchain(name)

    def build_toolchain(self, packages: Iterable[str], progress: Callable[[str], None]) -> str:
        """Build an image that also has these Debian packages, and return its name."""
        wanted = checked_packages(packages)
        return self._images.build_toolchain(wanted, progress)

    def toolchains(self) -> list[Toolchain]:
        return self._images.built_toolchains()

    def require_fetching(self) -> None:
        from replaybox.sandbox import sources

        if not sources.addresses(self._fetching.sources):
            raise BadInputError(
                "This server does not allow --fetch-tools. Drop the flag, or have its operator "
                "name the sources in REPLAYBOX_FETCH_FROM.",
                reason="FETCH_NOT_ALLOWED",
            )

    def toolbox(self, say: Callable[[str], None], job: str = "") -> "FetchingToolbox":
        """Starts no container until it is asked for something. Close its `fetcher` afterwards."""
        from replaybox.sandbox import sources
        from replaybox.sandbox.toolbox import FetchingToolbox

        self.require_fetching()
        addresses, proxies = sources.addresses(self._fetching.sources), sources.proxies()
        used = [*addresses.values(), *(url for key, url in proxies.items() if key != "no_proxy")]
        local = "host" if any(map(sources.on_this_machine, used)) else None
        given = {"sources": addresses, "proxies": proxies, "certificates": sources.certificates()}
        return FetchingToolbox(self._fetcher(say, job, self._fetching.network or local, given))

    def _fetcher(
        self, say: Callable[[str], None], job: str, network: str | None, given: dict[str, Any]
    ) -> "Fetcher":
        from replaybox.sandbox.fetcher import Fetcher

        start, volume = self._containers.start_fetcher, self._fetching.volume
        return Fetcher(lambda: start(self.image(say), job, volume, network), given, say)

    def fetched(self, say: Callable[[str], None]) -> list[tuple[str, str, int]]:
        """The name, version and bytes of what the volume holds."""
        from replaybox.sandbox.fetcher import FetchError

        if not self._images.has_volume(self._fetching.volume):
            return []
        nothing = {"sources": {}, "proxies": {}, "certificates": ""}
        with closing(self._fetcher(say, "", "none", nothing)) as fetcher:
            try:
                return [tuple(row) for row in fetcher.ask("sizes")]
            except FetchError as error:
                raise SandboxError(f"The fetched tools cannot be listed: {error}") from error

    def remove_fetched(self) -> None:
        self._images.remove_volume(self._fetching.volume)

    def open(
        self,
        layout: Layout,
        content: Content,
        *,
        image: str | None = None,
        job: str = "",
        tools: bool = False,
        early: Early | None = None,
    ) -> Sandbox:
        """With `tools`, it sees what was fetched and what will be, read-only."""
        volume = self._fetching.volume if tools else ""
        image = image or self.image(lambda _: None)
        session = self._containers.open(layout, image, job, volume, early)
        session.assign(content)
        return session

    def start_early(self, layout: Layout, job: str, *, tools: bool = False) -> Early:
        """Start in the background what `open` is likely to need. Close the result afterwards.

        It builds no image, and reports no fault.
        """

        def launch() -> "Launched | None":
            self.check()
            if not self.has_image():
                return None
            containers, image = self._containers, self._images.tag
            volume = self._fetching.volume if tools else ""
            return containers.launch(containers.mounts(layout, image, job), image, job, volume)

        # Its modules import each other, so two threads must not begin to load it at once.
        importlib.import_module("docker")
        early = Early(launch)
        with self._lock:
            early.start()
            self._early = [early, *(each for each in self._early if each.is_alive())]
        return early

    def warm(self, layout: Layout, count: int) -> Warm:
        """A stock of sandboxes on the standard image, empty until its first `refill`."""
        return Warm(count, lambda: self._containers.open(layout, self._images.tag, ""))

    def await_removals(self) -> None:
        """Return when the containers of all closed sandboxes are gone."""
        for early in self._early:
            early.await_removal()
        for containers in list(self._used):
            containers.await_removals()

    def sweep(self) -> None:
        """Remove this owner's containers that no live process uses."""
        self._containers.sweep()
