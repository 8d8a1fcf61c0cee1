"""What is stored outlasts kills, a full disk, rivals, damage and the quota."""

import base64
import itertools
import random
import shutil
import subprocess
import sys

import pytest

from replaybox.recorder import snapshots
from replaybox.recorder.folder import Folder, Project

_KILLED = """
import os, sys
from replaybox.recorder import snapshots
home, root, left = sys.argv[1], sys.argv[2], int(sys.argv[3])
def mortal(call):
    def run(*args):
        global left
        if (left := left - 1) < 0:
            if call.__name__ == "pwrite" and len(args[1]) > 4096:
                call(args[0], args[1][:2000], args[2])
            os.kill(os.getpid(), 9)
        return call(*args)
    return run
for name in ("pwrite", "fsync", "replace"):
    setattr(os, name, mortal(getattr(os, name)))
snapshots.take(home, root, "work")
"""


def python(code, *words):
    return subprocess.Popen([sys.executable, "-c", code, *map(str, words)], stderr=subprocess.PIPE)


def ended(process):
    errors = process.communicate(timeout=120)[1].decode()
    return process.returncode, errors


def noise(seed, size=20_000):
    return random.Random(seed).randbytes(size)


@pytest.mark.parametrize("stage", ["first", "later", "thinning"])
def test_a_kill_at_any_write_loses_nothing(project, tmp_path, stage):
    project.home.mkdir()
    for turn in range(0 if stage == "first" else 3):
        project.write("a", noise(turn))
        last = project.take(), project.on_disk()
    if stage == "thinning":
        folder = Folder(project.home)
        folder.save_settings(folder.settings()._replace(quota=30_000))
    project.write("a", noise(9))
    shutil.copytree(project.home, tmp_path / "saved")
    truth, told = project.on_disk(), 0
    for writes in itertools.count():
        shutil.rmtree(project.home)
        shutil.copytree(tmp_path / "saved", project.home)
        code, errors = ended(python(_KILLED, project.home, project.root, writes))
        assert code in (0, -9), errors
        assert snapshots.check(project.home) == []
        told += any("interrupted" in each.error for each in snapshots.outcomes(project.home))
        assert stage == "first" or project.held(last[0]) == last[1]
        assert project.held(project.take()) == truth == project.on_disk()
        assert snapshots.check(project.home) == []
        if code == 0:
            break
    assert writes > 4 and told > 2


def test_a_full_disk_is_reported_and_recording_resumes(project):
    project.write("a")
    first, size = project.take(), project.journal().stat().st_size
    project.write("b", noise(1))
    limited = (
        "import resource, sys; from replaybox.recorder import snapshots;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192));"
        "snapshots.take(*sys.argv[1:], 'before')"
    )
    assert "RecorderError: No snapshot" in ended(python(limited, project.home, project.root))[1]
    assert "Make room" in snapshots.last_outcome(project.home, project.root).error
    assert (project.listed(), project.journal().stat().st_size) == ([first], size)
    assert snapshots.check(project.home) == []
    assert project.held(project.take()) == project.on_disk()
    assert snapshots.last_outcome(project.home, project.root).error == ""


def test_two_sessions_at_once(project):
    session = """
import pathlib, sys
from replaybox.recorder import snapshots
home, root, name = sys.argv[1:]
for turn in range(25):
    pathlib.Path(root, name).write_text(str(turn))
    taken = snapshots.take(home, root, "before", name)
    assert snapshots.read(taken, snapshots.tree(taken)[name].digest) == b"%d" % turn
"""
    sessions = [python(session, project.home, project.root, name) for name in "ab"]
    assert [ended(each) for each in sessions] == [(0, "")] * 2
    assert len({snapshot.id for snapshot in project.listed()}) == 50
    assert snapshots.check(project.home) == []
    with (
        Folder(project.home).lock(project.journal().name),
        pytest.raises(snapshots.RecorderError, match="still being taken"),
    ):
        project.take(patience=0)


def test_no_damaged_byte_gives_wrong_content_or_stops_recording(project, monkeypatch):
    monkeypatch.setattr("replaybox.recorder.journal.sync", lambda fd: None)
    monkeypatch.setattr("replaybox.recorder.folder.sync_path", lambda path: None)
    truths = {}
    for turn in range(2):
        project.write("a", noise(1, 60) + b"%d" % turn)
        truths[project.take().id] = project.on_disk()
    path = project.journal()
    sound, found = path.read_bytes(), 0
    for at in range(len(sound)):
        path.write_bytes(sound[:at] + bytes([sound[at] ^ 0x41]) + sound[at + 1 :])
        faults = snapshots.check(project.home)
        found += bool(faults)
        if not faults:
            assert {each.id: project.held(each) for each in project.listed()} == truths, at
        if not any("later replaybox" in fault for fault in faults):
            assert project.held(project.take("start")) == project.on_disk(), at
            assert project.journal() == path
    assert found > len(sound) * 0.8
    assert "set aside" in snapshots.last_outcome(project.home, project.root).warning


