"""Recoveries from the recorder's snapshots of a real folder, with and without logs."""

import json
import os
import shutil
import stat
import subprocess
import time
from datetime import UTC, datetime

import pytest

from replaybox.client import BadInputError, Client
from replaybox.recorder import snapshots
from tests.api.served import served
from tests.logbuilder import Log

GIT = {
    f"GIT_{who}_{what}": "a@b.c" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")
}
CODE = "".join(f"def step_{n}(): return {n}\n" for n in range(30))


class Project:
    """Each step is really done, and logged at the time."""

    def __init__(self, home, folder):
        self.store, self.claude, self.root = home / "replaybox", home / ".claude", folder / "app"
        self.root.mkdir()
        self.log, self._results = Log(self.root), 0

    def hand(self, command):
        env = os.environ | GIT
        done = subprocess.run(
            command, shell=True, cwd=self.root, env=env, check=True, capture_output=True, text=True
        )
        return done.stdout

    def take(self, reason="work", call=""):
        time.sleep(0.01)  # file times are coarse
        snapshots.take(self.store, self.root, reason, call)
        time.sleep(0.01)

    def prompt(self, text):
        self.log.now = datetime.now(UTC)
        self.log.prompt(text)

    def bash(self, command, *, hook="", really=None):
        """`hook` is `before`, or `during` for a snapshot that the command overtakes."""
        self.log.now = began = datetime.now(UTC)
        if hook == "before":
            self.take("before", f"toolu_{self.log._next_id().hex}")
        time.sleep(0.01)
        output = self.hand(really or command)
        if hook == "during":
            self.take()
        self.log.bash(command, output, seconds=(datetime.now(UTC) - began).total_seconds())
        time.sleep(0.01)

    def recover(self, server=None, **options):
        if self.log.records:
            self.log.save(self.claude)
        self._results += 1
        target = self.root.parent / f"result-{self._results}"
        with Client(server) as client:
            job = client.wait(client.start(source_roots=[self.root], **options).id)
            client.download(job.id, target=target)
            return target, client.report(job.id)


def content(folder):
    found = {}
    for path in folder.rglob("*"):
        if ".git" not in path.parts and not path.is_dir():
            data = os.readlink(path) if path.is_symlink() else path.read_bytes()
            found[str(path.relative_to(folder))] = data, stat.S_IMODE(path.lstat().st_mode)
    return found


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True)


def history(folder):
    git(folder, "fsck", "--full")
    return [
        git(folder, *words) for words in (["for-each-ref"], ["stash", "list"], ["status", "-s"])
    ]


@pytest.fixture
def app(home, tmp_path):
    app = Project(home, tmp_path)
    (app.root / "main.py").write_text(CODE)
    (app.root / "logo.png").write_bytes(bytes(range(256)) * 1200)
    app.hand(
        "git init -qb main && echo .env > .gitignore && echo KEY=1 > .env && mkdir src && "
        "echo one > src/a.py && echo two > src/b.py && echo '#!/bin/sh' > run && chmod 750 run && "
        "ln -s main.py link && git add -A && git commit -qm First"
    )
    app.take("start")
    return app


def test_logs_and_snapshots_give_a_wiped_project_exactly(app):
    app.prompt("Add a module")
    app.bash("echo three > src/c.py && git add -A && git commit -m Second")
    app.take()
    app.hand("git branch side && echo idea >> src/a.py && git stash -q && rm src/b.py")
    app.hand("echo '# by hand' >> main.py && head -c 999 /dev/urandom > data.bin")
    files, commits = content(app.root), history(app.root)
    app.prompt("Tidy up")
    app.bash("rm -rf ./* .git .env .gitignore", hook="before")
    app.take()
    result, report = app.recover()
    assert (content(result), history(result)) == (files, commits)
    assert "rm -rf" in report["loss"]["command"]
    assert {row["verdict"] for row in report["files"].values()} == {"verified"}
    assert "snapshot" in report["files"]["data.bin"]["reason"]
    assert [(c["subject"], c["verdict"]) for c in report["commits"]] == [
        ("First", "proven"),
        ("Second", "proven"),
    ]
    assert not report["halts"]
    assert "data.bin" not in app.recover(snapshots=False, no_bash=True)[1]["files"]


def test_later_and_overtaking_work_is_replayed_once_on_top(app):
    app.prompt("Go on")
    app.bash("echo once >> src/a.py", hook="during")
    app.bash("mv src/b.py src/moved.py && echo later >> main.py && git commit -qam Later")
    result, report = app.recover()
    assert content(result) == content(app.root)
    assert git(result, "log", "--format=%s %T") == git(app.root, "log", "--format=%s %T")
    assert not [name for name, row in report["files"].items() if row["verdict"] == "doubtful"]


