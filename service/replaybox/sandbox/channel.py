"""Frames over a container's attach socket, each wait under a deadline."""

import socket
import threading
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

from replaybox.core.errors import SandboxError
from replaybox.sandbox import frames

PATIENCE = 120.0  # seconds for the agent's own work on one request
_WAKING_SECONDS = 5.0


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._decoder = frames.Decoder()
        self._frames: deque[tuple[bytes, bytes]] = deque()
        self._deadline = 0.0
        self._waiting = threading.Lock()

    def send(self, pieces: Iterable[bytes], seconds: float = 0.0) -> None:
        """Send one request, whose whole answer is due `seconds` plus some patience later."""
        pending = bytearray()
        for piece in pieces:
            pending += piece
            if len(pending) >= 1 << 17:
                self._write(pending)
                pending.clear()
        self._write(pending)
        self._deadline = time.monotonic() + seconds + PATIENCE

    def _write(self, data: bytearray) -> None:
        try:
            with self._waiting:
                self._socket.settimeout(PATIENCE)
                self._socket.sendall(data)
        except OSError as error:
            raise self._lost(error) from error

    def receive(self, *kinds: bytes) -> tuple[bytes, bytes]:
        while not self._frames:
            try:
                left = self._deadline - time.monotonic()
                if left <= 0:
                    raise TimeoutError
                with self._waiting:
                    self._socket.settimeout(left)
                    data = self._socket.recv(1 << 18)
            except OSError as error:
                raise self._lost(error) from error
            if not data:
                raise self._lost(None)
            self._frames += self._decoder.feed(data)
        if self._frames[0][0] not in kinds:
            raise frames.violation("a frame out of turn")
        return self._frames.popleft()

    def blob(self, most: int) -> bytes:
        data = bytearray()
        while chunk := self.receive(frames.DATA)[1]:
            data += chunk
            if len(data) > most:
                raise frames.violation("more data than it may")
        return bytes(data)

    def reply(self) -> frames.Reply:
        return frames.parse_reply(self.receive(frames.MESSAGE)[1])

    def _lost(self, error: OSError | None) -> SandboxError:
        what = "stopped answering" if isinstance(error, TimeoutError) else "was stopped or died"
        # Only the kind of a crash is told: its text may name the user's files.
        last = self._decoder.stderr.strip().rpartition(b"\n")[2].partition(b":")[0]
        crash = f" ({last.decode()})" if last.isalnum() else ""
        return SandboxError(
            f"The sandbox's container {what}{crash}. Check that Docker is running, then resume."
        )

    def hang_up(self) -> None:
        """Wake whoever waits on this channel, in any thread."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        # Were the socket closed before that thread wakes, the next one to be opened would get its
        # descriptor, and the thread would wait on that until its deadline.
        if self._waiting.acquire(timeout=_WAKING_SECONDS):
            self._waiting.release()
