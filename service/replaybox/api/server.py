"""Hosting the service: on a TCP port, or privately inside the calling process."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from replaybox.settings import Settings

DEFAULT_LISTEN = "127.0.0.1:7411"


def serve(
    settings: Settings, listen: str = DEFAULT_LISTEN, ready: Callable[[str], None] | None = None
) -> None:
    """Serve until SIGINT or SIGTERM. `ready` is given the bound address, so port 0 is usable."""
    raise NotImplementedError


@contextmanager
def embedded(settings: Settings) -> Iterator[str]:
    """Host the service on a private Unix socket and yield its gRPC address."""
    raise NotImplementedError
