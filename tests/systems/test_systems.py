"""What macOS and Windows do differently, brought about on Linux."""

import errno
import fcntl
import os
import subprocess
import sys
from pathlib import Path

import pytest

import replaybox
from replaybox.core.durable import sync_path
from replaybox.local.files import new_file, replacing

F_FULLFSYNC = 51

# As on macOS, children are really forked, here with a connection open.
FORKING = """
import subprocess, sys
from concurrent.futures import ThreadPoolExecutor
import grpc
subprocess._USE_VFORK = False
server, address = grpc.server(ThreadPoolExecutor(1)), f"unix:{sys.argv[1]}"
server.add_insecure_port(address)
server.start()
channel = grpc.insecure_channel(address)
grpc.channel_ready_future(channel).result()
runs = [subprocess.run(["true"], capture_output=True, preexec_fn=int) for _ in range(20)]
print({(run.returncode, run.stderr) for run in runs})
"""
AS_MACOS = """
import sys
sys.platform, real = "darwin", sys.platform
import replaybox
sys.platform = real
"""
AS_COMMAND = """
from click.testing import CliRunner
from replaybox.cli import main
CliRunner().invoke(main, ["jobs", "--help"])
"""


def python(script, *words):
    env = {name: value for name, value in os.environ.items() if not name.startswith("GRPC_")}
    argv = [sys.executable, "-c", script, *map(str, words)]
    return subprocess.run(argv, env=env, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("start", [AS_MACOS, AS_COMMAND], ids=["library", "command"])
def test_grpc_leaves_child_processes_alone(start, tmp_path):
    done = python(start + FORKING, tmp_path / "s")
    assert (done.stdout, "fork" in done.stderr) == ("{(0, b'')}\n", False)


@pytest.mark.parametrize("words", [["recover", "--target", "x"], ["hook", "x"], ["undo", "-h"]])
def test_windows_gets_one_line(words):
    script = "import click, sys; sys.modules['fcntl'] = None; import replaybox.__main__"
    done = python(script, *words)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert "WSL" in line
    assert "/mnt/c/" in line


@pytest.fixture
def flushed(monkeypatch):
    """The inodes that were flushed to the medium."""
    inodes = []

    def control(descriptor, request):
        assert request == F_FULLFSYNC
        inodes.append(os.fstat(descriptor).st_ino)

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", F_FULLFSYNC, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    return inodes


def test_a_saved_file_and_then_its_name_reach_the_medium(flushed, tmp_path):
    with replacing(tmp_path / "a") as partial:
        partial.write_text("a")
    with new_file(tmp_path / "b", replace=False) as file:
        file.write(b"b")
    assert flushed == [(tmp_path / name).stat().st_ino for name in ("a", ".", "b", ".")]


def test_only_a_disk_without_a_full_flush_gets_a_plain_one(flushed, monkeypatch, tmp_path):
    codes, plain = [errno.ENOTSUP, errno.EIO], []

    def refuse(*_):
        raise OSError(codes.pop(0), "refused")

    monkeypatch.setattr(fcntl, "fcntl", refuse)
    monkeypatch.setattr(os, "fsync", plain.append)
    sync_path(tmp_path)
    with pytest.raises(OSError, match="refused"):
        sync_path(tmp_path)
    assert len(plain) == 1


def test_no_write_settles_for_a_plain_fsync():
    texts = {path: path.read_text() for path in Path(replaybox.__file__).parent.rglob("*.py")}
    assert [path.name for path, text in texts.items() if "os.fsync" in text] == ["durable.py"]
    databases = [text for text in texts.values() if "sqlite3.connect" in text]
    assert databases
    assert all("fullfsync=ON" in text for text in databases)
