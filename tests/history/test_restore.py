import json
import os
import subprocess

import pytest

from replaybox.client import BadInputError, Client
from tests.logbuilder import Log

ROOT = "/home/dev/app"
HISTORY = r"""
git init -qb main; echo old >a.txt; git add -A; git commit -qm one; git tag -am first v1
echo new >a.txt; mkdir -p src/deep; echo x >'src/deep/é b.py'; echo : >run; chmod +x run
ln -s a.txt link; head -c 5000000 /dev/urandom >big; git add -A; git commit -qm two
git branch side/x; echo 1 >>a.txt; git stash -q; echo 2 >>a.txt; git stash -q; echo wip >wip
"""


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True).strip()


def files(folder):
    return {
        str(path.relative_to(folder)): (
            os.readlink(path)
            if path.is_symlink()
            else (path.read_bytes(), os.access(path, os.X_OK))
        )
        for path in folder.rglob("*")
        if not {".git", ".replaybox-backups"} & set(path.relative_to(folder).parts)
        and (path.is_symlink() or path.is_file())
    }


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    """The original project, and its finished recovery."""
    base = tmp_path_factory.mktemp("case")
    (original := base / "original").mkdir()
    script = f'git() {{ command git -c user.name=A -c user.email=a@example.com "$@"; }}\n{HISTORY}'
    subprocess.run(["bash", "-ec", script], cwd=original, check=True)
    Log(ROOT).write("note", "hi\n").edit("gone", "a", "b").save(base / "claude")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPLAYBOX_HOME", str(base / "store"))
        with Client() as client:
            job = client.start(
                source_roots=[ROOT], claude_dir=base / "claude", baseline=original, verbatim=True
            )
            client.wait(job.id)
            (original / "note").write_text("hi\n")
            yield client, job.id, original, {"REPLAYBOX_HOME": str(base / "store")}


@pytest.fixture
def clone(case, tmp_path):
    """Has the first commit only."""
    git(tmp_path, "init", "-qb", "main", "clone")
    git(tmp_path / "clone", "fetch", "-q", "--no-tags", case[2], "v1")
    git(tmp_path / "clone", "reset", "-q", "--hard", "FETCH_HEAD")
    return tmp_path / "clone"


def actions(done):
    return {file.path: file.action for file in done.files}


def test_adds_files_and_commits_and_touches_nothing_else(case, clone):
    client, job, original, _ = case
    (clone / "mine").write_text("mine")
    hook = clone / ".git/hooks/reference-transaction"
    hook.write_text("#!/bin/sh\ntouch hooked\n")
    hook.chmod(0o755)
    before, inside = files(clone), files(clone / ".git")
    done = client.restore(job[:6], clone)
    assert files(clone) == files(original) | before
    assert (actions(done)["a.txt"], actions(done)["gone"], done.backup) == ("keep", "lost", None)
    assert inside.items() <= files(clone / ".git").items()
    assert git(clone, "fsck", "--strict", "--no-progress") == ""
    for name in ("heads/main", "heads/side/x", "tags/v1", "stash"):
        recovered = git(clone, "rev-parse", f"refs/replaybox/{job}/{name}")
        assert recovered == git(original, "rev-parse", f"refs/{name}")
    assert git(original, "rev-parse", "stash@{1}") in dict(done.refs).values()
    assert {"one", "two"} & {subject for *_, subject in done.commits} == {"two"}

    state = files(clone), files(clone / ".git")
    again = client.restore(job, clone)
    assert (again.refs, again.commits, again.head) == ((), (), done.head)
    assert (files(clone), files(clone / ".git")) == state


def test_overwrite_backs_up_and_follows_no_link(case, clone, tmp_path):
    client, job, *_ = case
    (outside := tmp_path / "outside").mkdir()
    (outside / "kept").write_text("kept")
    (clone / "src").symlink_to(outside)
    (clone / "wip").symlink_to(outside / "kept")
    (clone / "run").mkdir()
    (clone / "a.txt").chmod(0o600)
    done = client.restore(job, clone, overwrite=True)
    assert files(outside) == {"kept": (b"kept", False)}
    assert files(done.backup) == {"a.txt": (b"old\n", False), "wip": str(outside / "kept")}
    assert (clone / "a.txt").read_text() == "new\n"
    assert (clone / "a.txt").stat().st_mode & 0o777 == 0o600
    assert actions(done)["run"] == actions(done)["src/deep/é b.py"] == "blocked"
    assert "backups" not in git(clone, "status", "--short")
    assert client.restore(job, clone, overwrite=True).backup is None


def test_nothing_is_replaced_unseen_or_without_a_backup(case, clone, tmp_path):
    client, job, *_ = case
    (clone / ".replaybox-backups").symlink_to(tmp_path)
    done = client.restore(
        job, clone, overwrite=True, confirm=lambda _: (clone / "wip").write_text("late")
    )
    assert actions(done)["a.txt"] == actions(done)["wip"] == "blocked"
    assert [(clone / name).read_text() for name in ("a.txt", "wip")] == ["old\n", "late"]
    assert os.listdir(tmp_path) == ["clone"]


def test_a_patch_applies_and_changes_nothing_itself(case, clone, tmp_path):
    client, job, original, _ = case
    (clone / "link").write_text("a file\n")
    before = files(clone), files(clone / ".git")
    client.restore(job, clone, patch=tmp_path / "p")
    assert (files(clone), files(clone / ".git")) == before
    git(clone, "apply", tmp_path / "p")
    assert files(clone) == files(original)
    with pytest.raises(BadInputError, match="exists"):
        client.restore(job, clone, patch=tmp_path / "p")


@pytest.mark.parametrize("depth", ["1", "9"])
def test_a_clone_that_has_the_commits_gets_the_refs(case, tmp_path, depth):
    client, job, original, _ = case
    git(tmp_path, "clone", "-q", "--depth", depth, original.as_uri(), "clone")
    clone = tmp_path / "clone"
    done = client.restore(job, clone)
    assert not done.commits_left_out
    git(clone, "update-ref", "-d", done.head)
    assert client.restore(job, clone).refs == ((done.head, git(original, "rev-parse", "HEAD")),)
    assert git(clone, "fsck", "--strict", "--no-progress") == ""


def test_a_damaged_repository_still_gets_the_files(case, clone):
    client, job, *_ = case
    (clone / ".git/HEAD").unlink()
    done = client.restore(job, clone)
    assert "not a git repository" in done.commits_left_out
    assert (clone / "wip").exists()


def test_the_command_asks_and_its_advice_works_without_a_repository(case, cli, tmp_path):
    _, job, original, env = case
    git(tmp_path, "init", "-q")  # an outer repository is not the folder's own
    words = ["restore", job, "--into", folder := tmp_path / "my app"]
    assert "download" in cli(*words, env=env, expect=2).stderr
    folder.mkdir()
    refused = cli(*words, env=env, expect=2)
    assert "--yes" in refused.stderr
    assert "lost missing gone" in " ".join(refused.stdout.split())
    assert not os.listdir(folder)
    done = json.loads(cli(*words, "--yes", "--json", env=env).stdout)
    assert "git init" in done["commits_left_out"]
    assert git(tmp_path, "for-each-ref") == ""
    git(folder, "init", "-q")
    subprocess.run(cli(*words, "--yes", env=env).stdout.splitlines()[-1], shell=True, check=True)
    assert git(folder, "status", "--short") == git(original, "status", "--short")
    assert git(folder, "log", "--format=%H") == git(original, "log", "--format=%H")