def test_thinning_spares_the_last_the_protected_and_those_before_an_accident(project):
    for number in range(10):
        project.write(f"src/{number}", noise(number, 1000))
    truths, spared = {}, set()
    for turn in range(40):
        project.write("churn", noise(100 + turn))
        project.write("notes", noise(0, 3000) + b"line\n" * turn)
        snapshot = project.take("before" if turn == 20 else "work")
        truths[snapshot.id] = project.on_disk()
        if turn in (5, 20, 30, 39):
            spared.add(snapshot.id)
        if turn == 5:
            snapshots.protect(project.home, snapshot)
        if turn == 20:  # as `git reset --hard` would
            project.write("src/1")
        if turn == 30:
            shutil.rmtree(project.root / "src")

    assert snapshots.set_quota(project.home, 400_000) == ""
    assert 150_000 < snapshots.usage(project.home) <= 400_000
    left = {each.id: project.held(each) for each in project.listed()}
    assert spared < left.keys() and left == {id: truths[id] for id in left}

    assert "over their quota" in snapshots.set_quota(project.home, 1)
    assert {each.id: project.held(each) for each in project.listed()} == {
        id: truths[id] for id in spared
    }
    assert project.held(project.take()) == project.on_disk()
    assert "over their quota" in snapshots.last_outcome(project.home, project.root).warning
    assert snapshots.check(project.home) == []


def test_the_quota_holds_as_work_goes_on(project):
    snapshots.set_quota(project.home, 200_000)
    for turn in range(40):
        project.write("churn", noise(turn))
        project.take()
        assert snapshots.usage(project.home) < 225_000
    assert len(project.listed()) > 3


def test_deleting_erases_the_content(project):
    project.write("secrets/key", noise(1))
    project.write("a", noise(2))
    first = project.take()
    project.write("a", noise(2)[:10_000])
    second = project.take()
    assert snapshots.delete(project.home, project.root, [first.id]) == 1
    assert noise(2)[-99:] not in project.journal().read_bytes()
    assert project.held(second) == project.on_disk()
    with pytest.raises(snapshots.RecorderError, match="deleted"):
        snapshots.tree(first)

    assert noise(1)[-99:] in project.journal().read_bytes()
    assert snapshots.delete(project.home, project.root, path="secrets/") == 0
    assert noise(1)[-99:] not in project.journal().read_bytes()
    assert project.listed()[0].left_out == (("secrets", "excluded"),)

    assert snapshots.delete(project.home, project.root) == 1
    assert (snapshots.projects(project.home), snapshots.usage(project.home)) == ([], 0)


_FORMAT_1 = """
cmVwbGF5Ym94IHNuYXBzaG90cyAxCgAAAAAAAAEyAAAAAAAAAABDM0DG1VnZpbtyXmIEL2FwcO86yalCaP3quazzcQNivSZY
zcmino+cdX/PmBFgOoxEfNHZFREIQAAAIEABAgAAAQIDBAUGBwgJCgsMDQ4PEBESExQVFhcYGRobHB0eHyAhIiMkJSYnKCkq
KywtLi8wMTIzNDU2Nzg5Ojs8PT4/UzLYGieKAICAkLu61q3wDQMAAAFkAu0DA2QvYQGkAwU7AWwD/wMGA2QvYQF2BAVsYXJn
ZUIwS/0si28e7Hoq/rSLk07ksmlBggJ+bQ/AdQdPL6uzF4FBOwEAAEUAAAhAAQAdpAAEUyWnl49dAoGAkLu61q3wDQAAB3Rv
b2x1XzEDZC9hCYADB9kBAWwA
"""


def test_format_1_still_opens(project):
    folder = Folder(project.home)
    folder.create()
    folder.save_project(Project("/app", "old", True))
    (project.home / "snapshots/journals/old").write_bytes(base64.b64decode(_FORMAT_1))
    first, second = snapshots.list_snapshots(project.home, "/app")
    assert second[2:7] == (10**18 + 1, 10**18 + 1, "before", "toolu_1", (("v", "large"),))
    assert project.held(first)["l"] == ("link", 0o777, 6, 0, "", "d/a")
    folder, file = snapshots.tree(second).values()
    assert (folder[:2], file[:4], file.ignored) == (("dir", 0o755), ("file", 0o600, 7, 65), True)
    assert snapshots.read(second, file.digest) == bytes(range(65))


def test_a_later_format_is_left_alone(project):
    project.take()
    later = project.journal().read_bytes().replace(b"snapshots 1\n", b"snapshots 2\n")
    project.journal().write_bytes(later)
    with pytest.raises(snapshots.RecorderError, match="Upgrade"):
        project.take()
    assert project.journal().read_bytes() == later
