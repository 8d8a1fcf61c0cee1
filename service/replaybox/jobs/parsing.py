"""Scans a job's logs on the other cores, in processes that only fill the store's shelf of scans.

The job works through the logs from the first, and these from the last. A lock on one byte of a
shared file says who has each. Whatever they fail at, the job then does itself, and reports.
"""

import fcntl
import gc
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO

import msgspec

from replaybox.logs.reader import Hashed, Reader, Terms
from replaybox.logs.spool import Spool
from replaybox.store.joined import Location, open_joined, read_blob
from replaybox.store.packs import FilePacks
from replaybox.store.parsed import Shelf

_BYTES_EACH = 16 << 20  # a process starts in about the time that it takes to scan these
_MOST_PROCESSES = 3  # with more, the job cannot take up their scans as fast as they come


def _count_cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1


_SPARE_CORES = threading.Semaphore(min(_count_cores() - 1, _MOST_PROCESSES))  # for all jobs


class _Task(msgspec.Struct):
    parent: int
    home: bytes
    owner: str
    terms: Terms
    logs: list[tuple[bytes, list[Location]]]


class LogCache:
    """What `logs.reader` knows as a `Cache`."""

    def __init__(self, home: Path, owner: str, found: Mapping[str, Location]) -> None:
        self.shelf = Shelf(home, owner)
        self._home, self._owner, self._found = home, owner, found

    @contextmanager
    def sharing(self, terms: Terms, logs: Mapping[str, Hashed]) -> Iterator[Callable[[str], None]]:
        places = {name: place for place, name in enumerate(logs)}
        with ExitStack() as stack:
            task = None
            if logs:
                stack.callback(self.shelf.trim)
                with suppress(OSError, UnicodeError):
                    task = self._start(terms, logs, stack)

            def take_back(name: str) -> None:
                if task and name in places:
                    with suppress(OSError):  # without locks, a log may be scanned twice
                        fcntl.lockf(task, fcntl.LOCK_EX, 1, places[name])

            yield take_back

    def _start(
        self, terms: Terms, logs: Mapping[str, Hashed], stack: ExitStack
    ) -> IO[bytes] | None:
        sizes = [sum(size for _, size in log.chunks) for log in logs.values()]
        wanted = min((sum(sizes) - max(sizes)) // _BYTES_EACH, len(logs) - 1)
        # Where Python is embedded or frozen, `sys.executable` is the caller's own program.
        is_python = Path(sys.executable or "").name.lower().startswith("python")
        if not (wanted and is_python and self.shelf.has_room()):
            return None
        import subprocess  # which the processes themselves do without

        located = [
            (os.fsencode(name), [self._found[digest] for digest, _ in log.chunks])
            for name, log in logs.items()
        ]
        task = stack.enter_context(tempfile.TemporaryFile(dir=self._home))  # noqa: SIM115
        given = _Task(os.getpid(), os.fsencode(self._home), self._owner, terms, located)
        task.write(msgspec.msgpack.encode(given, enc_hook=int))
        task.flush()
        for _ in range(wanted):
            if not _SPARE_CORES.acquire(blocking=False):
                break
            stack.callback(_SPARE_CORES.release)
            # -P keeps the working directory, which may be the lost project, off the module path.
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=task,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,  # a traceback may quote a log
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
        return task


def _work(descriptor: int) -> None:
    data = os.pread(descriptor, os.fstat(descriptor).st_size, 0)
    task = msgspec.msgpack.decode(data, type=_Task)
    home = Path(os.fsdecode(task.home))
    reader = Reader(task.terms.roots(), task.terms, Shelf(home, task.owner))
    read = partial(read_blob, FilePacks(home / "packs", ""))
    for place, (encoded, locations) in reversed(list(enumerate(task.logs))):
        if os.getppid() != task.parent:
            return
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
        except OSError:
            continue
        name, chunks = os.fsdecode(encoded), [(one.hash, one.size) for one in locations]
        if reader.is_due(name, log := Hashed(chunks, partial(open_joined, read, locations))):
            with closing(Spool(home)) as spool:
                reader.read(name, log, spool, {}, 0)
        fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, place)


if __name__ == "__main__":
    gc.disable()
    _work(sys.stdin.fileno())
