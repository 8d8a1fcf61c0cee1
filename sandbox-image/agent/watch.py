"""Where a scan must look, as the kernel tells it.

Every inode has its own watch, so a write is heard through whichever hard link it went, even one
that is gone again. A write through `mmap` is heard when the file closes. What cannot be watched is
looked at by every scan, and after lost events everything is read again.
"""

import ctypes
import os
import struct
from contextlib import suppress

MODIFY, ATTRIB, CLOSE_WRITE, OVERFLOW = 0x2, 0x4, 0x8, 0x4000
NAMES = 0x40 | 0x80 | 0x100 | 0x200  # moved from, moved to, created, deleted
DONT_FOLLOW, IS_FOLDER = 0x2000000, 0x40000000
_EVENT = struct.Struct("iIII")

# By folder, the names to look at. True: read it again, with all that is under it.
Marks = dict[str, dict[str, bool]]


def mark(marks: Marks, path: str, stale: bool) -> None:
    """The folders on the way to the path are marked too."""
    while path:
        path, _, name = path.rpartition("/")
        if names := marks.get(path):
            names[name] = stale or names.get(name, False)
            return
        marks[path], stale = {name: stale}, False


class Watcher:
    def __init__(self) -> None:
        libc = ctypes.CDLL(None)
        self._add, self._remove = libc.inotify_add_watch, libc.inotify_rm_watch
        self._events = libc.inotify_init1(os.O_CLOEXEC | os.O_NONBLOCK)
        self._allowed = 0
        if self._events >= 0:
            with suppress(OSError), open("/proc/sys/fs/inotify/max_user_watches", "rb") as file:
                self._allowed = int(file.read())
        self._paths: dict[int, set[str]] = {}
        self._watches: dict[str, int] = {}
        self._unwatched: set[str] = set()
        self._marks: Marks = {}
        self._lost = False

    def covers(self, path: str) -> bool:
        return path in self._watches

    def watch(self, path: str, near: str, *, folder: bool) -> None:
        """Follow the inode that is at `path` now. `near` names it from the current folder."""
        number = -1
        # The allowance is shared with the host's user of the same number, so most is left alone.
        if len(self._paths) < self._allowed // (3 if folder else 4) or path in self._watches:
            mask = (NAMES if folder else MODIFY) | ATTRIB | CLOSE_WRITE | DONT_FOLLOW
            number = self._add(self._events, os.fsencode(near), mask)
        if number == self._watches.get(path):
            return
        self.forget(path)
        if number < 0:
            self._unwatched.add(path)
        else:
            self._watches[path] = number
            self._paths.setdefault(number, set()).add(path)

    def forget(self, path: str) -> None:
        self._unwatched.discard(path)
        if (number := self._watches.pop(path, None)) is not None:
            self._paths[number].remove(path)
            if not self._paths[number]:
                del self._paths[number]
                self._remove(self._events, number)

    def _read(self) -> bytes:
        try:
            return os.read(self._events, 1 << 16) if self._allowed else b""
        except BlockingIOError:
            return b""

    def skip(self) -> None:
        """Drop the events since `listen`, which the agent caused and has accounted for."""
        while self._read():
            pass

    def listen(self) -> None:
        while data := self._read():
            at = 0
            while at < len(data):
                number, mask, _, length = _EVENT.unpack_from(data, at)
                at += _EVENT.size + length
                name = os.fsdecode(data[at - length : at].rstrip(b"\0"))
                self._lost |= bool(mask & OVERFLOW)
                for path in self._paths.get(number, ()):
                    stale = mask != ATTRIB | IS_FOLDER
                    mark(self._marks, f"{path}/{name}" if name else path, stale)

    def take(self) -> tuple[Marks, bool]:
        """What may have changed since the last call, and whether anything else may have too."""
        self.listen()
        marks, lost = self._marks, self._lost
        self._marks, self._lost = {}, False
        for path in self._unwatched:
            mark(marks, path, False)
        return marks, lost
