"""A full disk, a Docker that goes away, SIGTERM, and faults that do not pass."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from replaybox.client import BadInputError, Client, ReplayboxError
from replaybox.store.states import State
from replaybox.store.store import open_store
from tests.api.wire import ROOT, bash, write
from tests.crash import rig

SPIN = [bash("touch spun; cat /dev/zero > /dev/null")]


def finished(client, job, folder):
    assert client.wait(job).state == "complete"
    client.download(job, target=folder / "out")
    return rig.files(folder / "out")


def container_of(job, other_than=()):
    label = f"replaybox.job={job}"
    return rig.until(lambda: set(rig.containers(label)) - set(other_than), pause=0.02)


def test_a_full_disk_fails_the_job_and_leaves_it_resumable(tmp_path):
    mount = 'mount -t tmpfs -o size=24m,mode=700 tmpfs "$REPLAYBOX_HOME" && exec "$@"'
    wrapper = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, "sh"]
    with rig.Server(tmp_path, wrapper) as server, server.client() as client:
        filler = Path(f"/proc/{server.process.pid}/root{server.home}/filler")
        job = client.start(**rig.save_logs(tmp_path / "claude", rig.calls())).id
        container_of(job)
        with filler.open("wb", buffering=0) as file, pytest.raises(OSError, match="No space"):
            while True:
                file.write(bytes(1 << 16))
        with pytest.raises(ReplayboxError, match="Free some space") as caught:
            client.wait(job)
        assert caught.value.reason == "DISK_FULL"
        rig.until(lambda: not rig.containers(f"replaybox.job={job}"), 30, 0.1)
        filler.unlink()
        client.resume(job)
        assert finished(client, job, tmp_path) == rig.expected()


class Relay:
    """Stands between the server and Docker, so that the connection can be cut."""

    def __init__(self, path):
        self.up, self._ends = True, []
        self._docker = os.environ.get("DOCKER_HOST", "/var/run/docker.sock").removeprefix("unix://")
        self._listener = socket.create_server(str(path), family=socket.AF_UNIX)
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                if not self.up:
                    near.close()
                    continue
                far = socket.socket(socket.AF_UNIX)
                far.connect(self._docker)
                self._ends += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._pump, args=pair, daemon=True).start()

    def _pump(self, source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def cut(self):
        self.up = False
        for end in self._ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.cut()
        for end in [self._listener, *self._ends]:
            end.close()


def test_a_job_outwaits_a_lost_docker_connection(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cut")
    with (
        closing(Relay(folder / "docker")) as relay,
        rig.Server(folder, ["env", f"DOCKER_HOST=unix://{folder}/docker"]) as server,
        server.client() as client,
    ):
        job = client.start(**rig.save_logs(folder / "claude", rig.calls())).id
        container_of(job)
        relay.cut()
        rig.until(lambda: server.events("job started") == 2, pause=0.02)
        threading.Timer(1, setattr, (relay, "up", True)).start()
        assert finished(client, job, folder) == rig.expected()
        server.assert_clean()


@pytest.mark.parametrize(("seconds", "state"), [(60, State.COMPLETE), (0, State.QUEUED)])
def test_sigterm_lets_a_job_end_or_hands_it_to_the_next_server(tmp_path, seconds, state):
    with rig.Server(tmp_path, drain_seconds=seconds) as server, server.client() as client:
        job = client.start(**rig.save_logs(tmp_path / "claude", rig.calls())).id
        container_of(job)
        server.process.terminate()
        assert server.process.wait(90) == 0
        with closing(open_store(server.home)) as store:
            left = store.records.get(job)
        assert (left.state, left.attempts) == (state, 0)
        server.assert_clean()
        server.start()
        assert finished(client, job, tmp_path) == rig.expected()


@pytest.mark.parametrize("reason", ["TOO_MANY_ATTEMPTS", "SANDBOX_FAILED"])
def test_attempts_are_bounded(tmp_path, reason):
    with rig.Server(tmp_path, max_attempts=2) as server, server.client() as client:
        job, seen = client.start(**rig.save_logs(tmp_path / "claude", SPIN)).id, set()
        for _ in range(2):
            seen |= container_of(job, seen)
            server.crash() if reason == "TOO_MANY_ATTEMPTS" else rig.kill_container(job)
        with pytest.raises(ReplayboxError) as caught:
            client.wait(job)
        assert caught.value.reason == reason
        server.assert_clean()


def test_an_embedded_run_outlives_its_container(tmp_path):
    with Client() as client:
        job = client.start(**rig.save_logs(tmp_path / "claude", rig.calls())).id
        rig.until(lambda: rig.kill_container(job), pause=0.02)
        assert finished(client, job, tmp_path) == rig.expected()


def test_two_commands_share_one_new_store(tmp_path, cli):
    def recover(name):
        rig.save_logs(tmp_path / name, rig.calls(name))
        cli("recover", "--source-root", ROOT, "--claude-dir", name, "--target", f"{name}-out")
        assert rig.files(tmp_path / f"{name}-out") == rig.expected(name)

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(recover, "ab"))
    assert "Jobs: 2," in cli("store", "check").stdout


@pytest.mark.parametrize("setting", ["MAX_FILES", "MAX_TREE_BYTES"])
def test_a_tree_past_a_limit_fails_until_the_limit_is_raised(tmp_path, monkeypatch, setting):
    with monkeypatch.context() as patch:
        patch.setenv(f"REPLAYBOX_{setting}", "20")
        with Client() as client:
            steps = [write("a", "1\n"), bash("for n in $(seq 30); do echo $n > f$n; done")]
            job = client.start(**rig.save_logs(tmp_path / "claude", steps)).id
            with pytest.raises(BadInputError, match=f"REPLAYBOX_{setting}"):
                client.wait(job)
    with Client() as client:
        client.resume(job)
        assert len(finished(client, job, tmp_path)) == 31


def test_deleting_a_recovery_removes_its_logs(tmp_path, home):
    def stored():
        return sum(path.stat().st_size for path in (home / "replaybox").rglob("*.pack"))

    options = rig.save_logs(tmp_path / "claude", [write("a", "1\n")], os.urandom(100_000))
    with Client() as client:
        jobs = [client.wait(client.start(**options).id).id for _ in range(2)]
        client.delete(jobs[0])
        assert stored() > 100_000
        client.delete(jobs[1])
        assert stored() < 500  # the listing of the logs
