"""The scanned mounts: what is in them, what changed, and how to put them in a given state.

No other process runs while this code does, so the index is exact between commands.
"""

import errno
import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from .watch import Watcher
from .wire import CHUNK

CLOCK_REALTIME_COARSE = 5  # no file is ever stamped earlier than this clock reads

PATH_MAX, NAME_MAX = 4096, 255
MAX_TIME = (1 << 63) - 1  # `touch -d` can go further than the host stores

_KINDS = (stat.S_IFDIR, stat.S_IFREG, stat.S_IFLNK)

Entry = tuple[str, int, int, int, str, str]  # kind, mode, mtime_ns, size, digest, target
Stamp = tuple[int, int, int]  # inode, size, ctime_ns; 0 if that is too new to trust


def _stamp(info: os.stat_result, now: int) -> Stamp:
    return info.st_ino, info.st_size, info.st_ctime_ns if info.st_ctime_ns < now else 0


def _now() -> int:
    return time.clock_gettime_ns(CLOCK_REALTIME_COARSE)


def _read(path: str, mode: int) -> Iterator[bytes]:
    if not mode & 0o400:
        os.chmod(path, mode | 0o400)
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW)
    try:
        if not mode & 0o400:
            os.chmod(path, mode)
        while chunk := os.read(descriptor, CHUNK):
            yield chunk
    finally:
        os.close(descriptor)


def _describe(path: str, info: os.stat_result) -> Entry:
    mode = stat.S_IMODE(info.st_mode)
    mtime_ns = max(-MAX_TIME, min(info.st_mtime_ns, MAX_TIME))
    if stat.S_ISDIR(info.st_mode):
        return ("dir", mode, mtime_ns, 0, "", "")
    if stat.S_ISLNK(info.st_mode):
        return ("link", mode, mtime_ns, 0, "", os.readlink(path))
    digest = hashlib.sha256()
    for chunk in _read(path, mode):
        digest.update(chunk)
    return ("file", mode, mtime_ns, info.st_size, digest.hexdigest(), "")


def _erase(folder: str, name: str) -> None:
    """Remove one name of any kind and depth; coreutils copes with paths past PATH_MAX."""
    os.chdir(folder)
    for argv in (["chmod", "-Rf", "u+rwx", "--", name], ["rm", "-rf", "--", name]):
        if argv[0] == "rm" or not os.path.islink(name):
            os.waitpid(os.posix_spawn(f"/bin/{argv[0]}", argv, {}), 0)


