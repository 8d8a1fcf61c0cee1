import json
import os
import shutil
import signal
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import pytest

from replaybox.client import Client, ReplayboxError
from replaybox.client._commits_apply import receive
from replaybox.client._commits_git import Git
from replaybox.core.secret_files import adds_secret
from replaybox.history.subjects import subject_of
from tests.editors import Editor
from tests.logbuilder import START, Log

ROOT = "/home/dev/app"
FINAL = {
    ".gitignore": ".env\n",
    ".env": "KEY=dummy\n",
    "app.py": "v = 3\n",
    "docs/a.md": "# Parser\n",
    "docs/b.md": "# Printer\n",
    "run.sh": "echo hi\n",
}


def git(repo, *words):
    dates = dict.fromkeys(("GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"), "2026-05-01T00:00:00Z")
    return subprocess.check_output(["git", *words], cwd=repo, env=os.environ | dates, text=True)


def files(repo):
    found = (p for p in repo.rglob("*") if p.is_file() and ".git" not in p.parts)
    return {p: (p.read_bytes(), p.stat().st_mode, p.stat().st_mtime_ns) for p in found}


def state(repo):
    return git(repo, "rev-parse", "HEAD"), git(repo, "ls-files", "-s")


def subjects(repo):
    return git(repo, "log", "--reverse", "--format=%s").splitlines()[1:]


@pytest.fixture
def repo(tmp_path, home):
    log = Log(ROOT).prompt("Add a parser").write("docs/a.md", FINAL["docs/a.md"])
    log.write(".env", FINAL[".env"]).edit("app.py", "1", "2").prompt("What is this?")
    log.prompt("LGTM. Now a printer").write("docs/b.md", FINAL["docs/b.md"]).wait(3600)
    log.prompt("Tidy up").edit("app.py", "2", "3").write(".gitignore", ".env\n")
    log.bash("rm old.txt; echo 'echo hi' >run.sh; chmod +x run.sh").save(home / ".claude")
    path = tmp_path / "my app"
    (path / "docs").mkdir(parents=True)
    git(path, "init", "-q", "-b", "main")
    git(path, "config", "user.name", "Dev")
    git(path, "config", "user.email", "dev@example.com")
    (path / "app.py").write_text("v = 1\n")
    (path / "old.txt").write_text("old\n")
    git(path, "add", "-A")
    git(path, "commit", "-qm", "Start")
    (path / "old.txt").unlink()
    for name, text in FINAL.items():
        (path / name).write_text(text)
    (path / "run.sh").chmod(0o755)
    return path


def build(repo, apply_if=lambda _: True, **options):
    with Client() as client:
        return client.build_commits(repo, source_roots=[ROOT], apply_if=apply_if, **options)


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ("doc-files", ["Parser", "Printer"]),
        ("time-gap", ["Add a parser", "Tidy up"]),
        ("user-approve", ["Add a parser", "A printer"]),
        ("prompt", ["Add a parser", "A printer", "Tidy up"]),
        ("one-shot", ["Update app.py; add run.sh, .gitignore, a.md and 1 more; remove old.txt"]),
    ],
)
def test_a_strategy_leaves_a_clean_repository_that_the_tag_restores(repo, strategy, expected):
    before, working = state(repo), files(repo)
    chain = build(repo, strategy=strategy)
    assert (subjects(repo), chain.divergence) == (expected, ())
    assert git(repo, "status", "--porcelain") == git(repo, "log", "--", ".env") == ""
    assert git(repo, "log", "-1", "--format=%an %ce") == "Dev dev@example.com\n"
    assert timedelta(hours=1) < chain.commits[-1].time - START < timedelta(minutes=61)
    git(repo, "fsck", "--strict")
    subprocess.run(chain.undo, shell=True, check=True)
    assert (state(repo), files(repo)) == (before, working)


