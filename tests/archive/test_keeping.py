import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from replaybox.client import BadInputError, Client
from tests.api.served import served
from tests.archive.samples import ROOT, finished, limited
from tests.conftest import PROGRAMS
from tests.logbuilder import Log

CORPUS = Path(__file__).parents[1] / "corpus"


def recovered(client, folder, root=ROOT):
    job = client.wait(client.start(source_roots=[root], archived=True).id)
    client.download(job.id, target=folder)
    return {path.name: path.read_text() for path in folder.iterdir()}


def stored(home):
    return b"".join(path.read_bytes() for path in (home / "replaybox").rglob("*") if path.is_file())


@pytest.mark.parametrize("case", ["git-history", "hand-edits", "subagents"])
def test_a_recorded_case_comes_back_from_the_archive_alone(case, cli, claude, home, tmp_path):
    for each in ("basic", case):
        shutil.copytree(CORPUS / "recorded" / each / "claude", claude, dirs_exist_ok=True)
    cli("archive", "sync")
    shutil.rmtree(claude)
    cli("store", "gc")
    # The grader names the case's own logs, which this hides.
    wrapper = tmp_path / "archived"
    wrapper.write_text(
        f"#!{sys.executable}\nimport os, sys\nwords = sys.argv\n"
        f"words[words.index('--claude-dir') + 1] = {str(claude)!r}\n"
        f"os.environ['REPLAYBOX_HOME'] = {str(home / 'replaybox')!r}\n"
        f"os.execv({str(PROGRAMS / 'replaybox')!r}, [*words, '--archived'])\n"
    )
    wrapper.chmod(0o755)
    grade = [sys.executable, CORPUS / "score.py", "--command", wrapper, CORPUS / "recorded" / case]
    said = subprocess.run(grade, capture_output=True, text=True).stdout
    assert "cases 1/1" in said and "silently wrong 0, false alarms 0" in said, said
    cli("store", "check")


def test_a_sync_adds_only_what_is_new_and_never_settings(client, claude, home):
    log = Log(ROOT).prompt(os.urandom(400_000).hex())
    before = log.save(claude).stat().st_size
    (claude / ".credentials.json").write_text("hunter2")
    assert client.archive_status().waiting == 1
    assert (client.sync().size, client.sync().files) == (before, 0)
    after = log.write("a", "1").save(claude).stat().st_size
    assert client.sync().size == after - before
    held = client.archive_status()
    assert (held.sessions, held.files, held.size, held.waiting) == (1, 1, after, 0)
    assert b"hunter2" not in stored(home)


