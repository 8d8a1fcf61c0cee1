"""Repositories with Git LFS pointers, a reftable or SHA-256 ids."""

import hashlib
import subprocess
import time

import pytest

from replaybox.client import BadInputError, Client
from replaybox.client._baseline import check_bundle, scan
from replaybox.client._copy import scan as scan_for_execution
from tests.client.test_local_inputs import as_the_server_gets_it, git, write
from tests.logbuilder import Log

_HAS_REFTABLE = b"--ref-format" in subprocess.run(["git", "init", "-h"], capture_output=True).stdout
needs_reftable = pytest.mark.skipif(not _HAS_REFTABLE, reason="git is older than 2.45")


def repository(folder, *options, **files):
    for name, text in ({"old": "old\n"} | files).items():
        write(folder / name, text)
    git(folder, "init", "-b", "main", *options)
    git(folder, "add", ".")
    git(folder, "commit", "-m", "First")
    return folder


def pointer(text):
    oid = hashlib.sha256(text.encode()).hexdigest()
    return f"version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {len(text)}\n"


def session(root):
    return Log(root, start=time.time() + 60).prompt("Add it")


def test_a_pointer_gives_way_to_its_content_or_is_missing(recover, tmp_path):
    repo = repository(tmp_path / "repo", held=pointer("held\n"), far=pointer("far\n"))
    oid = hashlib.sha256(b"held\n").hexdigest()
    write(repo / f".git/lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}", "held\n")
    log = session("/home/dev/app").write("example", pointer("x")).bash("head -c 50 far > part")
    result, target = recover(log, "--baseline", repo), tmp_path / "recovered-0"
    verdicts = {name: row["verdict"] for name, row in result.report["files"].items()}
    assert (verdicts["held"], verdicts["far"], verdicts["part"]) == (
        "replayed",
        "missing",
        "doubtful",
    )
    assert "git lfs pull" in result.report["files"]["far"]["reason"]
    assert (target / "held").read_text() == "held\n" and not (target / "far").exists()
    assert (target / "example").read_text() == pointer("x")

    (repo / "far").write_text("far\n")
    with Client() as client:
        client.restore(result.report["id"], repo, overwrite=True)
    assert (repo / "far").read_text() == "far\n"


@needs_reftable
@pytest.mark.parametrize("linked", [False, True])
def test_a_reftable_is_sent_as_files(tmp_path, linked):
    repo = repository(tmp_path / "repo", "--ref-format=reftable")
    git(repo, "tag", "-am", "One", "v1")
    git(repo, "symbolic-ref", "refs/remotes/origin/HEAD", "refs/heads/main")
    for text in "ab":
        write(repo / "old", text)
        git(repo, "stash")
    if linked:
        git(repo, "worktree", "add", "--detach", repo := tmp_path / "linked")
    git(repo, "commit", "--allow-empty", "-m", "Second")
    git(repo, "reset", "--hard", "HEAD~")
    copy = as_the_server_gets_it(repo, tmp_path / "copy")
    assert git(copy, "rev-parse", "--show-ref-format") == "files"
    for question in ("show-ref -d", "stash list", "reflog --date=raw", "status -sb"):
        assert git(copy, *question.split()) == git(repo, *question.split())
    assert scan_for_execution(repo).entries.keys() == scan(repo).entries.keys()


@needs_reftable
def test_every_command_works_on_a_reftable(recover, tmp_path):
    repo = repository(tmp_path / "repo", "--ref-format=reftable")
    git(repo, "config", "user.name", "A")
    git(repo, "config", "user.email", "a@example.com")
    log = session(repo).write("new", "new\n")
    log.save(claude := tmp_path / "claude")
    with Client() as client:
        assert [file.path for file in client.undo(repo=repo, claude_dir=claude).files] == ["new"]
        git(repo, "update-ref", "REVERT_HEAD", "HEAD")
        with pytest.raises(BadInputError, match="revert is under way"):
            client.plan_commits(repo, claude_dir=claude)
        git(repo, "update-ref", "-d", "REVERT_HEAD")
        client.build_commits(repo, claude_dir=claude, apply_if=lambda _: True)
        assert git(repo, "show", "HEAD:new") == "new"
        git(repo, "reset", "--hard", "HEAD~")
        result = recover(log.bash("git add new && git commit -qm Second"), "--baseline", repo)
        assert set(result.subjects) == {"First", "Second"}
        restored = client.restore(result.report["id"], repo)
    assert git(repo, "log", "--format=%s", restored.head) == "Second\nFirst"


def test_sha256_is_refused_by_name(tmp_path):
    repo = repository(tmp_path / "repo", "--object-format=sha256")
    git(repo, "bundle", "create", tmp_path / "all.bundle", "--all")
    git(repo, "worktree", "add", tmp_path / "linked")
    session(repo).write("new", "new\n").save(tmp_path / "claude")
    with Client() as client:
        for attempt in (
            lambda: scan(repo / ".git"),
            lambda: scan(tmp_path / "linked"),
            lambda: check_bundle(tmp_path / "all.bundle"),
            lambda: client.undo(repo=repo, claude_dir=tmp_path / "claude"),
        ):
            with pytest.raises(BadInputError, match=r"SHA-256.*replaybox recover"):
                attempt()