def test_the_default_cuts_by_request_and_leaves_a_tree(repo, home, cli, tmp_path):
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "More")
    shutil.rmtree(home / ".claude")
    log = Log(ROOT).prompt("Implement the following plan:\n\n# Plan: Read rows\n\n## Context")
    log.write("read.py", "1\n").prompt("continue").write("rows.py", "2\n")
    log.prompt("Could you add a cache, please?").prompt("yes").write("cache.py", "3\n")
    log.prompt("yes").write("app.py", "v = 3\ndef run(): ...\n").prompt("any ideas?")
    log.call("ExitPlanMode", {"plan": "# Plan: Print tables"}, "User has approved your plan.")
    log.call("ExitPlanMode", {"plan": "# Plan: Refused"}, "The user said no", error=True)
    log.write("table.py", "4\n").prompt("Design it").write("docs/c.md", "# Export\n")
    other = Log(ROOT, start=START + timedelta(seconds=2), session="b" * 36)
    other.prompt("Add nothing from this session").save(home / ".claude")
    log.prompt("Add the exporter").write("export.py", "5\n").wait(86400)
    log.prompt("why is it so slow?").bash("mv rows.py lines.py").save(home / ".claude")
    before, working = state(repo), files(repo)
    execute = ("commits", "execute", "--repo", repo, "--source-root", ROOT)

    def leave_tree(*flags):
        return Path(json.loads(cli(*execute, "--json", *flags).stdout)["tree"])

    tree = leave_tree()
    assert subjects(tree)[1:] == [
        "Read rows",
        "Add a cache",
        "Add run to app.py",
        "Print tables",
        "Export",
        "Rename rows.py to lines.py",
    ]
    assert ((tree / "lines.py").read_text(), git(tree, "status", "--porcelain")) == ("2\n", "")
    assert git(tree, "rev-parse", "baseline") == before[0]
    assert os.access(tree / "run.sh", os.X_OK)
    assert not (tree / ".env").exists()
    assert f"cd '{tree}'" in cli(*execute).stdout
    (tree / "read.py").write_text("mine\n")
    assert leave_tree() != tree
    assert leave_tree("--target", tmp_path / "look") == tmp_path / "look"
    assert "exists" in cli(*execute, "--target", tree, expect=2).stderr
    assert "inside" in cli(*execute, "--target", repo / "look", expect=2).stderr
    assert (tree / "read.py").read_text() == "mine\n"
    assert (state(repo), files(repo)) == (before, working)


def test_a_plan_is_not_split_by_a_touch_up_or_another_session(repo, home):
    shutil.rmtree(home / ".claude")
    log = Log(ROOT).prompt("# Plan: Read rows").write("read.py", "1\n").wait(60)
    log.write("rows.py", "2\n").prompt("it is still wrong").write("rows.py", "3\n")
    log.prompt("Speed up the rows").wait(-1)  # its first change has the same time
    log.write("rows.py", "4\n").save(home / ".claude")
    other = Log(ROOT, start=START + timedelta(seconds=20), session="b" * 36)
    other.prompt("Add a logo").write("logo.txt", "o\n").save(home / ".claude")
    with Client() as client:
        slices = client.plan_commits(repo, source_roots=[ROOT]).slices
    assert [(piece.subject, piece.body) for piece in slices] == [
        ("Read rows", "Also: Add a logo\n\n- logo.txt\n- read.py\n- rows.py"),
        ("Speed up the rows", "- rows.py"),
    ]


def test_a_hand_edit_joins_the_commit_of_its_time(repo, home):
    (repo / "notes.txt").write_text("by hand\n")
    for name in ("notes.txt", "deleted-since.txt"):
        Editor(home).save(f"{ROOT}/{name}", "by hand\n", START + timedelta(seconds=1.5))
    assert build(repo, strategy="time-gap").divergence == ()
    assert git(repo, "log", "--format=%s", "--", "notes.txt") == "Add a parser\n"


