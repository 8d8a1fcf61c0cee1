"""Hosting the service: on a TCP port, or privately inside the calling process."""

import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from urllib.parse import quote

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_reflection.v1alpha import reflection
from msgspec.structs import replace

from replaybox.api import (
    analysis,
    archive,
    commits,
    execution,
    history,
    page,
    restore,
    sessions,
    snapshots,
)
from replaybox.api.blobs import BlobService
from replaybox.api.calls import Calls, token_holders
from replaybox.api.info import InfoService
from replaybox.api.limits import LIMITS
from replaybox.api.recoveries import RecoveryService
from replaybox.api.streams import StreamGuard
from replaybox.core.chunks import Intake
from replaybox.core.errors import needs_extra
from replaybox.core.login import Login
from replaybox.jobs.runner import Runner
from replaybox.jobs.service import Service
from replaybox.settings import Settings
from replaybox.store.intake import FileIntake
from replaybox.store.packs import FilePacks
from replaybox.store.store import open_configured
from replaybox.store.tokens import LOCAL_CALLER, Tokens
from replaybox.v1 import blobs_pb2_grpc, info_pb2_grpc, recovery_pb2_grpc

_MOST_CALLS = 256  # each holds a thread; one more is refused at once
_LONGEST_SOCKET_FOLDER = 70  # a socket's whole path must fit in about 100 bytes
_LAST_CALLS_SECONDS = 2.0
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # or two servers would silently share a port
    ("grpc.max_receive_message_length", LIMITS.max_message_bytes),
    ("grpc.keepalive_time_ms", 60_000),  # frees the calls of clients that vanished
]


def serve(
    settings: Settings,
    listen: str | None = None,
    ready: Callable[[str], None] | None = None,
    *,
    insecure: bool = False,
) -> None:
    """Serve until SIGINT or SIGTERM. `ready` is given the bound address, so port 0 is usable."""
    # Imported here, to keep them out of the start-up of every command.
    from replaybox.api import listening
    from replaybox.api.monitoring import Monitor, json_log

    address = listening.parse_address(listen or settings.listen)
    credentials = listening.tls_credentials(settings)
    if not address.is_loopback and not insecure:
        listening.require_protection(address, tls=bool(credentials), tokens=_has_tokens(settings))
    log, stop = json_log(), threading.Event()
    monitor = Monitor(log)
    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, lambda *_: stop.set()))
        # The ports come first, so that a server that cannot start takes over no job.
        guard = StreamGuard()
        server, threads = _new_server(guard)
        try:
            if credentials:
                port = server.add_secure_port(str(address), credentials)
            else:
                port = server.add_insecure_port(str(address))
        except RuntimeError:
            raise listening.cannot_listen(address) from None
        bound = str(address._replace(port=port))
        if settings.metrics_listen:
            exposed = monitor.exposed(listening.parse_address(settings.metrics_listen))
            log("metrics", address=str(stack.enter_context(exposed)))
        service = Service(settings, log, monitor, embedded=False, runner=_runner(settings))
        call = Calls(log, token_holders(Tokens(service.store.database)), monitor.call_failed)
        guard.call = call
        publish = stack.enter_context(
            _running(server, threads, call, service, settings, _LAST_CALLS_SECONDS)
        )
        with monitor.watching(service, service.runner.counts, publish):
            log("listening", address=bound, tls=bool(credentials), insecure=insecure)
            if ready:
                ready(bound)
            stop.wait()
        log("stopping")
        publish(False)
        service.drain()  # calls are still answered, so that watchers see their jobs end


@contextmanager
def embedded(
    settings: Settings, login: Login | None = None, lend: Callable[[Intake], object] | None = None
) -> Iterator[str]:
    """Host the service on a private Unix socket and yield its gRPC address.

    It runs only the jobs that are made or resumed through it, and leaves those that are
    unfinished at the end interrupted. `lend` is given a way to upload files without the socket.
    """
    # The caller is the operator.
    settings = replace(settings, images="*", fetch_from=settings.fetch_from or "all")
    parent = tempfile.gettempdir()
    if len(os.fsencode(parent)) > _LONGEST_SOCKET_FOLDER:
        parent = "/tmp"
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="replaybox-", dir=parent))
        address = f"unix:{quote(os.fsencode(folder))}/api"
        server, threads = _new_server()
        server.add_insecure_port(address)
        service = Service(settings, _ignore, embedded=True, runner=_runner(settings), login=login)
        call = Calls(_ignore, lambda _: LOCAL_CALLER, _ignore)
        publish = stack.enter_context(_running(server, threads, call, service, settings, None))
        if lend and isinstance(packs := service.store.packs, FilePacks):
            lend(FileIntake(service.store, packs, LOCAL_CALLER))
        publish(True)
        yield address


def _ignore(*_: object, **__: object) -> None:
    pass


def _runner(settings: Settings) -> type[Runner]:
    if not settings.temporal:
        return Runner
    with needs_extra("cluster", "A cluster"):
        from replaybox.cluster.dispatch import Dispatcher
    return Dispatcher


def _has_tokens(settings: Settings) -> bool:
    if not settings.database_url and not settings.home.exists():
        return False
    with closing(open_configured(settings)) as store:
        return Tokens(store.database).exist()


def _new_server(*guards: StreamGuard) -> tuple[grpc.Server, ThreadPoolExecutor]:
    threads = ThreadPoolExecutor(_MOST_CALLS, thread_name_prefix="call")
    server = grpc.server(
        threads, interceptors=[*guards], maximum_concurrent_rpcs=_MOST_CALLS, options=_OPTIONS
    )
    return server, threads


@contextmanager
def _running(
    server: grpc.Server,
    threads: ThreadPoolExecutor,
    call: Calls,
    service: Service,
    settings: Settings,
    grace: float | None,
) -> Iterator[Callable[[bool], None]]:
    """Start the server, and yield what sets its health. The end closes the service too."""
    store = service.store
    with closing(service), threads:  # calls end before the store closes
        blobs_pb2_grpc.add_BlobServiceServicer_to_server(BlobService(call, store, settings), server)
        info_pb2_grpc.add_InfoServiceServicer_to_server(
            InfoService(call, service.checks, settings, service.runner.login), server
        )
        recovery_pb2_grpc.add_RecoveryServiceServicer_to_server(
            RecoveryService(call, store, service.recoveries, settings), server
        )
        names = [f"replaybox.v1.{name}Service" for name in ("Blob", "Info", "Recovery")]
        parts = commits, analysis, restore, history, page, execution, archive, sessions, snapshots
        for part in parts:
            names.append(part.register(server, call, service))
        serving = health.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(serving, server)
        reflection.enable_server_reflection(
            [*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server
        )

        def publish(ready: bool) -> None:
            status = HealthCheckResponse.SERVING if ready else HealthCheckResponse.NOT_SERVING
            for name in ("", *names):
                serving.set(name, status)

        publish(False)
        server.start()
        try:
            yield publish
        finally:
            stopped = server.stop(grace)
            service.runner.close()  # or calls that wait for a job would hold up the end
            stopped.wait()
