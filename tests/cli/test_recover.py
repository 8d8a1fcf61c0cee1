import json
import os
import signal
import subprocess
import sys
import tarfile
import time
from pathlib import Path

import pytest

CASE = Path(__file__).parents[1] / "corpus/recorded/basic"
BASIC = ["--claude-dir", CASE / "claude", "--source-root", "/home/dev/projects/todo-cli/"]
REPLAYBOX = Path(sys.executable).with_name("replaybox")


def session(tmp_path, *commands):
    """Write a log in which each command succeeded, and return the flags that recover it."""
    lines = []
    for n, command in enumerate(commands):
        use = {"type": "tool_use", "id": f"t{n}", "name": "Bash", "input": {"command": command}}
        result = {"type": "tool_result", "tool_use_id": f"t{n}", "content": "", "is_error": False}
        for role, block in (("assistant", use), ("user", result)):
            count = len(lines)
            record = {
                "type": role,
                "uuid": f"u{count}",
                "parentUuid": f"u{count - 1}" if count else None,
                "sessionId": "s",
                "cwd": "/home/dev/app",
                "version": "2.1.358",
                "timestamp": f"2026-05-29T13:{count:02}:00.000Z",
                "message": {"role": role, "content": [block]},
            }
            if role == "user":
                record["toolUseResult"] = {"stdout": "", "stderr": "", "interrupted": False}
            lines.append(json.dumps(record) + "\n")
    log = tmp_path / "claude/projects/-home-dev-app/s.jsonl"
    log.parent.mkdir(parents=True)
    log.write_text("".join(lines))
    return ["--claude-dir", tmp_path / "claude", "--source-root", "/home/dev/app"]