def test_an_edited_plan_is_followed(repo, cli, tmp_path):
    flags, saved = ("--repo", repo, "--source-root", ROOT), tmp_path / "plan.json"
    before, working = state(repo), files(repo)
    assert "removed  old.txt" in cli("commits", "status", *flags).stdout
    cli("commits", "plan", *flags, "--output", saved)
    plan = json.loads(saved.read_text())
    plan[0]["subject"] = "Mine"
    saved.write_text(json.dumps(plan), encoding="utf-8-sig")
    execute = ("commits", "execute", *flags, "--plan", saved, "--apply", "--json")
    assert "--yes" in cli(*execute, expect=2).stderr
    done = json.loads(cli(*execute, "--yes").stdout)
    assert (subjects(repo), git(repo, "status", "--porcelain")) == (["Mine", "Printer"], "")
    assert git(repo, "show", "HEAD~:app.py") == "v = 2\n"
    git(repo, "reset", "-q", done["backup_tag"])
    assert (state(repo), files(repo)) == (before, working)


def test_drift_is_refused_or_aligned_with_staged_work_kept_and_nothing_run(repo, tmp_path):
    (repo / "app.py").write_text("only staged\n")
    git(repo, "add", "app.py")
    (repo / "app.py").write_text("by hand\n")
    (repo / "new.txt").write_text("new\n")
    (repo / "docs/a.md").unlink()
    (repo / "run.sh").chmod(0o644)
    before, ran = state(repo), tmp_path / "ran"
    for name in ("reference-transaction", "post-index-change"):
        (repo / ".git/hooks" / name).write_text(f"#!/bin/sh\ntouch {ran}\n")
        (repo / ".git/hooks" / name).chmod(0o755)
    refused = build(repo)
    assert not refused.applied
    assert dict(refused.divergence) == {
        "app.py": "changed",
        "new.txt": "added",
        "docs/a.md": "removed",
        "run.sh": "mode",
    }
    chain = build(repo, allow_drift=True)
    assert not ran.exists()
    assert subjects(repo)[-1] == "align with working tree"
    assert git(repo, "status", "--porcelain") == ""
    subprocess.run(chain.undo, shell=True, check=True)
    assert state(repo) == before
    assert git(repo, "show", ":app.py") == "only staged\n"


def test_history_gets_no_secret_and_the_preview_names_every_file(repo, home, cli):
    git(repo, "add", "-A")
    git(repo, "commit", "-qm", "More")
    shutil.rmtree(home / ".claude")
    key = "key = 'ghp_" + "a1" * 18 + "'\n"
    log = Log(ROOT).prompt("Connect as bob, swordfish is the password").write("draft.txt", "a\n")
    log.write("api/.env", "DB=plainword\n").write("db.py", "password = 'swordfish'\n")
    log.prompt("Tidy up").bash("rm api/.env draft.txt").write("db.py", "password = ask()\n")
    log.write("app.py", key).save(home / ".claude")
    kept = {"app.py": key, "creds.json": '{"a": "plainword"}\n'}
    for name, text in (kept | {"db.py": "password = ask()\n", "mine.txt": "mine\n"}).items():
        (repo / name).write_text(text)
    flags = ("--repo", repo, "--source-root", ROOT, "--strategy", "prompt")
    status = json.loads(cli("commits", "status", *flags, "--json").stdout)
    assert (status["withheld"], status["passing"]) == (list(kept), ["draft.txt"])
    shown = cli("commits", "execute", *flags, "--allow-drift", "--apply", "--yes").stdout
    history = git(repo, "log", "--all", "-p")
    assert [word for word in ("swordfish", "plainword", "ghp_") if word in history] == []
    assert subjects(repo) == ["More", "Add draft.txt", "Tidy up", "align with working tree"]
    assert git(repo, "status", "--porcelain") == " M app.py\n?? creds.json\n"
    for line in ("added    draft.txt", "added    db.py", "added    mine.txt", "  creds.json"):
        assert f"{line}\n" in shown


