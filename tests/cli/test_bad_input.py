import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.logbuilder import Log

CASE = Path(__file__).parents[1] / "corpus/recorded/basic"
ROOT = "/home/dev/projects/todo-cli"


def snapshot(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("", "--target DIR or --output"),
        ("--target full", "is not empty"),
        ("--target full/notes", "is not a folder"),
        ("--target full/notes/below", "is not a folder"),
        ("--target claude/out", "overlaps Claude Code's folder"),
        ("--target . --from-index 3", "overlaps Claude Code's folder"),
        ("--target alias/out", "overlaps Claude Code's folder"),
        ("--target full/out --logs-dir full", "overlaps --logs-dir"),
        ("--target full/out --baseline full", "overlaps --baseline"),
        ("--target out --report out/report.json", "overlaps --target"),
        ("--output full/notes", "exists"),
        ("--output full", "is a folder"),
        ("--target out --report full/notes", "not a replaybox report"),
        ("--target out --logs-dir nowhere", "nowhere is not a folder"),
        ("--target out --baseline nowhere@main", "does not exist"),
        ("--target out --baseline full/notes", "not a git bundle"),
        ("--target out --cutoff 20260529", "a time or an event's number"),
        ("--target out --undo last", "not an event's number"),
        ("--target out --cutoff teatime", "2026-05-29T13:20:00Z"),
        ("--target out --start 2026-02-01 --cutoff 2026-01-01", "not before"),
        ("--target out --author nobody", "Name <email>"),
        ("--target out --override-execute ls", "NUMBER=COMMAND"),
    ],
)
def test_refused_with_the_cause_and_nothing_changed(cli, tmp_path, home, flags, cause):
    shutil.copytree(CASE / "claude", tmp_path / "claude")
    (tmp_path / "alias").symlink_to("claude")
    (tmp_path / "full").mkdir()
    (tmp_path / "full/notes").write_text("mine")
    before = snapshot(tmp_path)
    done = cli("recover", "--claude-dir", "claude", "--source-root", ROOT, *flags.split(), expect=2)
    assert cause in done.stderr
    assert snapshot(tmp_path) == before
    assert snapshot(home) == {}


def test_an_unknown_root_lists_the_known_ones(cli, tmp_path):
    done = cli("recover", "--claude-dir", CASE / "claude", "--target", "out", expect=2)
    assert f"No logs for {tmp_path}" in done.stderr
    assert ROOT in done.stderr


def test_no_docker_fails_with_the_cause(cli, tmp_path):
    Log(ROOT).bash("touch a").save(tmp_path / "claude")
    flags = ["--claude-dir", "claude", "--source-root", ROOT, "--target", "out"]
    done = cli("recover", *flags, expect=1, env={"DOCKER_HOST": f"unix://{tmp_path}/none"})
    assert "Docker" in done.stderr
    assert not (tmp_path / "out").exists()


def test_no_server_fails_with_the_cause(cli):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unanswered.getsockname()[1]}"
        assert address in cli("jobs", "--server", address, expect=1).stderr


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "replaybox", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"grpc", "rich", "docker", "pydantic", "replaybox.client"}
