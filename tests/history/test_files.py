import json
import os
import pty
import subprocess
from types import SimpleNamespace

import pytest

from replaybox.client import BadInputError, Client
from replaybox.logs.discover import find_file
from tests.conftest import PROGRAMS
from tests.logbuilder import Log

ROOT = "/home/dev/app"
TEXT = "".join(f"line {n}\n" for n in range(10))
RAW = b"\x1b[2J\xff\r\n"


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    claude = tmp_path_factory.mktemp("claude")
    log = Log(ROOT).write("a.txt", TEXT).bash("mv a.txt b.txt")
    between = log.now
    log.bash("mv b.txt c.txt && echo more >> c.txt").bash("rm c.txt")  # steps 2 and 3
    log.write("c.txt", "unrelated\n").read("old.txt", "older than the logs\n")  # 4 and 5
    log.read("part.txt", "two", start=2, total=9)  # 6
    log.bash(r"printf '\033[2J\377\r\n' > raw; chmod +x raw; head -c 5000000 /dev/zero > big")
    log.read("old.txt", "edited by hand\n").save(claude)  # 8
    with Client() as client:
        job = client.wait(client.start(source_roots=[ROOT], claude_dir=claude).id).id
        yield SimpleNamespace(client=client, job=job, claude=claude, between=between)


def test_renames_are_followed_both_ways(past):
    def names(path):
        return [(v.path, v.state) for v in past.client.file_versions(past.job, path)]

    life = [("a.txt", "present"), ("b.txt", "present"), ("c.txt", "present"), ("c.txt", "absent")]
    assert names("a.txt") == names(f"{ROOT}/b.txt") == life
    assert names("./c.txt") == [*life, ("c.txt", "present")]
    last = past.client.read_file(past.job, "a.txt")
    assert last.content == f"{TEXT}more\n".encode()
    assert "step 3 removed it" in last.reason
    earlier = past.client.read_file(past.job, "c.txt", before=past.between)
    assert (earlier.path, earlier.content) == ("b.txt", TEXT.encode())


@pytest.mark.parametrize(
    ("path", "step", "state"),
    [
        ("a.txt", 0, "present"),
        ("a.txt", 4, "absent"),
        ("c.txt", 3, "absent"),
        ("old.txt", 2, "unknown"),
        ("old.txt", 5, "present"),
        ("old.txt", 7, "doubtful"),
        ("part.txt", 7, "unknown"),
        ("never.txt", 7, "unknown"),
    ],
)
def test_what_is_known_at_a_step(past, path, step, state):
    file = past.client.read_file(past.job, path, step=step)
    assert file.state == state
    assert (file.content is None) == (state in ("absent", "unknown"))
    assert file.reason or state == "present"


def test_a_file_may_be_larger_than_a_message(past):
    assert past.client.read_file(past.job, "big").content == bytes(5_000_000)


def test_a_wrong_path_is_explained(past):
    for path, words in {"src/old.txt": "did you mean old.txt", "/etc/x": "not a file in"}.items():
        with pytest.raises(BadInputError, match=words):
            past.client.read_file(past.job, path)


def test_the_command_keeps_bytes_but_for_a_terminal(past, cli, tmp_path):
    words = ["recover-file", f"{ROOT}/raw", "--claude-dir", past.claude]
    command = [PROGRAMS / "replaybox", *words]
    assert subprocess.run(command, capture_output=True, check=True).stdout == RAW
    screen, terminal = pty.openpty()
    subprocess.run(command, stdout=terminal, check=True)
    assert os.read(screen, 100).decode() == "\\x1b[2J\ufffd\r\n"
    os.close(screen)
    os.close(terminal)
    cli(*words, "--output", "saved")
    assert (tmp_path / "saved").read_bytes() == RAW
    assert os.access(tmp_path / "saved", os.X_OK)
    assert "exists" in cli(*words, "--output", "saved", expect=2).stderr

    words[1] = "c.txt"
    versions = json.loads(cli(*words, "--list", "--json").stdout)["versions"]
    assert [version["step"]["number"] for version in versions] == [0, 1, 2, 3, 4]
    assert cli(*words, "--step", 1).stdout == TEXT


def test_the_project_is_found_from_the_path(tmp_path):
    Log(ROOT).write("src/one.py", "1\n").write("same", "").save(tmp_path)
    Log("/home/dev/web").write("two.js", "2\n").write("same", "").save(tmp_path)

    assert find_file(f"{ROOT}/src/one.py", tmp_path, []) == (ROOT, f"{ROOT}/src/one.py")
    assert find_file("~/web/two.js", tmp_path, []) == ("/home/dev/web", "/home/dev/web/two.js")
    assert find_file("src/one.py", tmp_path, []) == (ROOT, "src/one.py")
    with pytest.raises(BadInputError, match="Cannot tell which project"):
        find_file("same", tmp_path, [])