def test_work_that_is_committed_is_passed_over_unless_the_baseline_is_older(repo):
    (repo / "app.py").write_text("v = 2\n")
    git(repo, "add", "app.py", "docs/a.md")
    git(repo, "commit", "-qm", "By hand")
    (repo / "app.py").write_text("v = 3\n")
    older = build(repo, None, baseline="HEAD~")
    assert [commit.subject for commit in older.dropped] == ["By hand"]
    build(repo, strategy="prompt")
    assert subjects(repo) == ["By hand", "A printer", "Tidy up"]


def test_a_plan_ends_with_the_last_change_before_the_given_time(repo):
    end = START + timedelta(minutes=1)
    with Client() as client:
        plan = client.plan_commits(repo, source_roots=[ROOT], before=end, strategy="one-shot")
    [piece] = plan.slices
    assert piece.until < end
    assert piece.body == "- app.py\n- docs/a.md\n- docs/b.md"
    assert plan.unlogged == (".gitignore", "old.txt", "run.sh")


def test_a_repository_with_no_commit_gets_its_first(repo, home):
    shutil.rmtree(home / ".claude")
    Log(ROOT).prompt("Begin").write("app.py", "v = 3\n").save(home / ".claude")
    git(repo, "update-ref", "-d", "HEAD")
    (repo / ".git/index").unlink()
    chain = build(repo, allow_drift=True)
    assert git(repo, "log", "--format=%s") == "align with working tree\nAdd app.py\n"
    assert git(repo, "status", "--porcelain") == ""
    subprocess.run(chain.undo, shell=True, check=True)
    assert git(repo, "for-each-ref") == git(repo, "ls-files") == ""


def test_odd_paths_in_a_linked_worktree_do_not_diverge(repo, home, tmp_path):
    (repo / "out").mkdir()
    (repo / "out/kept").write_text("1\n")
    (repo / ".gitignore").write_text(".env\nout/\n")
    git(repo, "add", "-A")
    git(repo, "add", "-f", "out/kept")
    git(repo, "commit", "-qm", "More")
    git(repo, "config", "core.autocrlf", "input")
    linked = tmp_path / "linked"
    git(repo, "worktree", "add", "-q", "-b", "topic", linked)
    script = (
        "rm -r docs app.py; echo a >docs; mkdir app.py; echo b >'app.py/:é *'; ln -s docs link; "
        "echo 2 >out/kept; echo c >out/new; printf 'd\\r\\n' >crlf.txt"
    )
    subprocess.run(script, shell=True, cwd=linked, check=True)
    shutil.rmtree(home / ".claude")
    Log(ROOT).prompt("Shuffle the files").bash(script).save(home / ".claude")
    chain = build(linked)
    assert (chain.divergence, subjects(linked)) == ((), ["More", "Shuffle the files"])
    assert (git(linked, "status", "--porcelain"), subjects(repo)) == ("", ["More"])


def test_a_stale_head_a_filter_and_a_merge_are_refused(repo, tmp_path):
    with pytest.raises(ReplayboxError, match="changed while"):
        build(repo, lambda _: git(repo, "commit", "--allow-empty", "-m", "Meanwhile"))
    git(repo, "config", "filter.x.clean", f"touch {tmp_path}/ran")
    (repo / ".gitattributes").write_text("*.py filter=x\n")
    with pytest.raises(ReplayboxError, match="filter 'x'"):
        build(repo)
    (repo / ".git/MERGE_HEAD").write_text(state(repo)[0])
    with pytest.raises(ReplayboxError, match="merge is under way"):
        build(repo)
    assert (subjects(repo), git(repo, "tag")) == (["Meanwhile"], "")
    assert not (tmp_path / "ran").exists()


