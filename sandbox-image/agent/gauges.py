"""Readings that tell which limit a command ran into."""

import os

CGROUP = "/sys/fs/cgroup"


class Counter:
    """One line of a cgroup file, v2 or v1. It reads zero under a runtime that shows neither."""

    def __init__(self, *places: tuple[str, bytes]) -> None:
        self._file = None
        for name, key in places:
            if os.access(f"{CGROUP}/{name}", os.R_OK):
                self._file, self._key = os.open(f"{CGROUP}/{name}", os.O_RDONLY), key

    def read(self) -> int:
        words = [] if self._file is None else os.pread(self._file, 8192, 0).split()
        return int(words[words.index(self._key) + 1]) if words and self._key in words else 0


class Gauges:
    def __init__(self, mounts: list[str], memory: int, disk: int, paths: int) -> None:
        self._mounts = [os.open(mount, os.O_RDONLY) for mount in mounts]
        self._memory, self._disk, self._paths = memory, disk, paths
        self._resident = Counter(("memory.stat", b"anon"), ("memory/memory.stat", b"rss"))
        self._kills = Counter(
            ("memory.events", b"oom_kill"), ("memory/memory.oom_control", b"oom_kill")
        )
        self._refusals = Counter(("pids.events", b"max"), ("pids/pids.events", b"max"))

    def _space(self) -> tuple[int, int, int]:
        """Bytes in use, the most paths on one mount, and how many mounts can take no more."""
        disks = [os.statvfs(mount) for mount in self._mounts]
        used = sum((disk.f_blocks - disk.f_bfree) * disk.f_frsize for disk in disks)
        paths = max(disk.f_files - disk.f_ffree for disk in disks)
        return used, paths, sum(disk.f_files > 0 and disk.f_ffree == 0 for disk in disks)

    def start(self) -> None:
        self._start = (self._kills.read(), self._refusals.read(), *self._space())
        self._own = self._resident.read()

    def exceeded(self) -> str | None:
        kills, refusals, used_before, paths_before, full_before = self._start
        # The cgroup's own limit also has to hold the mounts, so it is only the backstop.
        if self._kills.read() > kills or self._resident.read() - self._own > self._memory:
            return "memory"
        if self._refusals.read() > refusals:
            return "processes"
        used, paths, full = self._space()
        if used > max(self._disk, used_before) or full > full_before:
            return "disk"
        if paths > max(self._paths, paths_before):  # where the engine cannot cap them
            return "disk"
        return None
