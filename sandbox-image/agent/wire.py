"""Frames on stdin and stdout: one byte of kind, four of length, then the payload."""

import json
import struct
from collections.abc import Iterator
from typing import Any

MESSAGE, ROWS, DATA = b"M", b"R", b"D"
CHUNK = 1 << 20
PAGE = 256
HEADER = struct.Struct(">cI")


class Wire:
    def __init__(self) -> None:
        self._in = open(0, "rb", buffering=1 << 16)  # noqa: SIM115
        self._out = open(1, "wb", buffering=1 << 16)  # noqa: SIM115

    def _exactly(self, size: int) -> bytes:
        data = self._in.read(size)
        if len(data) < size:
            raise SystemExit(0)  # the host has gone, and the container goes with it
        return data

    def _frame(self) -> tuple[bytes, bytes]:
        kind, size = HEADER.unpack(self._exactly(HEADER.size))
        return kind, self._exactly(size)

    def request(self) -> tuple[dict[str, Any], list[Any]]:
        """The next message, with the rows that came before it."""
        rows: list[Any] = []
        while True:
            kind, payload = self._frame()
            if kind == MESSAGE:
                return json.loads(payload), rows
            rows += json.loads(payload)

    def blob(self) -> Iterator[bytes]:
        """The chunks of one blob, which an empty frame ends."""
        while chunk := self._frame()[1]:
            yield chunk

    def send(self, kind: bytes, payload: bytes) -> None:
        self._out.write(HEADER.pack(kind, len(payload)))
        self._out.write(payload)

    def flush(self) -> None:
        self._out.flush()

    def rows(self, rows: list[Any]) -> None:
        for start in range(0, len(rows), PAGE):
            self.send(ROWS, json.dumps(rows[start : start + PAGE]).encode())

    def reply(self, message: dict[str, Any]) -> None:
        self.send(MESSAGE, json.dumps(message).encode())
        self._out.flush()
