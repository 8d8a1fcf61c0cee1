import json
import os
import subprocess
import sys
import tarfile
import time
import uuid
from pathlib import Path

import pytest

from replaybox.client import BadInputError, Client

CASE = Path(__file__).parents[1] / "corpus/recorded/basic"
ROOT = "/home/dev/projects/todo-cli"


def git(folder, *words):
    command = ["git", "-c", "user.name=Dev", "-c", "user.email=dev@example.com", *words]
    return subprocess.check_output(command, cwd=folder, text=True).strip()


def snapshot(folder):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "app"
    folder.mkdir()
    git(folder, "init", "-qb", "main")
    for name in ("one", "two", "three"):
        (folder / name).write_text(name)
        git(folder, "add", ".")
        git(folder, "commit", "-qm", f"Add {name}")
    return folder


def test_files_refs_and_commits_are_reported_and_the_original_stays(cli, project, tmp_path, home):
    (home / ".gitconfig").write_text("[user]\nname = Dev\nemail = dev@example.com\n")
    (project / "node_modules").mkdir()
    (project / "node_modules/big").write_bytes(secret := os.urandom(3 << 20))
    os.mkfifo(project / "pipe")
    git(project, "gc", "-q")
    tip, parent = git(project, "rev-parse", "HEAD", "HEAD~").split()
    original = snapshot(project)
    line = """git diff-files --quiet && git reset -q --hard HEAD~ && git tag -am v1 v1
        chmod +x one; echo more >>two; touch new ~/note /tmp/x node_modules/big
        echo 'echo hi' >.git/hooks/pre-commit; pwd; echo oops >&2; exit 3"""
    saved = tmp_path / "tree.tar.gz"
    done = json.loads(cli("exec", "--json", "--output", saved, line, cwd=project, expect=3).stdout)

    assert (done["stdout"], done["stderr"]) == ("/workspace/project\n", "oops\n")
    assert {each["path"]: each["change"] for each in done["paths"]} == {
        "/home/user/note": "added",
        ".git/hooks/pre-commit": "added",
        "new": "added",
        "one": "changed",
        "two": "changed",
        "three": "deleted",
    }
    moved, tagged = done["refs"]
    assert moved == {"repository": ".", "name": "refs/heads/main", "old": tip, "new": parent}
    assert (tagged["name"], tagged["old"]) == ("refs/tags/v1", None)
    assert done["unreachable"] == [
        {"repository": ".", "id": tip, "subject": "Add three", "destroyed": False}
    ]
    assert [each["path"] for each in done["left_out"]] == ["pipe"]
    assert done["disabled"] == [{"path": ".git/hooks/pre-commit", "what": "hook"}]
    with tarfile.open(saved) as archive:
        assert archive.extractfile("node_modules/big").read() == secret
        assert ".git/hooks/pre-commit" not in archive.getnames()
    assert snapshot(project) == original
    stored = b"".join(p.read_bytes() for p in (home / "replaybox").rglob("*") if p.is_file())
    assert stored
    assert secret[:64] not in stored


def test_the_summary_of_a_worktree_that_is_wiped_out(cli, project, tmp_path):
    git(project, "worktree", "add", "-q", "../side")
    line = 'git log -1 --format=%s; rm -rf "$PWD"'
    done = cli("exec", "--dir", tmp_path / "side", "--", "sh", "-c", line)
    assert done.stdout == "Add three\n"
    for told in ("deleted one", "refs/heads/side deleted", "unreachable (3)", "one (destroyed)"):
        assert told in done.stderr


def test_a_recovery_is_at_its_original_path():
    with Client() as client:
        job = client.wait(client.start(source_roots=[ROOT], claude_dir=CASE / "claude").id)
        files = sorted(client.report(job.id)["files"])
        assert files
        for checkpoint in (None, job.checkpoints):
            done = client.exec(
                "pwd; find . -type f -printf '%P\\n'", recovery=job.id, checkpoint=checkpoint
            )
            root, *found = done.stdout.decode().split()
            assert (root, sorted(found)) == (ROOT, files)
            assert not done.paths
        with pytest.raises(BadInputError, match="no checkpoint 99"):
            client.exec("true", recovery=job.id, checkpoint=99)


def test_commands_fail_as_they_really_do():
    with Client() as client:
        assert client.exec(["npm", "install"]).exit_code == 127
        done = client.exec("cat; git init -q; git push", stdin=b"\xff\0")
    assert (done.exit_code, done.stdout) == (128, b"\xff\0")
    assert b"No configured push destination" in done.stderr


def test_a_limit_gives_its_reason(cli):
    done = cli("exec", "--timeout", "0.3", "--", "touch made; sleep 60", expect=124)
    assert "time limit of 0.3 s" in done.stderr
    assert "added   made" in done.stderr
    done = cli("exec", "yes", env={"REPLAYBOX_SANDBOX_OUTPUT": "1000"}, expect=137)
    assert done.stdout == "y\n" * 500
    assert "output limit" in done.stderr


@pytest.mark.parametrize(
    ("words", "told"),
    [
        ([], "Missing argument"),
        (["--dir", "absent", "true"], "not a folder"),
        (["--from", "ffff", "true"], "no recovery"),
        (["--dir", "app", "true"], "limit of 5 paths"),
    ],
)
def test_its_own_failures_are_told_apart(cli, project, words, told):
    assert told in cli("exec", *words, env={"REPLAYBOX_MAX_FILES": "5"}, expect=125).stderr


def is_running(mark):
    return subprocess.run(["pgrep", "-f", f"^{mark}"], capture_output=True).returncode == 0


def test_output_streams_and_hanging_up_ends_the_command():
    mark = uuid.uuid4().hex

    def hang_up(_):
        assert is_running(mark)
        raise InterruptedError

    with Client() as client:
        with pytest.raises(InterruptedError):
            client.exec(f"exec -a {mark} sh -c 'echo up; sleep 600; :'", on_stdout=hang_up)
        deadline = time.monotonic() + 30
        while is_running(mark):
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_a_closed_pipe_ends_it_quietly(tmp_path):
    words = [sys.executable, "-m", "replaybox", "exec", "yes"]
    with subprocess.Popen(words, cwd=tmp_path, stdout=-1, stderr=-1) as running:
        assert running.stdout.readline() == b"y\n"
        running.stdout.close()
        assert (running.wait(60), running.stderr.read()) == (141, b"")
