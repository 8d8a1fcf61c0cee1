"""What a recovery writes and suggests loses nothing and shows no secret."""

import json
import os
import shlex
import stat
import subprocess
import tarfile

import pytest
from click.testing import CliRunner

from replaybox.cli import main
from replaybox.cli._pasting import write_command
from replaybox.cli._server import Server
from tests.logbuilder import Log

ROOT = "/home/dev/app"
LONG = "vendor/" + "a b; touch ran " * 14 + ".css"
HOOKS = '{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "make"}]}]}}\n'


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = os.umask(0o022)

    def invoke(*words, expect=0):
        done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
        assert done.exit_code == expect, done.output
        return done

    yield invoke
    os.umask(before)


def logs(log, tmp_path):
    log.save(tmp_path / "claude")
    return ["--claude-dir", tmp_path / "claude", "--source-root", ROOT]


@pytest.mark.parametrize("flags", [[], ["--no-bash"]])
def test_next_steps_are_whole_stay_inside_and_spare_later_work(run, tmp_path, flags):
    log = Log(ROOT).write("web/package.json", "{}\n").write("vendor/keep", "").write("a.py", "a\n")
    for place in ("edited.js", "../outside.js", "/tmp/outside.js", f"{ROOT}/whole.js", LONG):
        log.bash(f"curl -o {shlex.quote(place)} https://x.test/a")
    log.bash("cd web && npm install").bash("black .")
    log.write("edited.js", "mine\n").write("a.py", "b\n")
    if not flags:
        log.bash("ln -s /tmp away").bash("curl -o away/x.js https://x.test/a")
    done = run("recover", *logs(log, tmp_path), *flags, "--target", "out", "--report", "r.json")
    steps = [
        step["command"] for step in json.loads((tmp_path / "r.json").read_text())["next_steps"]
    ]
    assert steps == [
        "curl -fL -o ./whole.js https://x.test/a",
        f"curl -fL -o '{LONG}' https://x.test/a",
        "(cd ./web && npm install)",
    ]
    assert "".join(f"\n  {step}" for step in steps) + "\n" in done.stdout


def test_a_pasted_word_keeps_what_a_terminal_is_not_shown():
    word = "a\tb\n'é\\!\udcff"
    line = write_command(Server("", None, None, insecure=False), [word])
    assert line.isprintable()
    printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"])
    assert printed.split(b"\0")[-2] == os.fsencode(word)


def test_outputs_are_private_masked_and_name_what_would_run(run, tmp_path):
    runs = {".claude/settings.json": HOOKS, ".envrc": "make\n", "web/.vscode/tasks.json": "{}\n"}
    log = Log(ROOT).prompt("The password is swordfish. Or log in with password hunter22")
    log.write(".env", "DB=plainword\nOTHER=q8Zr71mmXa\n").write(
        "a.py", "k = 'ghp_" + "a1" * 18 + "'\n"
    )
    log.bash(
        "cat .env; echo q8Zr71mmXa hunter22", "DB=plainword\nOTHER=q8Zr71mmXa\nq8Zr71mmXa hunter22"
    )
    log.read("old/.env", "PART=fragmentary", start=5, total=20)
    log.write(".claude/settings.local.json", '{"permissions": {}}\n').bash("chmod 6755 a.py")
    for name, text in runs.items():
        log.write(name, text)
    given = logs(log, tmp_path)
    done = run("recover", *given, "--target", "out", "--output", "t.tgz", "--report", "r.json")
    report = json.loads((tmp_path / "r.json").read_text())
    assert [each["path"] for each in report["runs_programs"]] == list(runs)
    for name, text in runs.items():
        assert name in done.stdout.partition("can run programs")[2]
        assert (tmp_path / "out" / name).read_text() == text
    with tarfile.open(tmp_path / "t.tgz") as archive:
        assert archive.getmember("a.py").mode == 0o755

    run("report", report["id"], "--html", "page.html")
    page = (tmp_path / "page.html").read_text()
    secrets = ("swordfish", "hunter22", "plainword", "q8Zr71mmXa", "ghp_a1", "fragmentary")
    assert [secret for secret in secrets if secret in page] == []
    assert "+OTHER=__SECRET" in page

    run("analyze", *given, "--output", "calls.csv")
    for name in ("t.tgz", "r.json", "page.html", "calls.csv"):
        assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o600, name
    (tmp_path / "r.json").chmod(0o644)
    run("download", report["id"], "--report", "r.json")
    assert stat.S_IMODE((tmp_path / "r.json").stat().st_mode) == 0o600


def test_json_that_only_resembles_a_report_is_kept(run, tmp_path):
    mine = '{"version": 1, "id": "order-7", "status": "complete", "files": {}}'
    (tmp_path / "order.json").write_text(mine)
    given = logs(Log(ROOT).write("a", "a\n"), tmp_path)
    done = run("recover", *given, "--dry-run", "--report", "order.json", expect=2)
    assert "not a replaybox report" in done.stderr
    assert (tmp_path / "order.json").read_text() == mine


def test_a_linked_worktree_stays_linked_and_gets_its_commits_on_request(run, tmp_path):
    def git(folder, *words):
        who = ["-c", "user.name=Dev", "-c", "user.email=dev@example.com"]
        return subprocess.check_output(["git", *who, *words], cwd=tmp_path / folder, text=True)

    git(".", "init", "-q", "main")
    git("main", "commit", "-q", "--allow-empty", "-m", "Start")
    git("main", "worktree", "add", "-q", "-b", "topic", "../linked")
    pointer = (tmp_path / "linked/.git").read_bytes()
    log = Log(ROOT).write("a.txt", "a\n").bash("git add -A && git commit -qm Next")
    done = run("recover", *logs(log, tmp_path), "--start", "2026-01-01", "--target", "linked")
    assert (tmp_path / "linked/.git").read_bytes() == pointer
    assert git("linked", "status", "--porcelain") == "?? a.txt\n"
    words = shlex.split(done.stdout.partition("commits there:\n")[2].splitlines()[0])
    run(*words[words.index("restore") :], "--yes")
    assert "Next" in git("main", "log", "--all", "--format=%s")
