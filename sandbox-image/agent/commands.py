"""Run one command under its limits and leave no process behind."""

import ctypes
import errno
import os
import select
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from .gauges import Gauges

TICK = 0.02  # seconds between looks at the gauges
PR_SET_DUMPABLE = 4

Emit = Callable[[int, bytes], None]  # 1 or 2 for the stream, and what it printed


def _find(program: str, path: str) -> str:
    if "/" in program:
        return program
    for folder in path.split(":"):
        candidate = os.path.join(folder, program)
        if os.access(candidate, os.X_OK) and not os.path.isdir(candidate):
            return candidate
    raise FileNotFoundError(errno.ENOENT, "command not found")


def _kill_all() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)  # from PID 1, this is every other process in the container
    with suppress(ChildProcessError):
        while True:
            os.wait()


class Runner:
    def __init__(self, gauges: Gauges, output_limit: int) -> None:
        self._gauges, self._output_limit = gauges, output_limit
        # Opened first: a process that is not dumpable no longer owns its /proc files.
        self._oom_score = os.open("/proc/self/oom_score_adj", os.O_RDWR)
        self._own_score = os.read(self._oom_score, 16)
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "prctl")
        # The kernel drops signals sent to a PID 1 that has no handler, so exits are read from
        # a descriptor instead.
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGCHLD])
        mask = (ctypes.c_ulong * 32)(1 << (signal.SIGCHLD - 1))
        self._exits = libc.signalfd(-1, mask, os.O_CLOEXEC | os.O_NONBLOCK)

    def run(self, request: dict[str, Any], stdin: Iterator[bytes], emit: Emit) -> dict[str, Any]:
        source = os.memfd_create("stdin")
        with open(source, "wb", closefd=False) as file:
            file.writelines(stdin)
            file.seek(0)
        if not os.fstat(source).st_size:  # given an empty file, rg would search it, not the folder
            os.close(source)
            source = os.open(os.devnull, os.O_RDONLY)
        # Only a shared pipe keeps the exact order of the two streams.
        pipes = [os.pipe() for _ in range(2 if request.get("live") else 1)]
        readers, writers = zip(*pipes, strict=True)
        for reader in readers:
            os.set_blocking(reader, False)
        self._gauges.start()
        try:
            subject, status = f"cannot enter {request['cwd']}", 1
            try:
                os.chdir(os.path.join("/", request["cwd"]))
                subject, status = request["argv"][0], 126
                pid = self._spawn(request["argv"], request["env"], source, writers[0], writers[-1])
            except (OSError, ValueError) as error:
                why = error.strerror if isinstance(error, OSError) else error
                emit(2, f"replaybox: {subject}: {why}\n".encode(errors="replace"))
                missing = status == 126 and isinstance(error, FileNotFoundError)
                return {"exit_code": 127 if missing else status}
            return self._watch(pid, readers, request["seconds"], request["grace"], emit)
        finally:
            for descriptor in (source, *readers, *writers):
                os.close(descriptor)

    def _spawn(self, argv: list[str], env: dict[str, str], *streams: int) -> int:
        os.write(self._oom_score, b"1000")  # inherited: the kernel kills commands before the agent
        try:
            return os.posix_spawn(
                _find(argv[0], env["PATH"]),
                argv,
                env,
                file_actions=[(os.POSIX_SPAWN_DUP2, old, new) for new, old in enumerate(streams)],
                setsid=True,
                setsigmask=(),
                setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
            )
        finally:
            os.write(self._oom_score, self._own_score)

    def _watch(
        self, pid: int, readers: tuple[int, ...], seconds: float, grace: float, emit: Emit
    ) -> dict[str, Any]:
        room = self._output_limit

        def forward(reader: int) -> bool:
            nonlocal room
            try:
                chunk = os.read(reader, 1 << 16)
            except BlockingIOError:
                return False
            if room > 0:
                emit(1 + readers.index(reader), chunk[:room])
            room -= len(chunk)
            return True

        now = time.monotonic()
        deadline, look = now + seconds, now + TICK
        code, limit, alive = None, None, True
        while alive and limit is None and room >= 0 and now < deadline:
            wait = max(0.0, min(deadline, look) - now)
            ready = select.select([0, *readers, self._exits], [], [], wait)[0]
            now = time.monotonic()
            if 0 in ready:
                raise SystemExit(0)  # the host says nothing during a command: it has hung up
            for reader in readers:
                if reader in ready:
                    forward(reader)
            if self._exits in ready:
                os.read(self._exits, 4096)
                try:
                    while (child := os.waitpid(-1, os.WNOHANG))[0]:
                        if child[0] == pid and code is None:
                            code = os.waitstatus_to_exitcode(child[1])
                            deadline = now + grace
                except ChildProcessError:
                    alive = False
            if now >= look or not alive:
                limit, look = self._gauges.exceeded(), now + TICK
        if alive:
            _kill_all()
        for reader in readers:
            while forward(reader):
                pass
        if limit is None and room < 0:
            limit = "output"
        left_running = alive and code is not None
        if code is None:
            code, limit = -signal.SIGKILL, limit or "time"
        return {
            "exit_code": code if code >= 0 else 128 - code,
            "limit": limit,
            "left_running": left_running,
        }
