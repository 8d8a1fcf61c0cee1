"""Real PostgreSQL, SeaweedFS and Temporal, and replaybox's own processes, all on loopback."""

import json
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psycopg
from obstore.exceptions import BaseError
from obstore.store import S3Store

from replaybox.client import Client
from replaybox.settings import Settings
from replaybox.store.store import Store, open_configured

KEYS = {"AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy-secret"}
_TOOLS = Path(__file__).parents[2] / ".tools/cluster/bin"
# PostgreSQL refuses to run as root. In a user namespace, root is someone else with the same files.
_NOT_ROOT = ["unshare", "--map-user=1000", "--map-group=1000"] if os.geteuid() == 0 else []


def free_ports(count: int) -> list[int]:
    """Below the range of outgoing connections, so that a stopped server finds its port again."""
    ports: list[int] = []
    while len(ports) < count:
        port = 20_000 + secrets.randbelow(12_000)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports += {port} - set(ports)
    return ports


def program(name: str) -> str:
    found = shutil.which(name, path=_TOOLS) or shutil.which(name)
    assert found, f"{name} is missing. `make test-cluster` installs it."
    return found


class Process:
    def __init__(
        self,
        log: Path,
        command: Sequence[object],
        ready: Callable[[], object],
        env: Mapping[str, str] | None = None,
        stop: int = signal.SIGTERM,
    ) -> None:
        self.log, self._command, self._ready = log, list(map(str, command)), ready
        self._env, self._stop = env or {}, stop
        self.start()

    def start(self) -> None:
        self._before = self.log.stat().st_size if self.log.exists() else 0
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                self._command,
                env={**os.environ, **self._env},
                cwd=self.log.parent,
                stdout=output,
                stderr=output,
            )

    def wait(self) -> Self:
        deadline = time.monotonic() + 120
        while not self._ready():
            assert self.process.poll() is None, self.log.read_text()[-3000:]
            assert time.monotonic() < deadline, self.log.read_text()[-3000:]
            time.sleep(0.05)
        return self

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()

    def close(self) -> None:
        self.process.send_signal(signal.SIGCONT)
        self.process.send_signal(self._stop)
        try:
            self.process.wait(60)
        finally:
            self.process.kill()


