"""The writing that `undo` and `restore --merge` share: kills, modes and the stored format."""

import errno
import hashlib
import itertools
import json
import os
import subprocess
import sys

import pytest

from replaybox.client import BadInputError, Client
from replaybox.client._undo_edits import Edit, apply_edits
from replaybox.client._undo_saves import Saves

FILE = 0o100644
KILLED = """
import os, signal, sys
from pathlib import Path
from replaybox.client._undo_edits import Edit, apply_edits
from replaybox.client._undo_saves import Saves

edits = [
    Edit("changed", (0o100644, b"old"), (0o100644, b"new")),
    Edit("removed", (0o100644, b"repair"), (0, b"")),
    Edit("deep/added", (0, b""), (0o100644, b"back")),
]
Saves()
while line := sys.stdin.readline():
    folder, left = line.split()
    if not os.fork():
        left = int(left)

        def count(event, _):
            global left
            if event in ("open", "os.rename", "os.remove", "os.mkdir") and (left := left - 1) < 0:
                os.kill(os.getpid(), signal.SIGKILL)

        saves = Saves()
        sys.addaudithook(count)
        apply_edits(saves, Path(folder), edits)
        os._exit(0)
    print(os.wait()[1], flush=True)
"""


def files(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_a_kill_before_any_file_operation_loses_nothing(tmp_path):
    before, after = {"changed": b"old", "removed": b"repair"}, {"changed": b"new"}
    after["deep/added"] = b"back"
    pipes, states = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, set()
    with subprocess.Popen([sys.executable, "-c", KILLED], text=True, **pipes) as killer:
        for moment in itertools.count():
            (folder := tmp_path / str(moment)).mkdir()
            for name, data in before.items():
                (folder / name).write_bytes(data)
                (folder / name).chmod(0o644)
            print(folder, moment, file=killer.stdin, flush=True)
            status = int(killer.stdout.readline())
            found = files(folder)
            assert found.items() <= before.items() | after.items()
            states.add(frozenset(found.items()))
            for save in Saves().standing(folder):
                Client().revert(save.id)
            assert (files(folder), sorted(os.listdir(folder))) == (before, sorted(before))
            if not status:
                break
            assert status == 9
    assert found == after
    assert len(states) == 4


def test_a_store_on_another_disk_works_and_modes_stay(tmp_path, monkeypatch):
    rename = os.rename

    def within_one_disk(source, *rest, **folders):
        if os.path.isabs(source):
            raise OSError(errno.EXDEV, "Invalid cross-device link")
        rename(source, *rest, **folders)

    monkeypatch.setattr(os, "rename", within_one_disk)
    (path := tmp_path / os.fsdecode(b"caf\xe9")).write_bytes(b"old")
    path.chmod(0o660)
    edit = Edit(path.name, (0o100660, b"old"), (0o100660, b"new"))
    applied = apply_edits(Saves(), tmp_path, [edit])
    assert (files(tmp_path), applied.obstacles) == ({path.name: b"new"}, {})
    reversal = Client().revert(applied.save)
    assert (path.read_bytes(), path.stat().st_mode) == (b"old", 0o100660)
    Client().revert(reversal.save)
    assert path.read_bytes() == b"new"


def test_a_save_of_version_1_is_reversed(tmp_path, home):
    old, new = (hashlib.sha256(data).hexdigest() for data in (b"old", b"new"))
    (place := home / "replaybox/undo/0123abcd").mkdir(parents=True)
    (place / "contents").write_bytes(b"oldnew")
    row = {"old": [FILE, old], "new": [FILE, new], "points": ["p"], "written": True}
    save = {"version": 1, "id": place.name, "folder": str(tmp_path), "time": 1.0, "refs": {}}
    save |= {"files": {"a": row, "b": row}, "contents": {old: [0, 3], new: [3, 3]}}
    save |= {"ref_points": [], "new_folders": [], "reverts": "", "finished": True}
    (place / "save.json").write_text(json.dumps(save))
    (tmp_path / "a").write_bytes(b"new")
    (tmp_path / "b").write_bytes(b"edited since")
    with pytest.raises(BadInputError, match="No save"):
        Client().revert("f")
    assert [file.action for file in Client().revert(" 0123A ").files] == ["reverted", "skipped"]
    assert files(tmp_path) == {"a": b"old", "b": b"edited since"}
