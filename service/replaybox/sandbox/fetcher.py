"""The host's side of the fetcher: one container with a network, started when first needed."""

import socket
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, suppress
from typing import Any

import msgspec

from replaybox.core.errors import SandboxError
from replaybox.core.patterns import regex

Launch = Callable[[], tuple[socket.socket, ExitStack]]

_PATIENCE = 1800.0  # seconds of silence: a toolchain over a slow line, or another run's turn
_LOGIN = regex(r"(?<=://)[^/\s]*@|(?<=/t/)[^/\s]+/")  # the second is conda's kind of token


class FetchError(Exception):
    """Its text is for people. If `unfit`, the fault lies with that version alone."""

    def __init__(self, reason: str, *, unfit: bool = False) -> None:
        super().__init__(" ".join(_LOGIN.sub("", reason).split())[:400])
        self.unfit = unfit


class _Reply(msgspec.Struct):
    say: str = ""
    error: str = ""
    unfit: bool = False
    answer: Any = None


class Fetcher:
    def __init__(
        self, launch: Launch, settings: Mapping[str, object], say: Callable[[str], None]
    ) -> None:
        """The settings may hold passwords, so they travel by stdin, which Docker does not keep."""
        self._launch, self._settings, self._say = launch, settings, say
        self._socket: socket.socket | None = None
        self._lines: Iterator[bytes] = iter(())
        self._cleanup = ExitStack()
        self._interrupted = False
        self.failed = False  # whether a later run might get more

    def ask(self, do: str, **fields: object) -> Any:
        """The answer of one of the handlers in sandbox-image/fetcher/main.py."""
        try:
            return self._exchange({"do": do, **fields})
        except FetchError as error:
            self.failed |= not error.unfit
            raise

    def _exchange(self, request: Mapping[str, object]) -> Any:
        try:
            self._connect().sendall(msgspec.json.encode(request) + b"\n")
            while (reply := msgspec.json.decode(next(self._lines), type=_Reply)).say:
                self._say(reply.say)
        except (OSError, StopIteration, msgspec.DecodeError) as error:
            self.close()
            what = "stopped answering" if isinstance(error, TimeoutError) else "was stopped or died"
            raise FetchError(f"the container that fetches {what}") from error
        if reply.error:
            raise FetchError(reply.error, unfit=reply.unfit)
        return reply.answer

    def _connect(self) -> socket.socket:
        if self._socket is None and not self._interrupted:
            try:
                self._socket, self._cleanup = self._launch()
            except SandboxError as error:
                raise FetchError(str(error)) from error
            self._lines = _lines(self._socket)
            self._socket.settimeout(_PATIENCE)
            self._socket.sendall(msgspec.json.encode(self._settings) + b"\n")
        if self._socket is None or self._interrupted:
            raise ConnectionAbortedError
        return self._socket

    def interrupt(self) -> None:
        """From any thread: fail the request that is under way, and all later ones."""
        self._interrupted = True
        if connection := self._socket:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket, self._lines = None, iter(())
        self._cleanup.close()


def _lines(connection: socket.socket) -> Iterator[bytes]:
    """Those of stdout. Docker heads each piece of output with its stream and its length."""
    pending = b""
    with connection.makefile("rb") as stream:
        while len(header := stream.read(8)) == 8:
            kind, size = struct.unpack(">B3xI", header)
            data = stream.read(size)
            if kind == 1:
                *whole, pending = (pending + data).split(b"\n")
                yield from whole
