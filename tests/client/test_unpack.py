import io
import os
import shutil
import stat
import tarfile
from pathlib import Path

import pytest

from replaybox.client import BadInputError, ReplayboxError, _unpack
from replaybox.client._unpack import unpack

FILE, DIR, LINK = tarfile.REGTYPE, tarfile.DIRTYPE, tarfile.SYMTYPE


def tarball(*members):
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w:gz") as archive:
        for name, kind, mode, content in members:
            info = tarfile.TarInfo(name)
            info.type, info.mode, info.mtime = kind, mode, 1_700_000_000
            if kind == FILE:
                info.size = len(content)
                archive.addfile(info, io.BytesIO(content.encode()))
            else:
                info.linkname = content
                archive.addfile(info)
    return io.BytesIO(out.getvalue())


def file(name, content="x"):
    return name, FILE, 0o644, content


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


def test_keeps_modes_times_links_and_empty_folders(tmp_path):
    target = tmp_path / "new" / "project"
    unpack(
        tarball(
            ("locked", DIR, 0o555, ""),
            ("locked/run", FILE, 0o4755, "#!/bin/sh"),
            ("empty", DIR, 0o750, ""),
            ("python", LINK, 0o777, "/usr/bin/python3"),
        ),
        target,
    )
    modes = [stat.S_IMODE((target / n).stat().st_mode) for n in ("locked", "locked/run", "empty")]
    assert modes == [0o555, 0o755, 0o750]
    assert (target / "locked/run").stat().st_mtime == 1_700_000_000
    assert os.readlink(target / "python") == "/usr/bin/python3"
    assert os.listdir(target.parent) == ["project"]


@pytest.mark.parametrize(
    "member",
    [
        file("../out"),
        file("a/../../out"),
        file("{tmp}/out"),
        file("."),
        ("hard", tarfile.LNKTYPE, 0o644, "first"),
        ("pipe", tarfile.FIFOTYPE, 0o644, ""),
    ],
)
def test_a_bad_member_changes_nothing(tmp_path, member):
    bad = (member[0].format(tmp=tmp_path), *member[1:])
    with pytest.raises(ReplayboxError, match="damaged"):
        unpack(tarball(file("first"), bad), tmp_path / "a" / "project")
    assert names(tmp_path) == []


def test_never_writes_through_a_link(tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir(0o755)
    (outside / "kept").write_text("mine")
    unpack(
        tarball(
            ("folder", LINK, 0o777, str(outside)),
            ("folder", DIR, 0o700, ""),
            file("folder/new"),
            ("file", LINK, 0o777, str(outside / "kept")),
            file("file", "theirs"),
        ),
        tmp_path / "project",
    )
    assert names(outside) == ["kept"]
    assert (outside / "kept").read_text() == "mine"
    assert stat.S_IMODE(outside.stat().st_mode) == 0o755


@pytest.mark.parametrize("keep", [10, 60, -4])
def test_a_cut_download_leaves_the_old_content(tmp_path, keep):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/old").touch()
    cut = io.BytesIO(tarball(file("a"), file("b")).getvalue()[:keep])
    with pytest.raises(ReplayboxError, match="damaged"):
        unpack(cut, tmp_path / "project", replace=True)
    assert names(tmp_path) == ["project", "project/old"]


def test_replaces_the_working_directory_only_when_asked_and_backs_it_up(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    Path("a").write_text("old")
    with pytest.raises(BadInputError, match="not empty"):
        unpack(tarball(file("a", "new")), Path())
    first = unpack(tarball(file("a", "new")), Path(), replace=True)
    second = unpack(tarball(file("a", "newer")), Path(), replace=True)
    found = [(folder / "a").read_text() for folder in (first.backup, second.backup, Path())]
    assert found == ["old", "new", "newer"]
    assert first.backup.parent == tmp_path


def test_a_failure_while_swapping_puts_everything_back(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/old").touch()
    move = shutil.move

    def failing(source, destination):
        if destination == tmp_path / "project/b":
            raise OSError(28, "No space left on device")
        move(source, destination)

    monkeypatch.setattr(shutil, "move", failing)
    with pytest.raises(ReplayboxError, match="No space left"):
        unpack(tarball(file("a"), file("b")), tmp_path / "project", replace=True)
    assert names(tmp_path) == ["project", "project/old"]


def test_a_disk_that_ignores_case_loses_no_file(tmp_path, monkeypatch):
    def ignoring_case(create):
        def checked(path, *args):
            if path.name.lower() in map(str.lower, os.listdir(path.parent)):
                raise FileExistsError
            create(path, *args)

        return checked

    monkeypatch.setattr(_unpack, "_write_new", ignoring_case(_unpack._write_new))
    monkeypatch.setattr(os, "mkdir", ignoring_case(os.mkdir))
    paths = ["README", "readme", "Docs/a", "docs/a", ".GIT/config", ".git/config"]
    result = unpack(tarball(*(file(path, path) for path in paths)), tmp_path / "project")
    assert {p.read_text() for p in result.target.rglob("*") if p.is_file()} == set(paths)
    assert (result.target / ".git/config").read_text() == ".git/config"
    assert dict(result.renamed) == {
        "readme": "readme.collision-2",
        "docs": "docs.collision-2",
        ".GIT": ".GIT.collision",
    }
