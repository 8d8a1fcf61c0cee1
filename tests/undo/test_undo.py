"""Real sessions with an accident, undone in a copy of the checkout that they left."""

import json
import os
import random
import shutil
import subprocess
from contextlib import closing

import pytest

from replaybox.client import BadInputError, Client
from tests.logbuilder import Log
from tests.recorder import AUTHOR, ROOT, Recorder


def numbered(word, count=30):
    return "".join(f"{word} {number}\n" for number in range(count))


def git(folder, *words):
    return subprocess.check_output(["git", "-C", folder, *words], text=True).strip()


def files(folder):
    found = (path for path in folder.rglob("*") if ".git" not in path.relative_to(folder).parts)
    return {str(p.relative_to(folder)): p.is_file() and p.read_bytes() for p in found}


def change(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def actions(done):
    return {file.path: file.action for file in done.files}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return tmp_path_factory.mktemp("store")


@pytest.fixture(autouse=True)
def client(home, store, monkeypatch):
    monkeypatch.setenv("REPLAYBOX_HOME", str(store))
    with Client() as client:
        yield client


@pytest.fixture(scope="module")
def reset(tmp_path_factory):
    """A reset takes a commit and an uncommitted edit, and work goes on."""
    base = tmp_path_factory.mktemp("reset")
    with closing(Recorder(base / "claude")) as r:
        r.prompt("Start the project").bash("git init -q")
        r.write("a.txt", numbered("a")).write("src/b.txt", numbered("b")).commit("Start")
        r.prompt("Add the feature").write("lib/new.txt", numbered("new")).commit("Feature")
        dropped = r.hand("git rev-parse HEAD").strip()
        r.prompt("Improve it").edit("a.txt", "a 3\n", "a 3\nlost one\nlost two\n")
        r.prompt("Why is the build slow?").bash("git reset --hard HEAD~1")
        r.prompt("Now the footer").edit("a.txt", "a 25\n", "a 25\nlater\n")
        r.flags()
        return r.export(base / "app"), base / "claude", dropped


@pytest.fixture
def app(reset, tmp_path):
    return shutil.copytree(reset[0], tmp_path / "app")


@pytest.fixture
def undo(client, reset, app):
    where = {"claude_dir": reset[1], "source_roots": [ROOT], "author": AUTHOR}
    return lambda *event, **options: client.undo(*event, repo=app, **where, **options)


def test_one_command_brings_the_work_back_and_another_reverses_it(reset, app, cli):
    change(app / "a.txt", "a 15\n", "by hand\n")
    (hook := app / ".git/hooks/reference-transaction").parent.mkdir(exist_ok=True)
    hook.write_text("#!/bin/sh\ntouch hooked\n")
    hook.chmod(0o755)
    before, refs, index = files(app), git(app, "show-ref"), (app / ".git/index").read_bytes()
    words = ["undo", "--claude-dir", reset[1], "--source-root", ROOT]
    where = {"cwd": app / "src", "env": {"REPLAYBOX_SERVER": "not an address"}}

    asked = cli(*words, **where, expect=2)
    assert "+lost one" in asked.stdout
    assert "git reset --hard HEAD~1" in asked.stdout
    assert files(app) == before
    done = json.loads(cli(*words, "--yes", "--json", **where).stdout)
    text = before["a.txt"].replace(b"a 3\n", b"a 3\nlost one\nlost two\n")
    back = {"a.txt": text, "lib": False, "lib/new.txt": numbered("new").encode()}
    assert files(app) == before | back
    [(name, id)] = done["refs"].items()
    assert id == reset[2]
    assert git(app, "show-ref") == f"{refs}\n{id} {name}"
    assert (app / ".git/index").read_bytes() == index

    subprocess.run(done["revert"] + " --yes", shell=True, check=True, capture_output=True)
    assert (files(app), git(app, "show-ref")) == (before, refs)


def test_a_conflict_keeps_both_sides_and_happens_once(reset, app, undo, cli):
    change(app / "a.txt", "a 3\n", "a 3\nmine\n")
    said = cli("undo", "-y", "--claude-dir", reset[1], "--source-root", ROOT, cwd=app, expect=12)
    assert "Conflict in a.txt" in said.stdout
    after = files(app)
    assert {b"mine", b"lost one", b"later"} <= set(after["a.txt"].splitlines())
    assert "lib/new.txt" in after
    assert not undo().save
    assert files(app) == after


def test_a_file_that_changes_meanwhile_is_left_alone_until_the_next_run(app, undo):
    done = undo(confirm=lambda _: not change(app / "a.txt", "a 15\n", "just now\n"))
    assert actions(done) == {"a.txt": "skipped", "lib/new.txt": "restored"}
    assert "lost one" not in (app / "a.txt").read_text()
    assert actions(undo()) == {"a.txt": "merged"}
    assert {"just now", "lost one"} <= set((app / "a.txt").read_text().splitlines())


def test_a_change_during_the_replay_and_a_link_stop_only_their_files(reset, app, undo, tmp_path):
    def meddle(progress):
        if progress.phase != "uploading":
            (app / "a.txt").write_text("the agent is still at it\n")

    git(app, "reflog", "expire", "--expire=now", "--all")
    git(app, "gc", "-q", "--prune=now")
    (outside := tmp_path / "outside").mkdir()
    done = undo(on_progress=meddle, confirm=lambda _: not (app / "lib").symlink_to(outside))
    assert actions(done) == {"a.txt": "skipped", "lib/new.txt": "skipped"}
    assert (app / "a.txt").read_text() == "the agent is still at it\n"
    assert not os.listdir(outside)
    assert git(app, "rev-parse", done.refs[0][0]) == reset[2]  # although git had pruned it
    assert git(app, "fsck", "--strict", "--no-progress", "--no-dangling") == ""


def test_a_path_limits_it_and_the_rest_can_follow(app, undo, client):
    with pytest.raises(BadInputError, match="--path"):
        undo(paths=["lbi"])
    first = undo(paths=["lib/"])
    assert (actions(first), first.refs) == ({"lib/new.txt": "restored"}, ())
    second = undo()
    assert actions(second) == {"a.txt": "merged"}
    change(app / "a.txt", "a 15\n", "since\n")
    client.revert(second.save)
    assert {"since", "lost one"} & set((app / "a.txt").read_text().splitlines()) == {"since"}
    assert actions(undo()) == {"a.txt": "merged"}


def test_restore_merges_through_the_same_code(reset, app, client):
    job = client.wait(client.start(claude_dir=reset[1], source_roots=[ROOT], author=AUTHOR).id)
    change(app / "a.txt", "a 15\n", "by hand\n")
    change(app / "src/b.txt", "b 1\n", "mine\n")
    before = files(app)
    done = client.restore(job.id, app, merge=True, paths=["a.txt", "src"])
    assert (actions(done), done.refs) == ({"a.txt": "merge", "src/b.txt": "keep"}, ())
    text = before["a.txt"].replace(b"a 3\n", b"a 3\nlost one\nlost two\n")
    assert files(app) == before | {"a.txt": text}
    client.revert(done.save)
    assert files(app) == before

    change(app / "a.txt", "a 3\n", "a 3\nmine\n")
    assert actions(client.restore(job.id, app, merge=True))["a.txt"] == "conflict"
    assert not client.restore(job.id, app, merge=True).save


def test_it_needs_no_flag_no_git_and_no_docker(cli, home, tmp_path):
    (app := tmp_path.resolve() / "app/src").mkdir(parents=True)
    (app / "kept.txt").write_text("kept\n")
    log = Log(str(app.parent))
    log.prompt("Write the notes")
    log.write("notes.txt", numbered("note")).write("src/kept.txt", "kept\n")
    log.prompt("Why is the build slow?")
    log.bash("rm -f *.txt")
    log.read_missing(f"{app.parent}/notes.txt")
    log.save(home / ".claude")
    said = cli("undo", "--yes", cwd=app, env={"DOCKER_HOST": f"unix://{tmp_path}/none"}).stdout
    assert "No logged command was run. Docker is not running" in said
    assert files(app.parent) == {
        "notes.txt": numbered("note").encode(),
        "src": False,
        "src/kept.txt": b"kept\n",
    }


def test_what_goes_twice_with_no_logged_call_comes_back_twice(client, home, tmp_path):
    Log(str(tmp_path)).write("src/a", numbered("a")).write("src/b", numbered("b")).save(home)
    for _ in range(2):
        done = client.undo(repo=tmp_path, claude_dir=home, no_bash=True)
        assert actions(done) == {"src/a": "restored", "src/b": "restored"}
        shutil.rmtree(tmp_path / "src")


ACCIDENTS = ("git reset --hard", "git checkout -- .", "rm -f src/*", "sort {0} > {0}")


@pytest.mark.parametrize("seed", range(len(ACCIDENTS)))
def test_lost_lines_come_back_and_later_ones_stay(seed, client, tmp_path):
    rng = random.Random(seed)
    names = [f"{folder}/{n}.txt" for folder in ("src", "doc") for n in range(rng.randint(2, 3))]
    want = {name: numbered(name, 60) for name in names}
    spots = {name: rng.sample(range(0, 60, 5), 12) for name in names}

    def insert(name, word):
        old = f"{name} {spots[name].pop()}\n"
        new = old + numbered(f"{word} {rng.random()}", rng.randint(1, 4))
        want[name] = want[name].replace(old, new)
        return old, new

    with closing(Recorder(tmp_path / "claude")) as r:
        r.prompt("始めましょう").bash("git init -q")
        for name in names:
            r.write(name, want[name])
        r.commit("Start")
        for name in [names[0], *rng.choices(names, k=4)]:
            r.prompt("続けて").edit(name, *insert(name, "lost"))
        r.prompt("Wie geht es weiter?").bash(ACCIDENTS[seed].format(names[0]))
        left = [name for name in names if r.text(name)]
        for name in rng.choices(left, k=3):
            r.prompt("Ajoute la suite").edit(name, *insert(name, "later"))
        r.flags()
        app = r.export(tmp_path / "app")
    by_hand = rng.choice(left)
    change(app / by_hand, *insert(by_hand, "hand"))

    done = client.undo(repo=app, claude_dir=tmp_path / "claude", source_roots=[ROOT])
    assert done.save
    assert {name: data.decode() for name, data in files(app).items() if data} == want
