"""The difference between two folders, read as data: no git runs, and no link is followed."""

import filecmp
import os
import stat
from collections.abc import Iterator
from pathlib import Path

from replaybox.core.patches import Side, file_patch


def compare(old: Path, new: Path) -> dict[str, bytes]:
    """A patch for each working file that differs."""
    before, after = dict(_files(old, "")), dict(_files(new, ""))
    patches = {}
    for name in sorted(before.keys() | after.keys()):
        was, now = before.get(name, 0), after.get(name, 0)
        if was == now != stat.S_IFLNK and filecmp.cmp(old / name, new / name, shallow=False):
            continue
        if (one := _side(old / name, was)) != (other := _side(new / name, now)):
            patches[name] = file_patch(name, one, other)
    return patches


def _files(folder: Path, prefix: str) -> Iterator[tuple[str, int]]:
    """Each with its mode, as git has it."""
    for path in folder.iterdir():
        mode = path.lstat().st_mode
        if path.name == ".git":
            continue
        if stat.S_ISDIR(mode):
            yield from _files(path, f"{prefix}{path.name}/")
        elif stat.S_ISLNK(mode):
            yield prefix + path.name, stat.S_IFLNK
        else:
            yield prefix + path.name, 0o100755 if mode & stat.S_IXUSR else 0o100644


def _side(path: Path, mode: int) -> Side:
    if mode == stat.S_IFLNK:
        return mode, os.fsencode(os.readlink(path))
    return mode, path.read_bytes() if mode else b""