def paste(line):
    env = {name: value for name, value in os.environ.items() if name != "REPLAYBOX_HOME"}
    done = subprocess.run(line, shell=True, cwd="/", env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_recover_into_the_working_directory_then_manage_the_job(cli, tmp_path):
    tree = tmp_path / "tree"
    tree.mkdir()
    done = cli("recover", *BASIC, "--target", ".", "--report", "../report.json", cwd=tree)
    report = json.loads((tmp_path / "report.json").read_text())
    assert done.stdout.startswith(f"Recovered /home/dev/projects/todo-cli in {tree}\n")
    assert report["files"].keys() == json.loads((CASE / "truth.json").read_text())["files"].keys()

    (job,) = json.loads(cli("jobs", "--json").stdout)
    assert (job["id"], job["state"]) == (report["id"], "complete")
    assert "CHECKPOINT" in cli("jobs", "show", job["id"][:4]).stdout
    cli("download", job["id"], "--checkpoint", job["checkpoints"], "--output", "last.tar.gz")
    with tarfile.open(tmp_path / "last.tar.gz") as archive:
        for name in report["files"]:
            assert archive.extractfile(name).read() == (tree / name).read_bytes()
    cli("jobs", "delete", job["id"])
    cli("jobs", "show", job["id"], expect=2)


@pytest.mark.parametrize("way", ["--on-halt resume", "--override-skip"])
def test_each_command_printed_at_a_halt_works_when_pasted(cli, tmp_path, way):
    flags = session(tmp_path, "echo 1 > first", "cp absent copy", "echo 2 > last")
    target = tmp_path / "it's here"
    outputs = ["--target", target.name, "--output", "tree.tar.gz", "--report", "report.json"]
    done = cli("recover", *flags, "--strict", *outputs, expect=10)
    event = json.loads((tmp_path / "report.json").read_text())["halt"]["event"]
    assert f"Halted at event {event}:" in done.stdout
    assert os.listdir(target) == ["first"]

    (target / "my notes").touch()
    paste(next(line for line in done.stdout.splitlines() if way in line))
    assert (target / "last").read_text() == "2\n"
    assert len(list(tmp_path.glob("it's here.backup-*/my notes"))) == 1
    assert len(list(tmp_path.glob("tree.tar.gz.backup-*"))) == 1


def test_from_index_starts_from_the_target_and_backs_it_up(cli, tmp_path):
    flags = session(tmp_path, "echo logged > file", "echo more >> file")
    cli("recover", *flags, "--dry-run", "--report", "plan.json")
    second = json.loads((tmp_path / "plan.json").read_text())["decisions"][1]["event"]
    (tmp_path / "tree").mkdir()
    (tmp_path / "tree/file").write_text("mine\n")
    cli("recover", *flags, "--from-index", second, "--target", "tree")
    assert (tmp_path / "tree/file").read_text() == "mine\nmore\n"
    assert [path.read_text() for path in tmp_path.glob("tree.backup-*/file")] == ["mine\n"]


def test_require_clean_exits_11_and_still_delivers(cli, tmp_path):
    flags = session(tmp_path, "echo a > file", "sed -i s/a/b/ file")
    cli("recover", *flags, "--require-clean", "--target", "clean")
    (sed,) = [
        line for line in cli("recover", *flags, "--dry-run").stdout.splitlines() if "sed -i" in line
    ]
    skip = ["--override-skip", sed.split()[1]]
    cli("recover", *flags, *skip, "--require-clean", "--target", "tree", expect=11)
    assert (tmp_path / "tree/file").read_text() == "a\n"


def test_bad_input_that_only_the_server_sees_exits_2_and_keeps_no_job(cli, tmp_path):
    cli("recover", *BASIC, "--override-skip", 99999, "--target", "tree", expect=2)
    assert json.loads(cli("jobs", "--json").stdout) == []
    assert not (tmp_path / "tree").exists()


def test_ctrl_c_leaves_a_job_that_the_printed_command_finishes(cli, tmp_path):
    flags = session(tmp_path, "python3 -c 'import time; time.sleep(6)' && echo done > file")
    command = [REPLAYBOX, "recover", *flags, "--debug", "--target", tmp_path / "tree"]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        assert run.stdout.readline().startswith("CLASSIFY")
        time.sleep(0.5)
        run.send_signal(signal.SIGINT)
        errors = run.communicate(timeout=60)[1]
    assert run.returncode == 130, errors
    paste(next(line for line in errors.splitlines() if " resume " in line))
    assert (tmp_path / "tree/file").read_text() == "done\n"


def test_serve_answers_the_other_commands(cli, tmp_path):
    command = [REPLAYBOX, "serve", "--listen", "127.0.0.1:0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr if line.startswith("Listening on"))
            remote = ["--server", line.split()[-1]]
            env = {"REPLAYBOX_HOME": str(tmp_path / "unused")}
            cli("recover", *BASIC, "--target", "tree", *remote, env=env)
            assert "complete" in cli("jobs", *remote, env=env).stdout
            checks = json.loads(cli("doctor", "--json", *remote, env=env).stdout)
        finally:
            server.terminate()
    assert {check["name"]: check["status"] for check in checks}["docker"] == "ok"
    assert not (tmp_path / "unused").exists()


@pytest.mark.parametrize("from_target", [False, True])
def test_each_command_printed_at_a_loss_works_when_pasted(cli, tmp_path, from_target):
    work = 'mkdir src && for n in 1 2 3; do seq -f "line $n %g" 200 > src/$n.py; done'
    session(
        tmp_path, "touch first", work, "touch skipped", "rm -rf ./*", "touch later", "touch y z"
    )
    start = tmp_path / ("it's out" if from_target else "survivor")
    start.mkdir()
    (start / "kept").write_text("kept\n")
    flags = ["--start", "2026-05-29T13:02Z"] if from_target else ["--baseline", "survivor"]
    flags += ["--source-root", "/home/dev/app", "--target", "it's out", "--report", "report.json"]
    flags += ["--override-skip", "2", "--override-execute", "5=touch y", "--strict-reads"]
    done = cli("recover", *flags, env={"CLAUDE_CONFIG_DIR": "claude"})
    for line in done.stdout.splitlines():
        if " --source-root " in line:
            paste(line)

    def names(folder):
        return sorted(path.name for path in (tmp_path / folder).iterdir())

    before = ["kept", "src"] if from_target else ["first", "kept", "src"]
    assert names("it's out") == [*before[:-1], "later", "src", "y"]
    assert names("it's out-keep-3") == ["later", "y"]
