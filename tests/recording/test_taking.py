import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from replaybox.recorder import journal, policy, scan, snapshots


def why(snapshot):
    return dict(snapshot.left_out)


def ignored(snapshot):
    tree = snapshots.tree(snapshot)
    return {path for path, entry in tree.items() if entry.ignored and entry.kind != "dir"}


def test_everything_comes_back_and_the_project_is_only_read(project, tmp_path):
    project.write("run.sh").chmod(0o755)
    project.write(os.fsdecode(b"odd \n\xff.bin"), bytes(range(256)))
    os.utime(project.write("old", ""), ns=(0, -5 * 10**9))
    (project.root / "empty").mkdir()
    (project.root / "out").symlink_to(tmp_path)
    project.commit()
    inner = project.at(project.root / "vendor/lib")
    inner.write("lib.c")
    inner.commit()
    trap = f"touch {tmp_path}/ran"
    project.git("config", "core.fsmonitor", trap)
    project.git("config", "filter.x.clean", trap)
    project.write(".gitattributes", "* filter=x\n")

    def times():
        return {path: path.lstat().st_ctime_ns for path in [project.root, *project.root.rglob("*")]}

    before = times()
    snapshot = snapshots.take(project.home, project.root / "empty", "before", "toolu_1")
    assert project.held(snapshot) == project.on_disk()
    assert (snapshot.project, snapshot.call_id, snapshot.files) == (str(project.root), "toolu_1", 6)
    assert project.listed() == [snapshot]
    assert snapshots.projects(project.home) == [str(project.root)]
    assert times() == before
    assert not (tmp_path / "ran").exists()
    assert not any(path.stat().st_mode & 0o077 for path in project.home.rglob("*"))


