"""Hosting the service: on a TCP port, or privately inside the calling process."""

import hashlib
import ipaddress
import os
import re
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from urllib.parse import quote

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from replaybox.api.blobs import BlobService
from replaybox.api.calls import Calls
from replaybox.api.info import InfoService
from replaybox.api.limits import LIMITS
from replaybox.api.recoveries import RecoveryService
from replaybox.core.errors import BadInputError
from replaybox.jobs.health import check_health
from replaybox.jobs.recoveries import Recoveries
from replaybox.jobs.run import Log
from replaybox.jobs.runner import Runner
from replaybox.sandbox import Docker
from replaybox.settings import Settings
from replaybox.store.store import open_store
from replaybox.v1 import blobs_pb2_grpc, info_pb2_grpc, recovery_pb2_grpc

DEFAULT_LISTEN = "127.0.0.1:7411"

_SERVICES = [f"replaybox.v1.{name}Service" for name in ("Blob", "Info", "Recovery")]
_MOST_CALLS = 256  # each holds a thread; one more is refused at once
_LONGEST_SOCKET_FOLDER = 70  # a socket's whole path must fit in about 100 bytes
_DRAIN_SECONDS = 2.0


def serve(
    settings: Settings, listen: str = DEFAULT_LISTEN, ready: Callable[[str], None] | None = None
) -> None:
    """Serve until SIGINT or SIGTERM. `ready` is given the bound address, so port 0 is usable."""
    host, port = _loopback(listen)
    log = _stderr_log()
    stop = threading.Event()
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        bound = stack.enter_context(_hosted(settings, f"{host}:{port}", log, _DRAIN_SECONDS))
        log("listening", address=f"{host}:{bound}")
        if ready:
            ready(f"{host}:{bound}")
        stop.wait()
        log("stopping")


@contextmanager
def embedded(settings: Settings) -> Iterator[str]:
    """Host the service on a private Unix socket and yield its gRPC address.

    It runs only the jobs that are made or resumed through it, and leaves those that are
    unfinished at the end interrupted.
    """
    settings = settings.model_copy(update={"images": "*"})  # the caller is the operator
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_SOCKET_FOLDER:
        parent = "/tmp"
    with tempfile.TemporaryDirectory(prefix="replaybox-", dir=parent) as folder:
        address = f"unix:{quote(os.fsencode(folder))}/api"
        with _hosted(settings, address, lambda *_, **__: None, None):
            yield address


@contextmanager
def _hosted(settings: Settings, address: str, log: Log, drain: float | None) -> Iterator[int]:
    with (
        closing(open_store(settings.home)) as store,
        ThreadPoolExecutor(_MOST_CALLS, thread_name_prefix="call") as threads,
    ):
        server = grpc.server(
            threads,
            maximum_concurrent_rpcs=_MOST_CALLS,
            options=[
                ("grpc.so_reuseport", 0),  # or two servers would silently share a port
                ("grpc.max_receive_message_length", LIMITS.max_message_bytes),
            ],
        )
        try:
            port = server.add_insecure_port(address)
        except RuntimeError:
            raise BadInputError(
                f"Cannot listen on {address}: it is in use or not allowed. Choose another port.",
                reason="CANNOT_LISTEN",
            ) from None
        docker = Docker(
            hashlib.sha256(bytes(settings.home)).hexdigest()[:16],
            allowed=settings.images.replace(",", " ").split(),
        )
        runner = Runner(store, docker, settings.home, settings.workers, log)
        call = Calls(log)
        checks = partial(check_health, store, settings.home, docker)
        blobs_pb2_grpc.add_BlobServiceServicer_to_server(BlobService(call, store.uploads), server)
        info_pb2_grpc.add_InfoServiceServicer_to_server(InfoService(call, checks), server)
        recovery_pb2_grpc.add_RecoveryServiceServicer_to_server(
            RecoveryService(call, store, Recoveries(store, runner)), server
        )
        serving = health.HealthServicer()
        for name in _SERVICES:
            serving.set(name, health_pb2.HealthCheckResponse.SERVING)
        health_pb2_grpc.add_HealthServicer_to_server(serving, server)
        reflection.enable_server_reflection(
            [*_SERVICES, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )
        try:
            server.start()
            yield port
        finally:
            serving.enter_graceful_shutdown()
            stopped = server.stop(drain)
            runner.close()  # while calls drain, so that watchers hear why their job stopped
            stopped.wait()


def _loopback(listen: str) -> tuple[str, int]:
    """The numeric host and the port of an address that only this machine can reach."""
    match = re.fullmatch(r"(\[[^\]]+\]|[^:]*):([0-9]{1,5})", listen.strip())
    if not match or int(match[2]) > 65535:
        raise BadInputError(f"{listen!r} is not HOST:PORT. Try {DEFAULT_LISTEN}.")
    host = "127.0.0.1" if match[1].lower() in ("", "localhost") else match[1]
    try:
        address = ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        address = None
    if address is None or not address.is_loopback:
        raise BadInputError(
            f"Refusing to listen on {host}: the service has no authentication, so it stays on "
            f"loopback. Use 127.0.0.1:{match[2]}, and an SSH tunnel from other machines.",
            reason="NOT_LOOPBACK",
        )
    return host, int(match[2])


def _stderr_log() -> Log:
    import structlog

    logger = structlog.wrap_logger(
        structlog.PrintLogger(sys.stderr),
        processors=[
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ],
    )
    log: Log = logger.info
    return log