class Files:
    def __init__(self, mounts: list[str], capacity: int) -> None:
        self._mounts = mounts
        self._roots = {mount: os.open(mount, os.O_RDONLY) for mount in mounts}
        self._capacity = capacity
        self._index: dict[str, tuple[Stamp, Entry]] = {}
        self._size = 0  # by length, so that sparse files and hard links count in full
        self._modes: dict[str, int] = {}  # folders that are owed a mode when the work is done
        self._children: dict[str, set[str]] = {}  # the index's names, by folder
        self._watcher = Watcher()
        for mount in mounts:
            self._watcher.watch(mount, self._near(mount), folder=True)

    def _near(self, path: str) -> str:
        """Enter the path's mount, and name it from there.

        On a FUSE root, resolving an absolute path costs far more than the call that takes it.
        """
        for mount, root in self._roots.items():
            if path.startswith(mount) and path[len(mount) : len(mount) + 1] in "/":
                os.fchdir(root)
                return path[len(mount) + 1 :] or "."
        raise ValueError("outside the mounts")

    @contextmanager
    def _unlocking(self) -> Iterator[None]:
        try:
            yield
        finally:
            for path in sorted(self._modes, reverse=True):
                os.chmod(self._near(path), self._modes[path])
            self._modes.clear()

    def _unlock(self, folder: str, mode: int) -> None:
        if mode & 0o700 != 0o700 and folder not in self._modes:
            os.chmod(self._near(folder), mode | 0o700)
            self._modes[folder] = mode

    def _record(self, path: str, stamp: Stamp, entry: Entry) -> None:
        if known := self._index.get(path):
            self._size -= known[1][3]
        self._index[path] = (stamp, entry)
        self._size += entry[3]
        folder, _, name = path.rpartition("/")
        self._children.setdefault(folder, set()).add(name)
        self._watcher.watch(path, self._near(path), folder=entry[0] == "dir")

    def _forget(self, path: str) -> None:
        if known := self._index.pop(path, None):
            self._size -= known[1][3]
            folder, _, name = path.rpartition("/")
            self._children[folder].remove(name)
            if not self._children[folder]:
                del self._children[folder]
            self._watcher.forget(path)

    def _below(self, top: str) -> list[str]:
        """What the index has under a folder."""
        paths = [top]
        for path in paths:
            paths += [f"{path}/{name}" for name in self._children.get(path, ())]
        return paths[1:]

    def scan(self, *, overflowed: bool) -> tuple[list[Any], bool]:
        """Rows for what changed, and whether something had to be dropped for lack of room."""
        with self._unlocking():
            now = _now()
            gone, suspects, dropped = self._walk()
            dropped |= self._shed(gone, suspects, overflowed)
            rows: list[Any] = [(path, None) for path in gone]
            for path in gone:
                self._forget(path)
            for path, info in suspects.items():
                entry, known = _describe(self._near(path), info), self._index.get(path)
                # A folder's time moves with its content, which is reported by itself.
                compared = 2 if entry[0] == "dir" else len(entry)
                if known is None or known[1][:compared] != entry[:compared]:
                    rows.append((path, entry))
                self._record(path, _stamp(info, now), entry)
        return rows, dropped

    def _walk(self) -> tuple[list[str], dict[str, os.stat_result], bool]:
        """The paths that are gone, those that may differ, and whether one had to be erased."""
        gone: list[str] = []
        suspects: dict[str, os.stat_result] = {}
        dropped = False
        marks, lost = self._watcher.take()
        for mount, root in self._roots.items():
            if os.stat(root).st_mode & 0o700 != 0o700:
                os.chmod(root, 0o755)
            folders = [(mount, lost)]
            while folders:
                folder, all_stale = folders.pop()
                names = marks.get(folder, {})
                opened = os.open(folder[len(mount) + 1 :] or ".", os.O_RDONLY, dir_fd=root)
                if all_stale or not self._watcher.covers(folder):
                    every = (*os.listdir(opened), *self._children.get(folder, ()))
                    names = {name: all_stale or names.get(name, False) for name in every}
                room = PATH_MAX - len(os.fsencode(folder)) - 1
                for name, stale in names.items():
                    path = f"{folder}/{name}"
                    try:
                        info = os.lstat(name, dir_fd=opened)
                    except FileNotFoundError:
                        kind = 0
                    else:
                        kind = stat.S_IFMT(info.st_mode)
                    if kind and room <= NAME_MAX and len(os.fsencode(name)) >= room:
                        _erase(folder, name)
                        kind, dropped = 0, True
                    known = self._index.get(path)
                    if kind == stat.S_IFDIR:
                        self._unlock(path, stat.S_IMODE(info.st_mode))
                        folders.append((path, stale or not known or known[0][0] != info.st_ino))
                    elif path in self._children:
                        gone += self._below(path)
                    if kind not in _KINDS:
                        gone += [path] if known else []
                    elif stale or not known or known[0] != _stamp(info, MAX_TIME):
                        suspects[path] = info
                os.close(opened)
        return gone, suspects, dropped

    def _shed(self, gone: list[str], suspects: dict[str, os.stat_result], overflowed: bool) -> bool:
        """Delete what grew most until the rest fits, so that the next command has room."""
        sizes = {p: info.st_size for p, info in suspects.items() if stat.S_ISREG(info.st_mode)}
        before = {p: self._index[p][1][3] for p in suspects if p in self._index}
        freed = sum(self._index[p][1][3] for p in gone)
        total = self._size - freed - sum(before.values()) + sum(sizes.values())
        if total <= self._capacity and not overflowed:
            return False
        for path in sorted(sizes, key=lambda p: before.get(p, 0) - sizes[p]):
            if sizes[path] <= before.get(path, 0):
                break
            os.unlink(path)
            gone += [path] if path in before else []
            del suspects[path]
            total -= sizes[path]
            if total <= self._capacity:
                break
        return True

    def contents(self, paths: list[str]) -> Iterator[bytes]:
        """The chunks of each file, with an empty one after each."""
        with self._unlocking():
            for path in paths:
                self._reach(os.path.dirname(path), create=False)
                yield from _read(self._near(path), self._index[path][1][1])
                yield b""

    def _reach(self, folder: str, *, create: bool) -> bool:
        """Make a folder and its parents writable, never through a link."""
        parents = []
        while folder and folder not in self._roots:
            parents.append(folder)
            folder = folder.rpartition("/")[0]
        for path in reversed(parents):
            known = self._index.get(path)
            if known and known[1][0] == "dir":
                self._unlock(path, known[1][1])
            elif create:
                self._remove(path)
                os.mkdir(self._near(path))
                made = _stamp(os.lstat(self._near(path)), 0)
                self._record(path, made, ("dir", 0o755, 0, 0, "", ""))
            else:
                return False
        return True

    def _remove(self, top: str) -> None:
        pending, folders = [top], []
        while pending:
            path = pending.pop()
            try:
                os.unlink(self._near(path))
            except FileNotFoundError:
                pass
            except IsADirectoryError:
                os.chmod(path, 0o700)
                self._modes.pop(path, None)
                folders.append(path)
                pending += (child.path for child in os.scandir(path))
            self._forget(path)
        for path in reversed(folders):
            os.rmdir(self._near(path))

    def apply(self, rows: list[Any], blob: Callable[[], Iterator[bytes]]) -> None:
        """Rows come in the order to apply them, and each file's blob follows in that order."""
        failure = None
        self._watcher.listen()
        with self._unlocking():
            for path, entry in rows:
                chunks = blob() if entry and entry[0] == "file" else iter(())
                try:
                    if failure is None:
                        self._apply(path, entry, chunks)
                except OSError as error:
                    failure = OSError(error.errno, error.strerror, path)
                for _ in chunks:  # stay in step with the host after a failure
                    pass
            if failure:
                raise failure
            for path, entry in rows:
                if entry and entry[0] == "dir" and entry[2] and path in self._index:
                    os.utime(self._near(path), ns=(entry[2], entry[2]))
        self._watcher.skip()

    def _apply(self, path: str, entry: Entry | None, chunks: Iterator[bytes]) -> None:
        if path in self._mounts:
            if entry is None:
                for name in os.listdir(path):
                    self._remove(f"{path}/{name}")
            return
        if entry is None:
            if self._reach(os.path.dirname(path), create=False):
                self._remove(path)
            return
        kind, mode, mtime_ns, _, digest, target = entry
        if kind == "dir":
            self._reach(path, create=True)
            self._modes[path] = mode
            self._index[path] = (*self._index[path][0][:2], 0), (kind, mode, mtime_ns, 0, "", "")
            return
        self._reach(path.rpartition("/")[0], create=True)
        self._remove(path)
        if kind == "link":
            os.symlink(target, self._near(path))
        else:
            self._write(path, mode, chunks)
        if mtime_ns:
            os.utime(self._near(path), ns=(mtime_ns, mtime_ns), follow_symlinks=False)
        info = os.lstat(self._near(path))
        size, digest, target = (0, "", target) if kind == "link" else (info.st_size, digest, "")
        made = (kind, stat.S_IMODE(info.st_mode), info.st_mtime_ns, size, digest, target)
        self._record(path, _stamp(info, _now()), made)

    def _write(self, path: str, mode: int, chunks: Iterator[bytes]) -> None:
        room = self._capacity - self._size
        try:
            descriptor = os.open(self._near(path), os.O_WRONLY | os.O_CREAT | os.O_EXCL)
            try:
                for chunk in chunks:
                    room -= len(chunk)
                    if room < 0 or os.write(descriptor, chunk) < len(chunk):
                        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
                os.fchmod(descriptor, mode)
            finally:
                os.close(descriptor)
        except OSError:
            self._remove(path)
            raise
