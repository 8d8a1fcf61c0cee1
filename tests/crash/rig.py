"""A real server process that can be killed, and a project for it to recover."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing

import docker

from replaybox.client import Client
from replaybox.jobs.model import stored_roots
from replaybox.jobs.service import container_label
from replaybox.settings import Settings
from replaybox.store.check import check
from replaybox.store.store import open_store
from tests.api.wire import ROOT, bash, log, write

BATCHES, STEPS = 3, 5


def until(condition, seconds=120, pause=0.002):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(pause)
    return found


def containers(label, **options):
    with closing(docker.from_env()) as engine:
        return [each["Id"] for each in engine.api.containers(filters={"label": label}, **options)]


def kill_container(job):
    """Whether the job had a running container to kill."""
    with closing(docker.from_env()) as engine:
        for container in containers(f"replaybox.job={job}"):
            try:
                engine.api.kill(container)
            except docker.errors.APIError:
                continue  # it had just ended
            return True
    return False


def calls(name="n", lines=200_000):
    """Appending shows a step that ran twice or never. Each batch ends in a large write."""
    made = [bash("git init -q -b main")]
    for batch in range(BATCHES):
        for step in range(STEPS):
            made += [write("note", f"{batch} {step} {n}\n") for n in range(9)]
            made.append(bash(f"echo {name}{batch}.{step} >> count"))
        made.append(
            bash(f"seq {batch} {lines} > big{batch}; git add count; git commit -qm {batch}")
        )
    return made


def expected(name="n", lines=200_000):
    steps = (f"{name}{batch}.{step}\n" for batch in range(BATCHES) for step in range(STEPS))
    big = {f"big{n}": "".join(f"{i}\n" for i in range(n, lines + 1)) for n in range(BATCHES)}
    return {"count": "".join(steps), "note": f"{BATCHES - 1} {STEPS - 1} 8\n", **big}


def save_logs(folder, steps, padding=b""):
    path = folder / "projects/-home-dev-app/s.jsonl"
    path.parent.mkdir(parents=True, exist_ok=True)
    summary = json.dumps({"type": "summary", "summary": padding.hex()})
    path.write_bytes(log(steps) + summary.encode() + b"\n")
    return {"source_roots": [ROOT], "claude_dir": folder, "author": "Dev <dev@example.com>"}


def files(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name != ".git"}


class Server:
    def __init__(self, folder, wrapper=(), **settings):
        self.home = folder / "store"
        self.home.mkdir(parents=True, mode=0o700)
        self.log = folder / "server.log"
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        self._wrapper = wrapper
        settings |= {"home": self.home, "listen": self.address}
        self._env = {f"REPLAYBOX_{key.upper()}": str(value) for key, value in settings.items()}

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.process.terminate()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()

    def start(self):
        with self.log.open("ab") as output:
            self.process = subprocess.Popen(
                [*self._wrapper, sys.executable, "-m", "replaybox", "serve"],
                env=os.environ | self._env,
                stderr=output,
            )
        until(self._listening, pause=0.02)

    def _listening(self):
        assert self.process.poll() is None, self.log.read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def crash(self):
        self.process.kill()
        self.process.wait()
        self.start()

    def client(self, **options):
        return Client(self.address, **options)

    def events(self, name):
        return self.log.read_text().count(f'"event": "{name}"')

    def assert_clean(self):
        with closing(open_store(self.home)) as store:
            assert check(store, stored_roots).faults == []
            label = f"replaybox.owner={container_label(store, Settings(home=self.home))}"
        until(lambda: not containers(label, all=True), 30, 0.1)
