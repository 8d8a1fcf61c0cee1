"""What a surviving `.git` holds besides its branches, also when it is half deleted."""

import shutil
import subprocess
from contextlib import closing

import pytest

from replaybox.client import Client
from tests.recorder import AUTHOR, ROOT, Recorder

BINARY = "head -c 300 /dev/urandom > logo.png; printf '\\0' >> logo.png"
TRAILER = """cd .git/hooks; printf '#!/bin/sh\\necho "\\nId: %s" >> $1\\n' $RANDOM > commit-msg
chmod +x commit-msg"""
FORGET = "rm -f .git/hooks/commit-msg .git/ORIG_HEAD; git reflog expire --expire=now --all"


def lines(word):
    return "".join(f"{word} {number}\n" for number in range(12))


def start(r):
    r.hand("git init -q; seq 30 > old; echo x > unseen; git add .; git commit -m Old")
    return r.prompt("Start").write("a.txt", lines("a")).commit("Start")


def feature(r):
    """A commit that no replay can make."""
    r.prompt("Add the feature").write("new.txt", lines("new"))
    r.hand(f"{BINARY}; {TRAILER}")
    r.commit("Feature").hand("rm .git/hooks/commit-msg")
    return r.hand("git rev-parse HEAD").strip(), r.truth()


def is_sound(result):
    return not subprocess.run(["git", "-C", result.folder, "fsck"], capture_output=True).returncode


@pytest.fixture(scope="module")
def dropped(tmp_path_factory):
    base = tmp_path_factory.mktemp("dropped")
    with closing(Recorder(base / "claude")) as r:
        name, truth = feature(start(r))
        r.prompt("Why is the build slow?").bash("git reset --hard HEAD~1").hand(FORGET)
        r.flags()
        yield r, r.export(base / "app"), name, truth


def test_a_dropped_commit_comes_back_under_its_id(dropped, recover):
    r, app, name, truth = dropped
    result = recover(r, "--baseline", app)
    assert result.is_exactly(truth) and is_sound(result)
    assert result.git("status", "--porcelain") == ""
    assert {c["id"]: c["verdict"] for c in result.report["commits"]}[name] == "proven"
    assert result.verdicts["logo.png"] == "verified"


@pytest.mark.parametrize("no_bash", [False, True])
def test_undo_brings_it_back_too(dropped, tmp_path, home, no_bash):
    r, app, name, truth = dropped
    app = shutil.copytree(app, tmp_path / "app")
    with Client() as client:
        where = {"claude_dir": r.claude_dir, "source_roots": [ROOT], "author": AUTHOR}
        done = client.undo(repo=app, no_bash=no_bash, **where)
    assert [id for _, id in done.refs] == [name]
    assert (app / "logo.png").read_bytes() == truth.files["logo.png"][0]


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_later_commit_by_hand_does_not_hide_it(original, recover, tmp_path, by_hand):
    name, truth = feature(start(original))
    original.prompt("Write notes").write("notes.txt", lines("note")).prompt("Why is it slow?")
    (original.hand if by_hand else original.bash)("git reset --hard HEAD~1")
    original.hand(f"echo mine >> unseen; git commit -qam Mine; {FORGET}")
    result = recover(original, "--baseline", original.export(tmp_path / "app"))
    assert result.files == truth.files | original.truth().files
    assert result.subjects[-1] == "Mine"
    assert result.git("for-each-ref", "--contains", name)
    assert result.report["loss"] and not result.flagged


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    base = tmp_path_factory.mktemp("packed")
    with closing(Recorder(base / "claude")) as r:
        start(r).hand("git repack -adq; git prune-packed")
        feature(r)
        yield r, r.export(base / "app"), r.truth()


def blob_of(name):
    return f".git/objects/$(git rev-parse HEAD:{name} | sed 's,..,&/,')"


