"""What an operator sees of a served port: JSON logs, metrics and readiness."""

import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from socket import AF_INET, AF_INET6
from wsgiref.simple_server import WSGIRequestHandler, make_server
from wsgiref.types import StartResponse, WSGIEnvironment

import structlog
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    make_wsgi_app,
)
from prometheus_client.exposition import ThreadingWSGIServer

from replaybox.api.listening import Address, cannot_listen
from replaybox.jobs.run import Log, origin
from replaybox.jobs.service import Service

_CHECK_SECONDS = 5
_JOB_SECONDS = (1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600)


def json_log() -> Log:
    logger = structlog.wrap_logger(
        structlog.PrintLogger(sys.stderr),
        processors=[
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.JSONRenderer(),
        ],
    )
    log: Log = logger.info
    return log


class Monitor:
    """A `core.metrics.Metrics`. No label holds a caller, an id or a path."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._failing: list[str] | None = None
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._ended = Histogram(
            "replaybox_job_seconds",
            "How long jobs ran, by the state that they reached",
            ["state"],
            registry=registry,
            buckets=_JOB_SECONDS,
        )
        self._retries = Counter(
            "replaybox_job_retries", "Automatic resumptions of jobs", registry=registry
        )
        self._refusals = Counter(
            "replaybox_call_errors", "Calls that ended in an error", ["code"], registry=registry
        )
        self._jobs = Gauge("replaybox_jobs", "Unfinished jobs", ["state"], registry=registry)
        self._ready = Gauge("replaybox_ready", "1 if Docker and the store work", registry=registry)

    def job_ended(self, state: str, seconds: float) -> None:
        self._ended.labels(state).observe(seconds)

    def job_retried(self) -> None:
        self._retries.inc()

    def call_failed(self, code: str) -> None:
        self._refusals.labels(code).inc()

    @contextmanager
    def watching(
        self,
        service: Service,
        counts: Callable[[], tuple[int, int]],
        publish: Callable[[bool], None],
    ) -> Iterator[None]:
        """Keep readiness current. Probes only read the outcome, so they cost Docker nothing."""
        self._jobs.labels("queued").set_function(lambda: counts()[0])
        self._jobs.labels("running").set_function(lambda: counts()[1])
        stop = threading.Event()

        def check() -> None:
            try:
                failing = [each.name for each in service.checks() if each.status == "failed"]
            except Exception as error:
                self._log("checks failed", where=origin(error))
                failing = ["checks"]
            if not stop.is_set():
                self._set_failing(failing)
                publish(not failing)

        def repeat() -> None:
            while not stop.wait(_CHECK_SECONDS):
                check()

        check()
        threading.Thread(target=repeat, name="readiness", daemon=True).start()
        try:
            yield
        finally:
            stop.set()
            self._set_failing(["stopping"])

    def _set_failing(self, failing: list[str]) -> None:
        if failing != self._failing:
            self._failing = failing
            self._ready.set(not failing)
            self._log("readiness", ready=not failing, failing=failing)

    @contextmanager
    def exposed(self, address: Address) -> Iterator[Address]:
        """Serve /metrics and /ready over HTTP."""

        class Server(ThreadingWSGIServer):
            address_family = AF_INET6 if ":" in address.host else AF_INET

        try:
            server = make_server(address.host, address.port, self._answer, Server, _Quiet)
        except OSError:
            raise cannot_listen(address) from None
        with server:
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            try:
                yield address._replace(port=server.server_port)
            finally:
                server.shutdown()

    def _answer(self, environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        if environ["PATH_INFO"] == "/metrics":
            body: Iterable[bytes] = make_wsgi_app(self._registry)(environ, start)
            return body
        if environ["PATH_INFO"] != "/ready":
            status, text = "404 Not Found", "Try /metrics or /ready."
        elif self._failing == []:
            status, text = "200 OK", "ready"
        else:
            status = "503 Service Unavailable"
            text = f"not ready: {', '.join(self._failing or ['starting'])}"
        start(status, [("Content-Type", "text/plain")])
        return [f"{text}\n".encode()]


class _Quiet(WSGIRequestHandler):
    timeout = 30

    def log_message(self, format: str, *args: object) -> None:
        """Its lines are not JSON."""