@pytest.mark.parametrize(
    "wipe",
    ["rm -rf ./* .git .env .gitignore", "rm -rf ./*", "rm -rf .git", "git reset -q --hard HEAD~"],
)
def test_an_accident_between_snapshots_is_undone_with_no_logs(app, wipe):
    app.hand("echo new > src/c.py && git add -A && git commit -qm Second && echo 1 >> main.py")
    app.take("before")
    files, commits = content(app.root), history(app.root)
    app.hand(wipe)
    app.take()
    result, report = app.recover()
    assert (content(result), history(result)) == (files, commits)
    assert report["loss"]["event"] == 2
    assert any("No logs" in line for line in report["advice"])
    assert content(app.recover(cutoff="none")[0]) == content(app.root)
    assert content(app.recover(cutoff=2)[0]) == files


def test_ordinary_work_is_no_accident_with_no_logs(app):
    for step in (
        "echo draft > notes.txt",
        "rm notes.txt && echo 'x = 1' >> main.py",
        "git commit -qam Work && git mv src lib",
        "git commit -q --amend -m Better",
        "git checkout -qb side && git rm -qr lib run link && git commit -qm Less",
        "git checkout -q main",
        "echo rewritten > main.py",
    ):
        app.hand(step)
        app.take()
    result, report = app.recover()
    assert (content(result), history(result)) == (content(app.root), history(app.root))
    assert report["loss"] is None


def test_work_after_an_accident_was_mended_stands(app):
    app.hand("cp -a . ../copy && rm -rf ./* .git .env .gitignore")
    app.take()
    for step in ("cp -a ../copy/. .", "seq 50 > main.py", "echo other > src/a.py"):
        app.hand(step)
        app.take()
    for _ in ("with no logs", "before the logs"):
        result, report = app.recover()
        assert (content(result), report["loss"]) == (content(app.root), None)
        app.prompt("Hello")


@pytest.mark.parametrize(("hours", "stands"), [(0, False), (2, True)])
def test_a_lost_file_that_is_written_anew_stands_only_if_that_was_much_later(
    app, monkeypatch, hours, stands
):
    app.hand("rm -rf ./* .git .env .gitignore")
    app.take()
    now = time.time_ns
    with monkeypatch.context() as patch:
        patch.setattr(time, "time_ns", lambda: now() + hours * 3600 * 10**9)
        app.hand(f"echo anew > main.py && touch -d '+{hours} hours' main.py")
        app.take()
    result, report = app.recover()
    assert (result / "main.py").read_text() == ("anew\n" if stands else CODE)
    assert (result / "src/a.py").read_text() == "one\n"
    assert bool(report["loss_candidates"]) == stands


def test_what_a_snapshot_left_out_is_missing_and_not_deleted(app):
    app.prompt("Build")
    app.bash("echo node_modules >> .gitignore && mkdir node_modules && echo 1 > node_modules/a")
    app.hand("truncate -s 101M film.mov")
    app.take()
    result, report = app.recover()
    assert report["files"]["film.mov"]["verdict"] == "missing"
    assert (result / "node_modules/a").exists()


def test_a_session_that_begins_after_the_wipe_does_not_hide_it(app):
    files = content(app.root)
    app.hand("rm -rf ./* .git .env .gitignore")
    app.take("start")
    app.prompt("Where is my project?")
    app.bash("ls")
    assert content(app.recover()[0]) == files


def test_a_baseline_that_is_newer_keeps_its_work(app):
    clone = app.root.parent / "clone"
    later = f"GIT_COMMITTER_DATE='{int(time.time()) + 100} +0000'"
    app.hand(f"git clone -q . {clone} && cd {clone} && echo 1 > new && echo 2 >> src/a.py")
    app.hand(f"cd {clone} && git add -A && {later} git commit -qm Newer")
    result, _ = app.recover(baseline=clone)
    assert git(result, "rev-parse", "HEAD") == git(clone, "rev-parse", "HEAD")
    assert git(result, "status", "-s") == ""
    assert (result / ".env").read_text() == "KEY=1\n"


def test_a_server_gets_ignored_files_only_if_asked(app, tmp_path):
    files = content(app.root)
    public = {name: file for name, file in files.items() if name != ".env"}
    with served(tmp_path) as server:
        result, report = app.recover(server.address)
        assert content(result) == public
        assert any(".env" in line and "--send-ignored" in line for line in report["advice"])
        assert content(app.recover(server.address, send_ignored=True)[0]) == files


def test_the_commands_need_no_logs(app, cli):
    app.hand("echo '# by hand' >> main.py")
    app.take("before")
    files = content(app.root)
    app.hand("rm -rf ./*")
    app.take()
    assert [one["root"] for one in json.loads(cli("projects", "--json").stdout)] == [str(app.root)]
    assert cli("recover-file", "main.py", cwd=app.root).stdout == CODE + "# by hand\n"
    cli("undo", "--yes", cwd=app.root)
    assert {n: f[0] for n, f in content(app.root).items()} == {n: f[0] for n, f in files.items()}
    shutil.rmtree(app.root)
    with Client() as client, pytest.raises(BadInputError, match=str(app.root)):
        client.start(source_roots=["/elsewhere"])
