import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import docker
import pytest

from replaybox.core.errors import BadInputError, SandboxError
from replaybox.core.execution import Command, Layout
from replaybox.sandbox import Docker, creator
from replaybox.sandbox.channel import Channel

LAYOUT = Layout("/root", ("/root/app",))


def labelled(label):
    return docker.from_env().containers.list(all=True, filters={"label": label})


def test_close_interrupts_a_command_and_removes_the_container(engine, blobs, tmp_path):
    box = engine.open(LAYOUT, blobs, job=str(tmp_path))
    assert len(labelled(f"replaybox.job={tmp_path}")) == 1
    threading.Timer(0.2, box.close).start()
    with pytest.raises(SandboxError):
        box.run(Command(("sleep", "60"), "/", 60))
    assert labelled(f"replaybox.job={tmp_path}") == []


def test_a_dead_container_is_an_error(engine, blobs, tmp_path):
    box = engine.open(LAYOUT, blobs, job=str(tmp_path))
    labelled(f"replaybox.job={tmp_path}")[0].kill()
    with pytest.raises(SandboxError, match="died"):
        box.run(Command(("true",), "/", 60))


def test_sweep_takes_only_this_owners_orphans(engine, tmp_path):
    script = "from replaybox.sandbox import creator; print(creator.this_process(), end='')"
    gone = subprocess.check_output([sys.executable, "-c", script], text=True)
    owner, image, job = str(tmp_path), engine.image(print), f"replaybox.job={tmp_path}"
    try:
        made = [
            docker.from_env().containers.create(
                image,
                "true",
                labels={"replaybox.owner": who, "replaybox.creator": by, "replaybox.job": owner},
            )
            for who, by in [(owner, gone), (owner, creator.this_process()), (f"{owner}2", gone)]
        ]
        Docker(owner).sweep()
        assert set(labelled(job)) == set(made[1:])
    finally:
        for container in labelled(job):
            container.remove()


def test_projects_fit_among_the_systems_folders(engine, blobs):
    box = engine.open(Layout("/root", ("/var/www/a", "/usr/src/a", "/app"), ("/usr/bin",)), blobs)
    try:
        assert [box.writable(p) for p in ("/var/www/b", "/app/x", "/usr/bin/x")] == [1, 1, 0]
        made = box.run(Command(("mkdir", "/var/www/a", "/usr/src/a", "/root/a"), "/", 30))
        assert list(made.changes) == ["/root/a", "/usr/src/a", "/var/www/a"]
    finally:
        box.close()
    with pytest.raises(BadInputError, match="/etc"):
        engine.open(Layout("/root", ("/etc",)), blobs)


def test_no_docker_names_the_fix(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/none")
    with pytest.raises(SandboxError, match="Start it") as caught:
        Docker("test").check()
    assert caught.value.reason == "NO_DOCKER"


def test_warm_containers_serve_once_and_none_is_left(blobs, tmp_path):
    engine, label = Docker(str(tmp_path)), f"replaybox.owner={tmp_path}"
    engine.image(print)
    warm = engine.warm(LAYOUT, 3)
    assert warm.take(blobs) is None
    try:
        warm.refill()
        for thread in threading.enumerate():
            if thread.name == "warm":
                thread.join()
        *_, oldest = labelled(label)
        oldest.kill()
        for _ in range(2):
            with closing(warm.take(blobs)) as box:
                assert box.run(Command(("mkdir", "/tmp/used"), "/", 30)).exit_code == 0
        assert warm.take(blobs) is None
        warm.refill()
    finally:
        warm.close()
        engine.await_removals()
    assert labelled(label) == []


def test_an_early_container_is_used_only_if_it_fits_and_none_is_left(blobs, tmp_path):
    engine, label = Docker(str(tmp_path)), f"replaybox.owner={tmp_path}"
    engine.image(print)
    fitting, other = (engine.start_early(Layout("/root", (at,)), at) for at in ("/root/b", "/b"))
    with (
        closing(engine.open(LAYOUT, blobs, early=fitting)),
        closing(engine.open(LAYOUT, blobs, job="late", early=other)) as box,
    ):
        assert box.run(Command(("test", "-e", "/b"), "/", 30)).exit_code == 1
        other.await_removal()
        assert {one.labels["replaybox.job"] for one in labelled(label)} == {"/root/b", "late"}
    engine.await_removals()
    assert labelled(label) == []


def test_a_reader_is_out_before_its_descriptor_can_be_reused():
    """Or it may go on waiting, on whichever socket gets that number next."""
    inside = threading.Event()

    class Slow(socket.socket):
        def recv(self, size):
            inside.set()
            data = super().recv(size)
            time.sleep(0.2)  # as when the system is slow to wake it
            inside.clear()
            return data

    ours, theirs = socket.socketpair()
    with theirs, Slow(fileno=ours.detach()) as slow, ThreadPoolExecutor(1) as pool:
        channel = Channel(slow)
        channel.send([b"request"])
        reading = pool.submit(channel.reply)
        inside.wait()
        channel.hang_up()
        assert not inside.is_set()
        assert isinstance(reading.exception(), SandboxError)
