"""The `Sandbox` protocol, spoken to the agent of one running container."""

import errno
import posixpath
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain

from msgspec.structs import astuple

from replaybox.core.errors import LimitError, SandboxError
from replaybox.core.execution import NOTES, Command, Outcome
from replaybox.core.tree import Changes, Content, Entry
from replaybox.sandbox import frames
from replaybox.sandbox.channel import Channel
from replaybox.sandbox.limits import MAX_PATHS, SandboxLimits, size
from replaybox.sandbox.mounts import inside

PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"


def _clock_env(clock: float) -> dict[str, str]:
    return {
        "LD_PRELOAD": "/usr/local/lib/replaybox-clock.so",
        "REPLAYBOX_CLOCK_SHIFT": str(int(clock * 1e9) - time.time_ns()),
    }


class Session:
    _content: Content

    def __init__(
        self,
        channel: Channel,
        remove: Callable[[bool], None],
        *,
        home: str,
        mounts: list[str],
        limits: SandboxLimits,
    ) -> None:
        """`remove` is told whether to wait until the container is gone."""
        self._channel, self._remove = channel, remove
        self._mounts, self._limits = mounts, limits
        self._closing = threading.Lock()
        self._closed = self._busy = False
        name = posixpath.basename(home)
        user = name if re.fullmatch(r"[\w.-]+", name, re.ASCII) else "user"
        self._env = {"PATH": PATH, "HOME": home, "USER": user, "LANG": "C.UTF-8", "TMPDIR": "/tmp"}
        setup: dict[str, object] = {
            "mounts": mounts,
            "user": user,
            "home": re.sub("[:\n]", "_", home),  # passwd has no way to quote these
            "notes": NOTES,
            "memory": limits.memory,
            "disk": limits.disk,
            "paths": MAX_PATHS,
            "output": limits.output,
        }
        rows = [(home, astuple(Entry("dir", 0o755)))] if self.writable(home) else []
        with self._exchange():
            channel.send(frames.request(setup, rows))
            channel.reply()

    @contextmanager
    def _exchange(self) -> Iterator[None]:
        """An exchange cut short leaves the stream out of step, so it ends the container."""
        if self._closed:
            raise SandboxError("The sandbox is closed. Resume to use a fresh one.")
        self._busy = True
        try:
            yield
        except BaseException:
            self.close()
            raise
        self._busy = False

    def assign(self, content: Content) -> None:
        """Give it its user's content, and make sure that the agent still answers."""
        self._content = content
        with self._exchange():
            self._channel.send(frames.request({"op": "apply"}))
            self._channel.reply()

    def writable(self, path: str) -> bool:
        return inside(path, self._mounts) and frames.is_normal(path)

    def apply(self, changes: Changes) -> None:
        with self._exchange():
            if not changes:
                return
            self._channel.send(self._request({"op": "apply"}, changes))
            reply = self._channel.reply()
        self._require_applied(reply)

    def _request(self, message: dict[str, object], changes: Changes) -> Iterator[bytes]:
        ordered = sorted(
            (change for change in changes.items() if self.writable(change[0])),
            key=lambda change: (change[1] is not None, change[0]),
        )
        rows = [(path, entry and astuple(entry)) for path, entry in ordered]
        yield from frames.request(message, rows)
        for _, entry in ordered:
            if entry and entry.kind == "file":
                yield from frames.blob(self._content.get(entry.digest))

    def _require_applied(self, reply: frames.Reply) -> None:
        if reply.errno == errno.ENOSPC:
            raise LimitError(
                f"The files do not fit the sandbox's disk limit of {size(self._limits.disk)}. "
                "Raise that limit, or start from a smaller baseline."
            )
        if reply.errno:
            raise SandboxError(f"The sandbox could not write {reply.error}.")

    def run(self, command: Command, first: Changes | None = None) -> Outcome:
        seconds = min(command.seconds, self._limits.seconds)
        grace = min(command.grace, self._limits.seconds)
        clock = {} if command.clock is None else _clock_env(command.clock)
        message: dict[str, object] = {
            "op": "run",
            "argv": command.argv,
            "cwd": command.cwd,
            "env": {**self._env, **clock, **command.env},
            "seconds": seconds,
            "grace": grace,
            "live": command.on_output is not None,
        }
        with self._exchange():
            pieces = chain(self._request(message, first or {}), frames.blob(command.stdin))
            self._channel.send(pieces, seconds + grace)
            output = self._receive_output(command.on_output)
            notes = self._channel.blob(frames.CHUNK)
            changes, offered, reply = self._receive_changes()
            self._fetch(changes, offered)
        self._require_applied(reply)
        reason = self._limits.explain(reply.limit, seconds) if reply.limit else ""
        return Outcome(
            reply.exit_code, output, changes, notes, reply.limit, reason, reply.left_running
        )

    def _receive_output(self, on_output: Callable[[int, bytes], None] | None) -> bytes:
        room = self._limits.output
        if on_output is None:
            return self._channel.blob(room)
        while chunk := self._channel.receive(frames.DATA)[1]:
            room -= len(chunk) - 1
            if room < 0 or chunk[0] not in (1, 2) or not 1 < len(chunk) <= frames.CHUNK:
                raise frames.violation("output that it may not")
            on_output(chunk[0], chunk[1:])
        return b""

    def _receive_changes(self) -> tuple[Changes, dict[bytes, bytes], frames.Reply]:
        """With the contents that came unasked, by the digest that the agent claims."""
        rows: list[tuple[str, Entry | None]] = []
        offered, room = dict[bytes, bytes](), frames.CHUNK
        while True:
            kind, payload = self._channel.receive(frames.ROWS, frames.DATA, frames.MESSAGE)
            if kind == frames.MESSAGE:
                changes = dict(sorted(rows, key=lambda row: row[0]))
                return changes, offered, frames.parse_reply(payload)
            if kind == frames.DATA:
                offered[payload[:64]] = payload[64:]
                if (room := room - max(len(payload), 64)) < 0:
                    raise frames.violation("more data than it may")
                continue
            rows += frames.parse_rows(payload, self._mounts)
            if len(rows) > 2 * MAX_PATHS * len(self._mounts):
                raise frames.violation("more changes than its mounts can hold")

    def _fetch(self, changes: Changes, offered: dict[bytes, bytes]) -> None:
        wanted = {
            entry.digest: (path, entry.size)
            for path, entry in changes.items()
            if entry and entry.kind == "file" and entry.digest not in self._content
        }
        total = sum(length for _, length in wanted.values())
        if total > self._limits.disk:
            raise frames.violation("more data than its mounts can hold")
        paths = [path for digest, (path, _) in wanted.items() if digest.encode() not in offered]
        if paths:
            seconds = total / 1e6 + len(wanted) / 20  # has to cover a slow store too
            self._channel.send(frames.request({"op": "fetch"}, paths), seconds)
        for digest, (_, length) in wanted.items():
            if (data := offered.get(digest.encode())) is None:
                data = self._channel.blob(length)
            if len(data) != length or self._content.put(data) != digest:
                raise frames.violation("a file that does not match its digest")
        if paths:
            self._channel.reply()

    def close(self) -> None:
        """A command in progress is dead on return. An idle container goes in the background."""
        with self._closing:
            if not self._closed:
                self._closed = True
                self._channel.hang_up()
                self._remove(self._busy)
