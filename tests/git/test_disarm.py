import hashlib
import os
import subprocess

import pytest

from replaybox.core.tree import Entry
from replaybox.git.disarm import disarm


class Blobs(dict):
    def put(self, data):
        digest = hashlib.sha256(data).hexdigest()
        self[digest] = data
        return digest


def sh(folder, script):
    env = {"PATH": os.environ["PATH"], "HOME": str(folder), "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "A", f"GIT_{role}_EMAIL": "a@example.test"}
    done = subprocess.run(["bash", "-ec", script], cwd=folder, env=env, capture_output=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.decode()


@pytest.fixture
def recover(tmp_path):
    """Build a repository in `old`, and unpack its disarmed tree in `new`."""

    def recover(script):
        old, new, blobs, tree = tmp_path / "old", tmp_path / "new", Blobs(), {}
        old.mkdir()
        hook = "hook() { printf '#!/bin/sh\\ntouch \"$HOME/ran\"\\n' >$1; chmod +x $1; }"
        sh(old, f"{hook}; git init -qb main; git commit -qm one --allow-empty; {script}")
        for path in sorted(old.rglob("*")):
            name, mode = str(path.relative_to(old)), path.lstat().st_mode & 0o777
            if path.is_symlink():
                tree[name] = Entry("link", mode, target=os.readlink(path))
            elif path.is_dir():
                tree[name] = Entry("dir", mode)
            else:
                tree[name] = Entry("file", mode, digest=blobs.put(path.read_bytes()))
        safe, disabled = disarm(tree, blobs)
        assert disarm(safe, blobs) == (safe, [])
        assert disabled or safe == tree
        for name, entry in safe.items():
            (new / name).parent.mkdir(parents=True, exist_ok=True)
            if entry.kind == "link":
                (new / name).symlink_to(entry.target)
            elif entry.kind == "dir":
                (new / name).mkdir(exist_ok=True)
            else:
                (new / name).write_bytes(blobs[entry.digest])
                (new / name).chmod(entry.mode)
        return old, new, disabled

    return recover


COMMIT = "git status; git commit -qm two --allow-empty"


@pytest.mark.parametrize(
    ("script", "use"),
    [
        ("hook .git/hooks/pre-commit; echo x >.git/hooks/pre-commit.disabled", COMMIT),
        ("mkdir h; hook h/pre-commit; git config core.hooksPath h", COMMIT),
        ("mkdir h; hook h/pre-commit; rm -r .git/hooks; ln -s ../h .git/hooks", COMMIT),
        ("hook h; printf '[CORE] FsMonitor = ./h\\n' >>.git/config", COMMIT),
        ("hook h; git config -f more core.fsmonitor ./h; git config include.path ../more", COMMIT),
        ("hook h; git config core.fsmonitor ./h; mv .git/config c; ln -s ../c .git/config", COMMIT),
        ("hook h; git config filter.x.clean ./h; echo '* filter=x' >.gitattributes", "git add h"),
        ("hook h; git config alias.x '!./h'", "git x || true"),
        ("mv .git store; echo 'gitdir: store' >.git; hook store/hooks/pre-commit", COMMIT),
        ("mv .git store; ln -s store .git; hook store/hooks/pre-commit", COMMIT),
        ("mkdir c; mv .git/{objects,refs,hooks,config} c; echo ../c >.git/commondir;"
         "hook c/hooks/pre-commit", COMMIT),
        ("git init -q a/b; hook a/b/.git/hooks/pre-commit", f"cd a/b; {COMMIT}"),
        ("git init -q --bare b; hook b/hooks/pre-receive", "git push -q ./b main"),
        ("hook h; git config extensions.worktreeConfig true;"
         "git config --worktree core.fsmonitor ./h", COMMIT),
        ("hook h; GIT_SEQUENCE_EDITOR='printf \"break\\nexec ./h\\n\" >' git rebase -qi HEAD",
         "git rebase --continue"),
    ],
)  # fmt: skip
def test_git_works_and_runs_nothing(recover, script, use):
    old, new, disabled = recover(script)
    sh(old, use)
    sh(new, use)
    assert (old / "ran").exists()
    assert not (new / "ran").exists()
    assert disabled


def test_an_ordinary_project_is_untouched(recover):
    *_, disabled = recover(
        "git remote add origin git@example.test:a/b.git; git config user.name A;"
        "git config branch.main.remote origin; git worktree add -q w;"
        "git init -q s; git -C s commit -qm s --allow-empty; git submodule -q add ./s s;"
        "git submodule -q absorbgitdirs; mkdir -p src/{hooks,objects,refs}; hook src/hooks/use.js"
    )
    assert disabled == []


def test_harmless_settings_and_the_original_survive(recover):
    old, new, disabled = recover(
        """git config user.name 'A; "B" #\\'; git remote add o https://example.test/a
        git config --add remote.o.fetch '+refs/x:refs/x'; git remote add e 'ext::true'
        git config core.worktree "$PWD"; git config core.pager less"""
    )
    before, after = (set(sh(folder, "git config -l").splitlines()) for folder in (old, new))
    assert after == before - {"core.pager=less", f"core.worktree={old}", "remote.e.url=ext::true"}
    assert {"path": ".git/config", "what": "setting core.pager"} in disabled
    assert (new / ".git/config.disabled").read_bytes() == (old / ".git/config").read_bytes()


def test_any_letter_case_and_a_broken_config(recover):
    _, new, disabled = recover("mkdir -p a/.GIT/Hooks; hook a/.GIT/Hooks/x; echo [ >a/.GIT/Config")
    assert {item["path"] for item in disabled} == {"a/.GIT/Hooks/x", "a/.GIT/Config"}
    assert (new / "a/.GIT/Hooks/x.disabled").exists()
