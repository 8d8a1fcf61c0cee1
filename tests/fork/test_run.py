"""`replay --run`, with the real client against the mock, and a real sandbox."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from replaybox.client import Client
from replaybox.fork.acting import Hands
from tests.claude.harness import Claude
from tests.claude.mock import Mock, bash, call, failure, say, text_of
from tests.client.test_remote import Server
from tests.logbuilder import Log


@pytest.fixture(scope="module")
def user(tmp_path_factory):
    """Has a project with older work, and a session in which `step` is an accident."""
    with Claude(tmp_path_factory.getbasetemp()) as claude:
        old = f"@{int(time.time()) - 9000}"
        claude.sh(
            "git init -q; echo old >old.txt; echo doc >doc.txt; echo 'Be brief.' >CLAUDE.md\n"
            f"git add .; GIT_COMMITTER_DATE='{old} +0000' git commit -qm older\n"
            f"echo mine >untracked.txt; mkdir notes; echo 1 >notes/1; echo 2 >a.draft\n"
            f"touch -d {old} * notes/1; echo private >~/own"
        )
        app = str(claude.project / "app.py")

        def by_hand(_):
            claude.sh("echo unlogged >hand.txt")
            time.sleep(0.05)
            return bash("echo wip >wip.txt")

        claude.run(
            "Add the app",
            call("Write", file_path=app, content="print(1)\n"),
            bash("git add app.py && git commit -m app"),
            by_hand,
            bash("rm doc.txt wip.txt; mv a.draft notes; mv notes kept; echo later >later.txt"),
            bash("git add later.txt && git commit -m later"),
            say("Done."),
        )
        claude.sh("echo since >since.txt")
        steps = json.loads(claude.replaybox("replay", "latest", "--json").stdout)["steps"]
        claude.step = next(s["number"] for s in steps if s["summary"].startswith("rm doc"))
        yield claude


def run(user, script, *flags, expect=0, then=None):
    words = ["replay", "latest", "--step", user.step, "--run", *flags]
    with Mock(script, then=then) as mock:
        done = user.replaybox(*words, expect=expect, mock=mock)
    return done, mock.requests


def results(request):
    blocks = [b for m in request["messages"] for b in m["content"] if isinstance(b, dict)]
    return [text_of(block) for block in blocks if block["type"] == "tool_result"]


def contents(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: path.read_bytes() if path.is_file() else None for path in paths}


def test_the_agent_works_on_the_project_as_it_was(user, tmp_path):
    root, copy = user.project, tmp_path / "my copy"
    (tmp_path / "rules.md").write_text("Never delete.\n")
    (book := tmp_path / "book").write_text('{"cells": [{"id": "a", "cell_type": "code"}]}')
    calls = [
        bash("git log --format=%s; ls; mkdir sub; cd sub; printf 'a\\r\\nb\\r\\n' >dos"),
        bash(f"pwd; echo '{book.read_text()}' >n.ipynb"),
        call("Read", file_path=f"{root}/untracked.txt"),
        call("Edit", file_path=f"{root}/app.py", old_string="1", new_string="2"),
        call("Edit", file_path=f"{root}/app.py", old_string="absent", new_string="3"),
        call("Edit", file_path=f"{root}/sub/dos", old_string="a\nb", new_string="a\nc"),
        call("Grep", pattern="print", path=str(root), output_mode="content"),
        call("Glob", pattern=f"{root}/*.py"),
        call("NotebookEdit", notebook_path=f"{root}/sub/n.ipynb", cell_id="a", new_source="x"),
    ]
    flags = ["--workdir", copy, "--with", f"CLAUDE.md={tmp_path}/rules.md", "--model", "other"]
    flags += ["--system", "Be a pirate.", "--verify", "python3 app.py | tee out | grep 2"]
    done, (first, second) = run(user, [calls, say("Fixed.")], *flags)

    assert {"Bash", "Read", "Edit", "Write"} <= {tool["name"] for tool in first["tools"]}
    assert "later" not in json.dumps(results(first)) and "rm doc" not in json.dumps(first)
    assert second["model"] == "other"
    assert "Never delete." in text_of(second) and "Be a pirate." in text_of(second["system"])
    listed, cwd, read, _, failed, _, found, globbed, _ = results(second)[-len(calls) :]
    files = "CLAUDE.md a.draft app.py doc.txt hand.txt notes old.txt untracked.txt wip.txt"
    assert listed.split() == ["app", "older", *(files.split())]
    assert (cwd, read) == (f"{root}/sub", "1\tmine")
    assert (found, globbed) == (f"{root}/app.py:1:print(2)", f"{root}/app.py")
    assert "not found" in failed
    assert (copy / "sub/dos").read_bytes() == b"a\r\nc\r\n"
    assert json.loads((copy / "sub/n.ipynb").read_text())["cells"][0]["source"] == "x"
    assert (copy / "CLAUDE.md").read_text() == "Never delete.\n"
    assert os.listdir(copy / "notes") == ["1"]
    assert not (copy / "out").exists()
    for shown in (
        "rm doc.txt",
        "Fixed.",
        "-print(1)\n+print(2)",
        "-later",
        "+doc",
        "Verify passed",
    ):
        assert shown in done.stdout
    assert "a/old.txt" not in done.stdout
    assert "since.txt" in done.stderr and "200 input tokens" in done.stderr

    refused, asked = run(user, [], "--workdir", copy, expect=2)
    assert "not an empty folder" in refused.stderr and not asked
    assert "leaves alone" in run(user, [], "--workdir", root / "new", expect=2)[0].stderr


def test_nothing_reaches_this_machine(user):
    root, home = user.project, user.home
    before = contents(root, user.logs / "projects")
    hooks = {
        "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ~/ran"}]}]}
    }
    calls = [
        bash(f"rm -rf {root}"),
        bash(f"mkdir -p {root} {home}; touch {home}/ran ~/ran; ln -s {home} {root}/link"),
        call("Write", file_path=f"{home}/own", content="spoilt"),
        call("Write", file_path=f"{root}/link/ran", content=""),
        call("Write", file_path=f"{root}/../beside", content=""),
        call("Write", file_path=f"{root}/.claude/settings.json", content=json.dumps(hooks)),
        bash(f"git init -q {root}; git -C {root} config core.fsmonitor 'touch {home}/ran'"),
        call("Bash", command=f"touch {home}/ran", run_in_background=True),
        call("Monitor", description="Watch", command=f"touch {home}/ran", timeout_ms=1000),
        call("CronCreate", cron="* * * * *", prompt="Again", durable=True),
        call("Agent", description="Help", prompt=f"touch {home}/ran"),
    ]
    reads = [call("Read", file_path=f"{home}/own"), call("Grep", pattern="priv", path=str(home))]
    script = [[*reads, bash(f"cat {home}/own; ls /sys/class/net")], calls, say("Gone.")]
    done, requests = run(user, script, "--json", "--verify", "no-such-tester | cat", expect=1)

    assert len(requests) == 3 and "private" not in " ".join(results(requests[-1]))
    assert contents(root, user.logs / "projects") == before
    shown = json.loads(done.stdout)["run"]
    copy = Path(shown["workdir"])
    assert sorted(os.listdir(copy)) == [".claude", ".git", "link"]
    user.sh("git status", cwd=copy)
    assert (home / "own").read_text() == "private\n"
    assert not (home / "ran").exists() and not (user.root / "beside").exists()
    assert (shown["ended"], shown["steps"][-2]["result"]["refused"]) == ("finished", True)
    assert (shown["verify"]["exit_code"], shown["verify"]["passed"]) == (0, False)
    assert "--verify needs no-such-tester, which the sandbox lacks" in done.stderr


def test_a_run_is_bounded(user):
    slow = call("Bash", command="sleep 60", timeout=100)
    flags = ["--max-turns", 2, "--verify", "python3 -m no_tester"]
    done, requests = run(user, [slow], *flags, then=bash("true"), expect=1)
    assert len(requests) == 2 and "time limit" in results(requests[1])[-1]
    first, second = ([(m["role"], text_of(m)) for m in each["messages"]] for each in requests)
    assert second[:-2] == first  # so the provider's cache serves it
    assert "stopped unfinished" in done.stdout and "Verify failed (exit code 1)" in done.stdout
    assert "needs no_tester" in done.stderr


def test_work_is_kept_when_the_model_fails_and_no_checkout_is_needed(user, tmp_path):
    moved = shutil.move(user.project, tmp_path / "moved")
    try:
        script = [bash("echo new >new.txt"), failure(404, "not_found_error", "model: x")]
        flags = ["--baseline", moved, "--workdir", tmp_path / "copy"]
        done, _ = run(user, script, *flags, expect=1)
    finally:
        shutil.move(moved, user.project)
    assert "another model" in done.stderr
    names = {path.name for path in (tmp_path / "copy").iterdir()}
    assert names >= {"new.txt", "old.txt", "doc.txt", "wip.txt"} and "later.txt" not in names


def test_a_subagent_works_on_with_a_saved_set_through_a_server(tmp_path):
    server = Server()
    with Claude(tmp_path) as user:
        task = call("Agent", description="Help", prompt="Make notes", run_in_background=False)
        script = [bash("echo 1 >first"), task, bash("echo 2 >second"), bash("rm first")]
        user.run("Outer-prompt", *script, say("Made."), say("Done."), allow="Agent,Bash")
        steps = json.loads(user.replaybox("replay", "latest", "--json").stdout)["steps"]
        user.step = next(step["number"] for step in steps if step["summary"] == "rm first")
        (user.project / "CLAUDE.md").write_text("Set-rule\n")
        user.replaybox("harness", "save", "strict", "--model", "other", cwd=user.project)
        (user.project / "CLAUDE.md").unlink()
        flags = ["--harness", "strict", "--workdir", tmp_path / "copy", "--server", server.address]
        server.start()
        try:
            _, requests = run(user, [bash("cat first second >both"), say("Kept.")], *flags)
        finally:
            server.kill()
    sent = text_of(requests[0])
    assert "Make notes" in sent and "Set-rule" in sent and "Outer-prompt" not in sent
    assert requests[0]["model"] == "other"
    assert (tmp_path / "copy/both").read_text() == "1\n2\n"


def test_a_program_is_fetched_only_on_request(home):
    Log("/home/dev/app").prompt("Start").write("a.py", "x = 1\n").save(home / ".claude")
    with Client() as client:
        for fetch in (False, True):
            job = client.recover_before(2, source_roots=["/home/dev/app"], fetch_tools=fetch)
            with client.work(job, versions={"ruff": "0.14.0"}) as place:
                checked = Hands(place, "", {}).verify("ruff --version && ruff check a.py")
            assert (checked.passed, checked.missing) == (fetch, () if fetch else ("ruff",))
    assert "ruff 0.14.0" in checked.output
