import subprocess

import pytest

from replaybox.client import BadInputError
from replaybox.client._baseline import check_bundle, scan
from replaybox.local.user import default_author


def git(folder, *args):
    command = ["git", "-C", folder, "-c", "user.name=A", "-c", "user.email=a@example.com", *args]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def write(path, text="x"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def repo(tmp_path):
    path = tmp_path / "repo"
    write(path / "app.py")
    write(path / "vendor/node_modules/kept.js")
    git(path, "init", "-b", "main")
    git(path, "add", ".")
    git(path, "commit", "-m", "first")
    return path


def as_the_server_gets_it(folder, copy):
    for name, entry in scan(folder).entries.items():
        if isinstance(entry.source, bytes):
            (copy / name).write_bytes(entry.source)
        elif entry.source.is_dir():
            (copy / name).mkdir(parents=True, exist_ok=True)
        else:
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            (copy / name).write_bytes(entry.source.read_bytes())
    return copy


def test_only_untracked_dependency_folders_are_left_out(repo):
    write(repo / "node_modules/big.js")
    write(repo / "env/pyvenv.cfg")
    write(repo / "draft.txt")
    tree = scan(repo)
    assert tree.left_out == ["env", "node_modules"]
    assert {"draft.txt", "vendor/node_modules/kept.js", ".git/HEAD"} <= tree.entries.keys()


def test_nothing_is_left_out_when_the_index_is_damaged(repo):
    write(repo / ".git/index", "junk")
    assert scan(repo).left_out == []


@pytest.mark.parametrize("kind", ["worktree", "worktree of bare", "symlink", "shared", "submodule"])
def test_a_repository_kept_elsewhere_arrives_whole(repo, tmp_path, kind):
    survivor, head = tmp_path / "survivor", git(repo, "rev-parse", "HEAD")
    if kind == "worktree":
        git(repo, "worktree", "add", survivor)
    elif kind == "worktree of bare":
        git(repo, "clone", "--bare", ".", ".git/bare")
        git(repo / ".git/bare", "worktree", "add", survivor)
    elif kind == "shared":
        git(repo, "clone", "--shared", ".", survivor)
    elif kind == "submodule":
        git(repo, "clone", "--separate-git-dir", repo / "modules", ".", survivor)
        git(survivor, "config", "core.worktree", "../../survivor")
    else:
        git(repo, "clone", ".", survivor)
        (survivor / ".git").symlink_to((survivor / ".git").rename(repo / "moved"))
    copy = as_the_server_gets_it(survivor, tmp_path / "copy")
    repo.rename(tmp_path / "gone")
    survivor.rename(tmp_path / "gone too")
    assert git(copy, "rev-parse", "HEAD") == head
    assert git(copy, "status", "--porcelain") == ""
    git(copy, "fsck")


def test_a_bare_repository_goes_under_dot_git(repo, tmp_path):
    git(repo, "clone", "--bare", ".", tmp_path / "bare")
    names = scan(tmp_path / "bare").entries.keys()
    assert ".git/HEAD" in names
    assert {name.split("/")[0] for name in names} == {".git"}


def test_only_a_bundle_passes_for_one(repo):
    git(repo, "bundle", "create", "all.bundle", "--all")
    check_bundle(repo / "all.bundle")
    with pytest.raises(BadInputError, match="not a git bundle"):
        check_bundle(repo / "app.py")


def test_the_author_follows_includes_and_the_lost_projects_path(home):
    assert default_author("/work/app") == ""
    write(home / ".config/git/config", "[user]\nname = Old\nemail = old@example.com\n")
    write(home / "me", '[User]\nName = "Zoë L"\n')
    write(home / "office", "[user]\nemail = zoe@work.example\n")
    write(
        home / ".gitconfig", '[include]\npath = ~/me\n[includeIf "gitdir:/work/"]\npath = office\n'
    )
    assert default_author("/work/app") == "Zoë L <zoe@work.example>"
    assert default_author("/play/app") == "Zoë L <old@example.com>"
