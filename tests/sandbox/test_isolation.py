import socket

import pytest

from replaybox.core.execution import Command, Layout


def test_only_loopback(sh):
    assert sh("python -c 'import socket; print(socket.if_nameindex())'").output == b"[(1, 'lo')]\n"


def test_cannot_reach_a_listener_on_the_host(sh):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = listener.getsockname()
        socket.create_connection(address).close()
        assert b"Connection refused" in sh(f"echo > /dev/tcp/127.0.0.1/{address[1]}").output


def test_sees_no_host_file_or_variable(engine, blobs, tmp_path, monkeypatch):
    monkeypatch.setenv("HOST_ONLY", "dummy")
    (tmp_path / "host-only").write_text("dummy")
    box = engine.open(Layout("/home/ada", (str(tmp_path),)), blobs)
    try:
        names = {line.split(b"=")[0] for line in box.run(Command(("env",), "/", 30)).output.split()}
        assert names == {b"PATH", b"HOME", b"USER", b"LANG", b"TMPDIR"}
        assert box.run(Command(("test", "-e", f"{tmp_path}/host-only"), "/", 30)).exit_code == 1
    finally:
        box.close()


def test_has_no_privileges(sh):
    status = sh("cat /proc/self/status").output
    for line in (b"CapBnd:\t0000000000000000", b"NoNewPrivs:\t1", b"Seccomp:\t2", b"Uid:\t1000"):
        assert line in status
    assert b"Read-only file system" in sh("touch /var/tmp/x").output


def test_the_agent_survives_a_logged_kill_and_keeps_its_pipes_private(sh):
    assert b"Permission denied" in sh("pkill -INT python; pkill -9 python; ls /proc/1/fd").output
    assert sh("echo on").output == b"on\n"


@pytest.mark.parametrize(
    ("limit", "script", "words"),
    [
        ("time", "sleep 60", "0.3 s"),
        ("memory", "python -c 'import time; x = b\"x\" * (300 << 20); time.sleep(60)'", "128 MiB"),
        ("disk", "cat /dev/zero > big; sleep 60", "32 MiB"),
        ("disk", "truncate -s 1T sparse", "32 MiB"),
        (
            "disk",
            "python -c 'import os\nfor _ in range(30): os.mkdir(n:=200*\"x\"); os.chdir(n)'",
            "4,095",
        ),
        ("processes", "for i in {1..100}; do sleep 60 & done; wait", "48 processes"),
        ("output", "yes", "8 MiB"),
    ],
)
def test_a_limit_ends_the_command_and_the_next_one_works(sh, limit, script, words):
    outcome = sh(script, seconds=0.3 if limit == "time" else 30)
    assert outcome.limit == limit
    assert words in outcome.reason
    after = sh("echo on | tee next")
    assert (after.output, after.limit, list(after.changes)) == (b"on\n", None, ["/work/next"])


def test_printing_a_lot_is_no_offence(sh):
    outcome = sh("head -c 5000000 /dev/zero")
    assert (len(outcome.output), outcome.exit_code, outcome.limit) == (5_000_000, 0, None)