def test_unsound_objects_are_refused(repo, tmp_path):
    local = Git(repo, tmp_path / "scratch")
    head = local.commit("HEAD")
    orphan = local.new_commit(local.tree(head), "", "Elsewhere")
    pack = local.run("pack-objects", "--revs", "--stdout", stdin=f"{orphan}\n".encode())
    for data, fault in ((pack, "wrong parent"), (pack[:-1], "index-pack")):
        with pytest.raises(ReplayboxError, match=fault):
            receive(local, head, orphan, data, local.author())


@pytest.mark.parametrize(
    ("after", "moved"),
    [("index-pack --stdin", False), ("update-ref --stdin", True), ("update-ref -m", True)],
)
def test_a_kill_leaves_the_old_state_or_the_new(repo, tmp_path, after, moved):
    before, working, reached, go = state(repo), files(repo), tmp_path / "reached", tmp_path / "go"
    os.mkfifo(go)
    slow = tmp_path / "git"
    slow.write_text(
        f'#!/bin/sh\n{shutil.which("git")} "$@" || exit\n'
        f'case "$*" in *"{after}"*) exec 3<>{go}; touch {reached}; read _ <&3;; esac\n'
    )
    slow.chmod(0o755)
    words = ["commits", "execute", "--repo", repo, "--source-root", ROOT, "--apply", "--yes"]
    client = subprocess.Popen(
        [Path(sys.executable).parent / "replaybox", *words],
        env=os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}", "TMPDIR": str(tmp_path)},
        start_new_session=True,
    )
    while not reached.exists():
        assert client.poll() is None
        time.sleep(0.02)
    os.killpg(client.pid, signal.SIGKILL)
    client.wait()
    if moved:
        go.write_text("\n")
        deadline = time.monotonic() + 30
        while (repo / ".git/index.lock").exists():
            assert time.monotonic() < deadline
            time.sleep(0.02)
        assert (subjects(repo), git(repo, "status", "--porcelain")) == (["Parser", "Printer"], "")
        git(repo, "reset", "-q", git(repo, "tag").strip())
    git(repo, "fsck", "--strict")
    assert (state(repo), files(repo)) == (before, working)


def test_a_prompt_becomes_one_short_plain_line():
    assert subject_of("\n# \x1b[31mFix\x00 $(it)\u202e\nmore") == "Fix $(it)"
    assert subject_of("word " * 50) == "word " * 13 + "word…"
    assert "sk-ant" not in subject_of("Use sk-ant-api03-" + "a1B2" * 10)


def test_a_request_that_may_hold_a_password_is_no_subject():
    for text in (
        "use pw swordfish",
        "Try admin / Tr0ub4dor&3",
        "数据库密码是 abc",
        "the pin is 1234",
    ):
        assert subject_of(text) == ""
    for text in ("Add a password reset page", "Make the tests pass", "Bump to v1.2.3 (#12)"):
        assert subject_of(text) == text


@pytest.mark.parametrize(
    ("path", "text", "is_secret"),
    [
        ("web/.env.local", "A=b", True),
        ("aws-credentials.csv", "a,b", True),
        ("compose.yaml", "POSTGRES_PASSWORD: hunter22", True),
        ("db.py", "url = 'postgres://app:hunter22@db/app'", True),
        ("deploy.pem", "-----BEGIN PRIVATE KEY-----\nMIIdummy\n-----END PRIVATE KEY-----", True),
        ("pem.py", "HEADER = '-----BEGIN PRIVATE KEY-----'\nSIZE = 64", False),
        (".env.example", "DB_PASSWORD=changeme1", False),
        ("secrets.py", "token = sha256(data)", False),
        ("package.json", '{"jsonwebtoken": "^9.0.0-beta1"}', False),
        ("ci.yml", "id-token: write\ntoken: ${{ secrets.A1 }}", False),
        ("en.json", '{"password": "Password"}', False),
        ("tests/test_login.py", "password = 'hunter22'", False),
    ],
)
def test_a_secret_is_told_from_ordinary_work(path, text, is_secret):
    assert adds_secret(path, text.encode(), lambda: b"") == is_secret
    assert not adds_secret(path, text.encode(), text.encode)