def test_random_work_is_recorded_exactly_with_or_without_the_cache(project):
    rng, truths = random.Random(1), []
    for _ in range(120):
        path = project.root.joinpath(*rng.choices("abc", k=rng.randint(1, 3)))
        for part in (*path.parents[:2], path):
            if part.is_symlink() or (part.is_file() and (part != path or rng.random() < 0.3)):
                part.unlink()
        if path.is_dir():
            shutil.rmtree(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        if (roll := rng.random()) < 0.6:
            with path.open("ab") as file:
                file.write(rng.randbytes(rng.choice((0, 3, 500))))
            path.chmod(rng.choice((0o644, 0o700)))
        elif roll < 0.7 and not path.exists():
            path.symlink_to("nowhere")
        if rng.random() < 0.1:
            shutil.rmtree(project.home / "snapshots/cache", ignore_errors=True)
        if rng.random() < 0.15:
            time.sleep(0.03)  # long enough for the cache to trust what is there
        truths.append((project.take(), project.on_disk()))
    assert project.listed() == [snapshot for snapshot, _ in truths]
    tree = {}
    for (snapshot, truth), (_, changes) in zip(
        truths, snapshots.changes(project.home, project.root), strict=True
    ):
        tree = {path: entry for path, entry in (tree | changes).items() if entry}
        assert project.held(snapshot) == truth == {path: e[:6] for path, e in tree.items()}
    assert snapshots.check(project.home) == []


def test_an_edit_that_leaves_size_and_times_alone_is_seen(project, monkeypatch):
    """As one does within a tick of the filesystem's clock."""
    file = project.write("a", "one")
    stamp = scan._STAMP
    monkeypatch.setattr(scan, "_STAMP", lambda found: stamp(found)[2:])
    monkeypatch.setattr(time, "time_ns", lambda: file.stat().st_ctime_ns + 10**6)
    project.take()
    file.write_text("two")
    snapshot = project.take()
    assert snapshots.read(snapshot, snapshots.tree(snapshot)["a"].digest) == b"two"


def test_only_what_changed_is_read_and_it_is_stored_once(project, settled, monkeypatch):
    noise = random.Random(2).randbytes(200_000)
    project.write("a.bin", noise)
    project.write("copy/a.bin", noise)
    project.commit()
    project.git("gc", "-q")
    project.take()
    assert (first := project.journal().stat().st_size) < 2.1 * len(noise)  # the file and the pack

    read, put = [], journal.Writer.put
    monkeypatch.setattr(
        journal.Writer, "put", lambda self, data, like: read.append(data) or put(self, data, like)
    )
    os.utime(next(project.root.glob(".git/objects/pack/*.pack")))
    project.write("new", "new")
    project.take()
    assert read == [b"new"]

    project.commit()
    project.git("gc", "-q")
    (project.root / "copy").rename(project.root / "moved")
    project.write("a.bin", noise[:1000] + b"edit" + noise[1000:])
    assert project.held(project.take()) == project.on_disk()
    assert project.journal().stat().st_size - first < 10_000


def test_history_is_whole_though_git_repacks_meanwhile(project, monkeypatch, tmp_path):
    for name in "ab":
        project.write(name, name)
        project.commit()
        project.git("repack", "-qd")
    put, repacks = journal.Writer.put, [("repack", "-qad")]

    def meddle(self, data, like):
        if data.startswith(b"PACK") and repacks:
            project.git(*repacks.pop())
        return put(self, data, like)

    monkeypatch.setattr(journal.Writer, "put", meddle)
    copy = project.unpack(project.take(), tmp_path / "copy")
    assert not repacks
    assert copy.git("log", "-p") == project.git("log", "-p")


def test_large_content_is_streamed(project, monkeypatch):
    monkeypatch.setattr(journal, "WHOLE", 1000)
    monkeypatch.setattr(scan, "WHOLE", 1000)
    data = random.Random(3).randbytes(1_500_000) + bytes(3_000_000)
    project.write("a", data)
    project.write("b", data)
    snapshot = project.take()
    assert project.held(snapshot) == project.on_disk()
    assert project.journal().stat().st_size < 1_600_000
    digest = snapshots.tree(snapshot)["a"].digest
    assert max(map(len, snapshots.chunks(snapshot, digest))) <= journal.CHUNK


def test_ignore_rules_agree_with_git(project):
    rng = random.Random(4)
    names = ["a", "b", "ab", "A", "a.log", "é", "#c", "!d", "e ", "[f]", "1", "a-b"]
    pieces = r"a b ab A * ** *** ? ?? *.log a* *b a**b [ab] [!a] [^b]* [a-c]* [z-a] []a] [a- \#c"
    pieces = [*pieces.split(), *r"\!d [[:digit:]] [[:nope:]] \[f] *[-]* é #c".split(), "e\\ ", "a "]

    def rules():
        lines = (
            rng.choice(("", "", "", "!"))
            + rng.choice(("", "", "/"))
            + "/".join(rng.choices(pieces, k=rng.choice((1, 1, 2, 3))))
            + rng.choice(("", "", "/"))
            + rng.choice(("\n", "\r\n"))
            for _ in range(4)
        )
        return rng.choice(("", "\ufeff")) + "".join(lines)

    project.commit()
    for _ in range(90):
        path = "/".join([*rng.choices(names[:3], k=rng.randint(0, 2)), rng.choice(names)])
        if not any(p.is_file() for p in (project.root / path).parents):
            if path.rpartition("/")[2] not in names[:3] or path.count("/") == 2:
                project.write(path)
    project.git("add", project.write("a/b/tracked.log"))
    mine = project.write("../my ignores")
    project.write("../.gitconfig", '[includeIf "gitdir:~/app/"]\n path = more\n')
    project.write("../more", '[Core]\n\texcludesFile = "~/my ignores" ; mine\n')
    seen = set()
    for turn in range(60):
        for file in (".gitignore", "a/.gitignore", ".git/info/exclude", mine):
            if turn % 2 or rng.random() < 0.3:
                project.write(file, rules())
        if turn == 40:
            project.git("config", "core.ignorecase", "true")
        truth = set(project.git("ls-files", "-zoi", "--exclude-standard").split("\0")[:-1])
        assert ignored(project.take()) == truth, turn
        seen.add(frozenset(truth))
    assert len(seen) > 25


@pytest.mark.parametrize(
    "setup",
    [(), ("--index-version", "4"), ("--split-index",), ("--skip-worktree", "a.txt"), "sha256"],
)
def test_tracked_files_are_kept_though_ignored(project, settled, setup):
    if setup == "sha256":
        project.git("init", "-q", "--object-format=sha256")
    for path in ("a.txt", f"a/{'long' * 50}", "dist/kept.js", "node_modules/mine/index.js"):
        project.write(path)
    project.commit()
    project.write(".gitignore", "dist\n*.txt\n")
    project.write("dist/made.js")
    project.write("node_modules/other/index.js")
    if setup != "sha256":
        project.git("update-index", *setup)
    snapshot = project.take()
    assert {"a.txt", "dist/kept.js", "node_modules/mine/index.js"} <= set(snapshots.tree(snapshot))
    assert ignored(snapshot) == {"dist/made.js", "node_modules/other/index.js"}
    project.git("add", "-f", "dist/made.js")
    assert ignored(project.take()) == {"node_modules/other/index.js"}


def test_an_untracked_secret_counts_as_ignored_with_no_rule(project, settled):
    project.write("chart/secrets.yaml")
    project.commit()
    for path in (".env", "keys/id_rsa", ".env.example"):
        project.write(path)
    project.write("talk.key", bytes(policy.LEAST))
    assert ignored(project.take()) == {".env", "keys/id_rsa"}


def test_what_is_left_out_is_named(project, settled, monkeypatch):
    monkeypatch.setattr(policy, "LARGEST", (5000, 1000, 10**6))
    project.write(".gitignore", ".env\n*.db\ndata/\n.claude/\ndist/\n")
    kept = [".env", ".claude/settings.json", ".claude/notes/a.md", "mixed/pyvenv.cfg", "mixed/a.py"]
    for path in (*kept, "dist/a", "node_modules/a", "env/pyvenv.cfg", "private/a"):
        project.write(path)
    for number in range(201):
        project.write(f"data/{number}")
        project.write(f".claude/many/{number}")
    project.write("big.db", bytes(1001))
    project.write("video", bytes(5001))
    os.mkfifo(project.root / "pipe")
    project.take()
    snapshots.exclude(project.home, project.root / "private")
    snapshot = project.take()
    assert why(snapshot) == {
        **dict.fromkeys(("dist", "node_modules", "env"), "rebuildable"),
        **dict.fromkeys(("data", "big.db", ".claude/many"), "ignored"),
        "video": "large",
        "pipe": "special",
        "private": "excluded",
    }
    assert set(kept) <= set(snapshots.tree(snapshot))
    assert ignored(snapshot) == set(kept[:3])
    assert project.listed()[-1] == snapshot
    assert snapshots.last_outcome(project.home, project.root).left_out == (("video", "large"),)
    assert snapshots.include(project.home, project.root / "private")
    assert "private/a" in snapshots.tree(project.take())


def test_a_project_past_its_budget_keeps_small_files_and_settings(project, settled, monkeypatch):
    monkeypatch.setattr(policy, "BUDGETS", (5 * policy.LEAST, 0, 0))
    project.write(".gitignore", ".env\n*.log")
    for path in (".env", "a.log", "b", "deep/c"):
        project.write(path)
    project.write("a", bytes(4 * policy.LEAST))
    assert why(project.take()) == {"a": "limit", "a.log": "ignored"}
    project.write("a", bytes(3 * policy.LEAST))
    assert why(project.take()) == {"deep": "limit", "a.log": "ignored"}


def test_a_file_that_cannot_be_read_whole_is_left_out(project, monkeypatch):
    busy, locked, pread = project.write("busy", "busy"), project.write("locked", "lock"), os.pread

    def meddle(fd, size, at):
        if os.path.samestat(os.fstat(fd), locked.stat()):
            raise PermissionError
        if os.path.samestat(os.fstat(fd), busy.stat()):
            busy.write_text(busy.read_text() + "more")
        return pread(fd, size, at)

    with monkeypatch.context() as patch:
        patch.setattr(os, "pread", meddle)
        assert why(project.take()) == {"busy": "changing", "locked": "unreadable"}
    assert project.held(project.take()) == project.on_disk()


def test_worktrees_and_submodules_bring_their_history(project, tmp_path):
    library = project.at(tmp_path / "library")
    library.write("lib.c")
    library.commit()
    project.write("noise", random.Random(5).randbytes(100_000))
    project.commit()
    project.git("submodule", "add", "-q", str(library.root), "lib")
    project.commit()
    project.git("worktree", "add", "-q", "../side")
    side = project.at(project.root.parent / "side")
    side.write("side.txt")
    side.commit()
    project.write(".git/index.lock")
    main = project.unpack(project.take(), tmp_path / "main")
    assert not (main.root / ".git/index.lock").exists()
    assert main.git("submodule", "status") == project.git("submodule", "status")

    size = project.journal().stat().st_size
    copy = project.unpack(side.take(), tmp_path / "copy")
    assert project.journal().stat().st_size - size < 10_000
    assert project.take().changed == 0
    for words in (("status", "-sb"), ("log", "--all", "--format=%H"), ("reflog",), ("fsck",)):
        assert copy.git(*words) == side.git(*words)
    assert snapshots.delete(project.home, project.root) == 2
    assert project.held(side.listed()[0])["side.txt"] == side.on_disk()["side.txt"]

    inner = snapshots.take(project.home, project.root / "lib", "start")
    assert {"lib.c", ".git/HEAD", ".git/objects"} <= set(snapshots.tree(inner))


def test_a_wiped_project_is_still_itself(project):
    project.write("src/a")
    project.commit()
    first = project.take()
    shutil.rmtree(project.root)
    after = snapshots.take(project.home, project.root / "src", "work")
    assert (after.project, snapshots.tree(after)) == (first.project, {})
    assert snapshots.before_accidents(project.home, project.root) == {first.id}


def test_home_and_excluded_folders_are_refused(project):
    home = project.at(Path.home())
    home.git("init", "-q")
    assert project.take().project == str(project.root)
    (link := project.root / "link").symlink_to(home.root)
    for folder in (home.root, link, home.root.parent, "/", project.root / "missing"):
        with pytest.raises(snapshots.RefusedError) as refusal:
            snapshots.take(project.home, folder, "start")
        assert refusal.value.reason == "NOT_A_PROJECT"
    snapshots.exclude(project.home, project.root)
    with pytest.raises(snapshots.RefusedError, match="excluded"):
        project.take()
    assert len(project.listed()) == 1


def test_nothing_slow_is_imported():
    code = "import sys, replaybox.recorder.snapshots; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    slow = {"sqlalchemy", "grpc", "pydantic", "click", "rich", "dulwich", "msgspec", "dataclasses"}
    assert slow.isdisjoint(loaded)