DAMAGE = {
    "cut": lambda data: data[: len(data) // 2],
    "emptied": lambda data: b"",
    "zeroed": lambda data: bytes(len(data)),
    "head removed": lambda data: b"".join(data.splitlines(True)[3:]),
    "redacted": lambda data: data.replace(b"second", b"[gone]"),
    "redacted and cut": lambda data: b"".join(
        data.replace(b"first", b"xxxxx").splitlines(True)[:3]
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_log_that_is_damaged_and_then_grows_costs_nothing(damage, archive, claude, tmp_path):
    log = Log(ROOT).prompt("Go").write("a", "first").write("b", "second")
    client, path, known = archive(log), claude / log.name, len(log.records)
    path.write_bytes(DAMAGE[damage](path.read_bytes()))
    assert (client.sync().rewritten, client.sync().rewritten) == (1, 0)
    assert client.archive_status().waiting == 0
    with path.open("ab") as file:
        file.writelines([b"\n", *log.write("c", "third").lines()[known:]])
    client.sync()
    shutil.rmtree(claude)
    assert recovered(client, tmp_path / "out") == {"a": "first", "b": "second", "c": "third"}
    assert client.session("latest").tool_calls == 3
    assert len(client.search("second")) == 1


def backed_up(log, claude, content):
    """A hand edit that only a backup shows."""
    backup = claude / "file-history" / log.session / "0123456789abcdef@v2"
    backup.parent.mkdir(parents=True, exist_ok=True)
    backup.write_text(content)
    tracked = {"a": {"backupFileName": backup.name, "version": 2, "backupTime": log.timestamp}}
    snapshot = {"trackedFileBackups": tracked, "timestamp": log.timestamp}
    log.prompt("Next")
    log.records.append(
        {"type": "file-history-snapshot", "messageId": log.leaf, "snapshot": snapshot}
    )
    return backup


@pytest.mark.parametrize("later", ["by", "quite other bytes"])
@pytest.mark.parametrize("named_again", [False, True])
def test_a_backup_changes_only_if_its_log_says_so(later, named_again, archive, claude, tmp_path):
    log = Log(ROOT).prompt("Go").write("a", "written")
    backup = backed_up(log, claude, "by hand")
    archive(log)
    backed_up(log, claude, later) if named_again else backup.write_text(later)
    client = archive(log)
    shutil.rmtree(claude)
    assert recovered(client, tmp_path / "out") == {"a": later if named_again else "by hand"}


def test_local_logs_that_are_newer_join_the_recovery(archive, claude, tmp_path):
    old = Log(ROOT).write("a", "1")
    client = archive(old)
    (claude / old.name).unlink()
    Log(ROOT, start=old.now).write("b", "2").save(claude)
    Log("/home/dev/private").write("c", "3").save(claude)
    assert recovered(client, tmp_path / "out") == {"a": "1", "b": "2"}
    assert [session.id for session in client.sessions()] == [old.session]


def test_a_new_machine_finds_the_project_and_a_file(archive, claude, cli, tmp_path):
    client = archive(Log(ROOT).write("a", "1"))
    shutil.rmtree(claude)
    assert recovered(client, tmp_path / "out", "~/app") == {"a": "1"}
    said = cli("recover-file", "~/app/a", "--archived")
    assert (said.stdout, "last archived at" in said.stderr) == ("1", True)
    with pytest.raises(BadInputError, match=f"(?s)No logs for /srv/other.*{ROOT}"):
        client.start(source_roots=["/srv/other"], archived=True)
    assert ROOT in cli("recover", "--target", "new", expect=2).stderr


def test_prune_and_reset_ask_first_and_leave_no_trace(archive, claude, cli, home):
    client = archive(finished(), limited())
    client.update_session("aaaa", add_tags=["old"], note="remember-this")
    assert client.search("login.py") and b"login.py" in stored(home)
    for command in (["prune", "--older-than", "30d"], ["reset"]):
        assert "--yes" in cli("archive", *command, expect=2).stderr
    assert "such as 30d" in cli("archive", "prune", "--older-than", "30", expect=2).stderr
    assert len(client.sessions()) == 2

    # By the time in the log: the files themselves are new.
    assert (
        "Deleted sessions: 1," in cli("archive", "prune", "--older-than=2026-05-05", "--yes").stdout
    )
    assert not [word for word in (b"login", b"remember-this") if word in stored(home)]
    assert [session.id[:4] for session in client.sessions()] == ["bbbb"]
    assert client.search("数据库")
    cli("archive", "reset", "--yes")
    assert not list((home / "replaybox").rglob("*.pack")) and "数据库".encode() not in stored(home)
    client.sync()
    assert [session.tags for session in client.sessions()] == [(), ()]


@pytest.mark.parametrize(("answer", "left"), [(b"n\n", 1), (b"y\n", 0)])
def test_reset_takes_its_answer_from_a_terminal(archive, answer, left):
    client, (keys, terminal) = archive(finished()), os.openpty()
    os.write(keys, answer)
    subprocess.run([PROGRAMS / "replaybox", "archive", "reset"], stdin=terminal, check=True)
    os.close(keys), os.close(terminal)
    assert len(client.sessions()) == left


def test_each_caller_of_a_server_has_an_archive(claude, cli, tmp_path):
    finished().save(claude)
    with served(tmp_path) as server:
        zoe, kim = server.token("zoe"), server.token("kim")
        env = {"REPLAYBOX_SERVER": server.address, "REPLAYBOX_TOKEN": zoe}
        assert json.loads(cli("archive", "sync", "--json", env=env).stdout)["files"] == 1
        with Client(server.address, token=kim) as other:
            assert (other.sessions(), other.search("login"), other.prune("all").files) == (
                [],
                [],
                0,
            )
        assert "aaaa1111" in cli("sessions", "search", "login", env=env).stdout
    assert "login" not in server.log.read_text()