class Backing:
    """The three servers, which any number of clusters may share."""

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        self._sql, self._s3, self._temporal, *spare = free_ports(10)
        for name in ("postgres", "weed"):
            (folder / name).mkdir(mode=0o700)
        ports = ["master.port", "volume.port", "filer.port"]
        ports += [f"{name}.grpc" for name in (*ports, "s3.port")]
        weed = [program("weed"), "server", "-dir=weed", "-ip=127.0.0.1", "-s3"]
        weed += [f"-s3.port={self._s3}", "-s3.port.iceberg=0", "-master.raftHashicorp"]
        weed += [f"-{name}={port}" for name, port in zip(ports, spare, strict=True)]
        weed += ["-master.volumeSizeLimitMB=256", "-volume.max=100", "-volume.minFreeSpace=0"]
        self.weed = Process(folder / "weed.log", weed, self._has_bucket, KEYS, signal.SIGKILL)
        stack.callback(self.weed.close)

        temporal = [program("temporal"), "server", "start-dev", "--headless", "--ip=127.0.0.1"]
        temporal += [f"--port={self._temporal}", "--db-filename=temporal.db"]
        self.temporal = Process(
            folder / "temporal.log", temporal, self._temporal_answers, stop=signal.SIGKILL
        )
        stack.callback(self.temporal.close)

        initdb = [*_NOT_ROOT, program("initdb"), "-A", "trust", "-U", "test", "-N", "postgres"]
        initdb.append("--locale=C")  # which leaves the encoding unset, the harder case
        subprocess.run(initdb, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        postgres = [*_NOT_ROOT, program("postgres"), "-D", "postgres", "-k", "", "-h", "127.0.0.1"]
        self.postgres = Process(
            folder / "postgres.log",
            [*postgres, "-p", self._sql],
            lambda: self._run_sql("SELECT 1"),
            stop=signal.SIGINT,
        )
        stack.callback(self.postgres.close)
        self._admin = f"127.0.0.1:{spare[0]}.{spare[3]}"
        for each in (self.postgres, self.temporal, self.weed):
            each.wait()

    def new_cluster(self) -> dict[str, str]:
        """The settings of a cluster with an empty store."""
        name = f"test{secrets.token_hex(4)}"
        assert self._run_sql(f"CREATE DATABASE {name}")
        return {
            "database_url": f"postgresql://test:dummy-password@127.0.0.1:{self._sql}/{name}",
            "blobs_url": f"s3://replaybox/{name}",
            "blobs_endpoint": f"http://127.0.0.1:{self._s3}",
            "temporal": f"127.0.0.1:{self._temporal}",
        }

    def _run_sql(self, statement: str) -> bool:
        url = f"postgresql://test@127.0.0.1:{self._sql}/postgres"
        with suppress(psycopg.OperationalError), psycopg.connect(url, autocommit=True) as session:
            session.execute(statement.encode())
            return True
        return False

    def _temporal_answers(self) -> bool:
        ask = [program("temporal"), "operator", "namespace", "describe", "--namespace=default"]
        ask.append(f"--address=127.0.0.1:{self._temporal}")
        return subprocess.run(ask, capture_output=True).returncode == 0

    def _has_bucket(self) -> bool:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", self._s3)):
                return False
        shell = [program("weed"), "shell", f"-master={self._admin}"]
        subprocess.run(shell, input=b"s3.bucket.create -name replaybox\n", capture_output=True)
        bucket = S3Store(
            "replaybox",
            endpoint=f"http://127.0.0.1:{self._s3}",
            access_key_id=KEYS["AWS_ACCESS_KEY_ID"],
            secret_access_key=KEYS["AWS_SECRET_ACCESS_KEY"],
            client_options={"allow_http": True},
        )
        with suppress(BaseError, OSError):
            return bool(bucket.put("ready", b"ready"))
        return False


@contextmanager
def backing(folder: Path) -> Iterator[Backing]:
    with ExitStack() as stack:
        yield Backing(folder, stack)


class Node(Process):
    """`replaybox serve` or `replaybox worker`."""

    def __init__(self, folder: Path, role: str, env: Mapping[str, str]) -> None:
        folder.mkdir(parents=True)
        self.address = f"127.0.0.1:{free_ports(1)[0]}"
        own = {"REPLAYBOX_HOME": str(folder / "home"), "REPLAYBOX_LISTEN": self.address}
        word = "listening" if role == "serve" else "working"
        command = [sys.executable, "-m", "replaybox", role]
        super().__init__(folder / "log", command, lambda: self.events(word), {**env, **own})

    def events(self, name: str, **fields: object) -> list[dict[str, Any]]:
        """Since it was last started."""
        lines = self.log.read_bytes()[self._before :].split(b"\n")[:-1]
        records = [json.loads(line) for line in lines if not line.startswith(b"Listening on")]
        return [each for each in records if each.items() >= {"event": name, **fields}.items()]

    def client(self, token: str | None = None) -> Client:
        return Client(self.address, token=token)


def variables(settings: Mapping[str, object]) -> dict[str, str]:
    return KEYS | {f"REPLAYBOX_{key.upper()}": str(value) for key, value in settings.items()}


class Cluster:
    def __init__(self, folder: Path, settings: Mapping[str, Any], stack: ExitStack) -> None:
        os.environ.update(KEYS)  # or obstore would ask the cloud's metadata service for some
        self.settings, self.env = settings, variables(settings)
        self.servers = [Node(folder / f"server{n}", "serve", self.env) for n in range(2)]
        self.workers = [Node(folder / f"worker{n}", "worker", self.env) for n in range(2)]
        for node in (*self.servers, *self.workers):
            stack.callback(node.close)
        self.store: Store = stack.enter_context(
            closing(open_configured(Settings(home=folder / "own", **settings)))
        )
        for node in (*self.servers, *self.workers):
            node.wait()

    def holder(self, job: str) -> Node | None:
        record = self.store.records.get(job)
        found = (w for w in self.workers if record and w.events("working", worker=record.holder))
        return next(found, None)


@contextmanager
def cluster(folder: Path, settings: Mapping[str, Any]) -> Iterator[Cluster]:
    """Two API servers and two workers."""
    with ExitStack() as stack:
        yield Cluster(folder, settings, stack)