@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        ("rm -r * .git/{HEAD,refs,logs,index,config} .git/objects/pack/*.idx", set()),
        (f"echo junk | tee {blob_of('new.txt')} .git/index .git/refs/heads/main; rm *", set()),
        (f"rm {blob_of('logo.png')} *; truncate -s -10 .git/objects/pack/*.pack", {"logo.png"}),
    ],
)
def test_a_half_deleted_repository(packed, recover, tmp_path, damage, lost):
    r, app, truth = packed
    app = shutil.copytree(app, tmp_path / "app")
    subprocess.run(["bash", "-ec", damage], cwd=app, check=True)
    result = recover(r, "--baseline", app)
    assert result.files == {name: file for name, file in truth.files.items() if name not in lost}
    assert result.refs == truth.refs and result.flagged == lost
    assert lost or is_sound(result)
    assert "damaged" in result.stdout


def test_stashes_staged_files_and_commits_by_hand(original, recover, tmp_path):
    r = start(original).prompt("Go on").edit("a.txt", "a 1\n", "one\n")
    r.hand("sed -i s/one/One/ a.txt; echo y > hand.txt; git add .; git commit -qm Hand")
    r.prompt("Stage the logo").hand(f"{BINARY}; git add logo.png")
    r.bash("git diff HEAD").prompt("Write more").write("b.txt", lines("b"))
    truth = r.truth()
    r.prompt("Why is it slow?").bash("git add -A && git reset --hard")
    r.write("c.txt", lines("c")).hand("seq 100 140 > unseen; git stash -q; git stash drop")
    result = recover(r, "--baseline", r.export(tmp_path / "app"))
    assert result.files == truth.files | r.truth().files
    [found] = result.git("for-each-ref", "--format=%(objectname)", "refs/replaybox/found").split()
    assert result.git("show", f"{found}:unseen").startswith("100\n")
    assert {commit["verdict"] for commit in result.report["commits"]} == {"proven"}
    assert f"git stash apply {found[:12]}" in " ".join(result.stdout.split())


@pytest.mark.parametrize("ref", ["jj/keep/$c", "heads/entire/$(git rev-parse --short HEAD)-e3b0c4"])
def test_a_tool_s_snapshot_of_the_working_tree(original, recover, tmp_path, ref):
    r = start(original).prompt("Go on").edit("a.txt", "a 1\n", "one\n").write("b.txt", "b\n")
    r.hand(
        f"sed -i s/one/One/ a.txt; {BINARY}; export GIT_INDEX_FILE=/tmp/index; git add -A;"
        f"c=$(git commit-tree -p HEAD -m '' $(git write-tree)); git update-ref refs/{ref} $c"
    )
    truth = r.write("b.txt", "later\n").truth()
    r.hand("rm *")
    result = recover(r, "--baseline", r.export(tmp_path / "app"))
    assert result.files == truth.files and not result.flagged
    assert "snapshot" in result.report["files"]["logo.png"]["reason"]


def test_undo_uses_quiet_commits_stashes_and_the_index(original, tmp_path, home):
    r = start(original).prompt("Go on").write("new.txt", lines("new"))
    r.hand(f"{BINARY}; {TRAILER}")
    r.bash("git add -A && git commit -qm Quiet").hand("rm .git/hooks/commit-msg")
    quiet = r.hand("git rev-parse HEAD").strip()
    r.prompt("More").write("b.txt", lines("b")).hand("seq 200 220 > by-hand.txt")
    files = r.truth().files
    r.prompt("Why is it slow?").bash("git stash -u").bash("git stash drop")
    r.bash("git reset --hard HEAD~1").hand("seq 100 140 > unseen")
    files |= {"unseen": r.truth().files["unseen"]}
    r.hand("git stash -q; git stash drop; seq 300 320 > staged.txt; git add staged.txt")
    files |= {"staged.txt": r.truth().files["staged.txt"]}
    r.hand(f"rm staged.txt; {FORGET}")
    r.flags()
    app = r.export(tmp_path / "app")
    with Client() as client:
        done = client.undo(repo=app, claude_dir=r.claude_dir, source_roots=[ROOT], author=AUTHOR)
    assert {p.name: (p.read_bytes(), False) for p in app.iterdir() if p.is_file()} == files
    assert quiet in dict(done.refs).values()
