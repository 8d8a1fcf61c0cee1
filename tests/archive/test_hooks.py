import fcntl
import json
import os
import subprocess
import sys

import pytest

from replaybox.cli._claude_settings import EVENTS, ClaudeSettings
from replaybox.recorder import snapshots
from tests.api.served import eventually, served
from tests.archive.samples import finished

THEIRS = {
    "model": "opus é \ud800",
    "hooks": {
        "Stop": [{"matcher": "", "hooks": [{"type": "command", "command": "replaybox jobs"}]}],
        "Notification": [],
        "PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "prompt", "prompt": "Safe?"}]}],
    },
    "permissions": {"allow": ["Bash(ls:*)"]},
}


def hook(claude, event="Stop"):
    hooks = json.loads((claude / "settings.json").read_bytes())["hooks"]
    return hooks[event][-1]["hooks"][0]["command"]


def answer(claude, event, cwd, command=""):
    given = json.dumps({"cwd": str(cwd), "tool_input": {"command": command}}).encode()
    done = subprocess.run(hook(claude, event), shell=True, input=given, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
    return json.loads(done.stdout or "{}")


def fire(claude, cwd, **env):
    """With a large input, until the pipes close."""
    done = subprocess.run(
        hook(claude),
        shell=True,
        input=b"x" * 300_000,
        capture_output=True,
        cwd=cwd,
        env=os.environ | env,
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")


def recording(cli):
    checks = json.loads(cli("doctor", "--json", expect=None).stdout)
    return next((c["status"], c["detail"]) for c in checks if c["name"] == "recording")


def await_hook(home):
    eventually(lambda: list(home.glob("replaybox/hooks/*/last.json")))


def test_install_and_uninstall_touch_only_their_own(cli, claude, home):
    real = home / "dotfiles.json"
    real.write_bytes(
        original := json.dumps(THEIRS, indent="\t")
        .replace("\\u00e9", "é")
        .replace("\n", "\r\n")
        .encode()
        + b"\r\n"
    )
    real.chmod(0o640)
    (claude / "settings.json").symlink_to(real)
    cli("archive", "install")
    installed = real.read_bytes()
    assert json.loads(installed)["hooks"]["Stop"][0] == THEIRS["hooks"]["Stop"][0]
    assert "already" in cli("archive", "install").stdout and real.read_bytes() == installed

    cli("archive", "install", env={"REPLAYBOX_HOME": str(home / "it's moved")})
    assert "moved" in hook(claude) and real.read_text().count("exec /bin/sh") == len(EVENTS)
    cli("archive", "uninstall")
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (original, 0o640)
    assert (claude / "settings.json").is_symlink()
    assert "There are no" in cli("archive", "uninstall").stdout


@pytest.mark.parametrize("saved", [None, b"", b"\xef\xbb\xbf{}", "{}".encode("utf-16")])
def test_settings_may_be_absent_or_empty(cli, claude, saved):
    if saved is not None:
        (claude / "settings.json").write_bytes(saved)
    cli("archive", "install")
    assert hook(claude)
    cli("archive", "uninstall")
    assert json.loads(left := (claude / "settings.json").read_bytes()) == {}
    assert left.startswith((saved or b"")[:3])


def test_numbers_stay_as_they_were_written(claude):
    numbers = ["1e999", "0.10000000000000000001", "-0", "9" * 5000]
    (path := claude / "settings.json").write_text(f'{{"a": 1, "a": 1, "n": [{",".join(numbers)}]}}')
    ClaudeSettings(claude).install(lambda _: "ours", "ours".__eq__)
    assert json.loads(path.read_text(), parse_int=str, parse_float=str)["n"] == numbers


@pytest.mark.parametrize(("version", "hooked"), [("1.0.128", False), ("2.1.101", True)])
def test_failed_calls_are_hooked_unless_the_client_would_refuse_the_file(claude, version, hooked):
    log = finished()
    for record in log.records:
        record["version"] = version
    log.save(claude)
    ClaudeSettings(claude).install(lambda _: "ours", "ours".__eq__)
    assert ("PostToolUseFailure" in (claude / "settings.json").read_text()) == hooked


@pytest.mark.parametrize(
    "saved",
    [
        '{"a": 1,}',
        "[1]",
        '{"hooks": {"Stop": "x"}}',
        '{"a": NaN}',
        '{"permissions": {"deny": ["Bash"], "deny": []}}',
    ],
)
def test_settings_that_cannot_be_read_are_left_alone(cli, claude, saved):
    (claude / "settings.json").write_text(saved)
    assert "left as it is" in cli("archive", "install", expect=2).stderr
    assert (claude / "settings.json").read_text() == saved


def test_a_hook_archives_in_the_background_and_doctor_tells(cli, claude, home, client, tmp_path):
    assert recording(cli)[1].startswith("off")
    cli("archive", "install")
    assert "no hook has run" in recording(cli)[1]
    log = finished().save(claude)
    (tmp_path / "click.py").write_text("raise SystemExit('the project was imported')")
    fire(claude, tmp_path, REPLAYBOX_SERVER="127.0.0.1:1", REPLAYBOX_HOME=str(tmp_path / "other"))
    await_hook(home)
    assert len(client.sessions()) == 1
    assert recording(cli)[0] == "ok"
    os.utime(log, (0, log.stat().st_mtime + 3600))
    assert recording(cli)[0] == "failed"
    settings = json.loads((claude / "settings.json").read_text())
    (claude / "settings.json").write_text(json.dumps(settings | {"disableAllHooks": True}))
    assert "disableAllHooks" in recording(cli)[1]


def test_a_hook_that_comes_during_a_sync_is_not_forgotten(cli, claude, home, client, tmp_path):
    cli("archive", "install")
    fire(claude, tmp_path)
    await_hook(home)
    (path,) = home.glob("replaybox/hooks/*/lock")
    with path.open() as lock, pytest.raises(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)  # the first is still resting
    finished().save(claude)
    fire(claude, tmp_path)
    eventually(client.sessions)


def test_with_the_server_down_a_hook_succeeds_and_doctor_fails(cli, claude, home, tmp_path):
    with served(tmp_path) as server:
        (tmp_path / "token").write_text(token := server.token("zoe"))
        install = ("archive", "install", "--server", server.address)
        assert "--token-file" in cli(*install, env={"REPLAYBOX_TOKEN": token}, expect=2).stderr
        assert "needs a token" in cli(*install, expect=2).stderr
        assert not (claude / "settings.json").exists()
        cli(*install, "--token-file", "token")
    assert token not in hook(claude)
    fire(claude, "/")
    await_hook(home)
    status, detail = recording(cli)
    assert (status, server.address in detail) == ("failed", True)


def test_the_released_line_archives_only_logs_until_it_is_replaced(cli, claude, home, tmp_path):
    store = home / "replaybox"
    line = (
        f"cat >/dev/null; nohup env REPLAYBOX_HOME={store} REPLAYBOX_SERVER= REPLAYBOX_CONFIG= "
        f"{sys.executable} -P -m replaybox hook {store}/hooks/0 --claude-dir {claude}"
        " >/dev/null 2>&1 </dev/null &"
    )
    released = {"Stop": [{"hooks": [{"type": "command", "command": line, "timeout": 5}]}]}
    (claude / "settings.json").write_text(json.dumps({"hooks": released}))
    fire(claude, tmp_path)
    await_hook(home)
    assert "logs only" in recording(cli)[1] and not snapshots.projects(store)
    said = cli("archive", "install", "--no-guard").stdout
    assert str(store / "snapshots") in said and ".env" in said
    assert "nohup" not in (claude / "settings.json").read_text()

    (project := home / "app").mkdir()
    (project / "a.txt").write_text("a")
    assert answer(claude, "PreToolUse", project, "git push -f") == {}
    assert len(snapshots.projects(store)) == 1


def test_the_hooks_ask_and_tell_what_is_not_recorded(cli, claude, home):
    cli("archive", "install")
    (project := home / "app").mkdir()
    (project / "film.mov").touch()
    os.truncate(project / "film.mov", 1 << 30)
    asked = answer(claude, "PreToolUse", project, "rm film.mov")["hookSpecificOutput"]
    assert asked["permissionDecision"] == "ask" and "film.mov" in asked["permissionDecisionReason"]
    assert "film.mov" in answer(claude, "SessionStart", project)["systemMessage"]
    assert "film.mov" in cli("doctor", expect=None).stdout
    assert "not recorded" in answer(claude, "SessionStart", home)["systemMessage"]

    path = claude / "settings.json"
    installed = path.read_text()
    for gone in (sys.executable, "/hooks/hook.sh"):
        path.write_text(installed.replace(gone, "/gone" + gone))
        assert "nothing is being recorded" in answer(claude, "SessionStart", home)["systemMessage"]
        assert "hookSpecificOutput" not in answer(claude, "PreToolUse", project, "rm film.mov")
        assert recording(cli)[0] == "failed"
