"""Answer the host's requests, one at a time, until it hangs up."""

import os
import stat
from contextlib import suppress
from functools import partial
from typing import Any

from .commands import Runner
from .files import Files
from .gauges import Gauges
from .wire import CHUNK, DATA, Wire


def _write_passwd(user: str, home: str) -> None:
    with open("/etc/passwd.image") as image, open("/etc/passwd", "w") as passwd:
        passwd.write(f"{user}:x:{os.getuid()}:{os.getgid()}::{home}:/bin/bash\n{image.read()}")


def _take_notes(folder: int, name: str) -> bytes:
    notes = b""
    with suppress(OSError):  # a command may have removed the file or put something in its place
        info = os.lstat(name, dir_fd=folder)
        if stat.S_ISREG(info.st_mode) and info.st_size:
            with open(os.open(name, os.O_RDWR, dir_fd=folder), "r+b") as file:
                notes = file.read(CHUNK)
                file.truncate(0)
    return notes


def _emit(wire: Wire, live: bool, stream: int, chunk: bytes) -> None:
    if live:
        wire.send(DATA, bytes([stream]) + chunk)
        wire.flush()
    else:
        wire.send(DATA, chunk)


def _offer(wire: Wire, files: Files, changes: list[Any]) -> None:
    """Send the first small files unasked, each after its digest, which mostly spares a request."""
    room, offered = CHUNK, {}
    for path, entry in changes:
        if entry and entry[0] == "file" and entry[3] + len(entry[4]) <= room:
            room -= entry[3] + len(entry[4])
            offered[entry[4]] = path
    chunks = files.contents(list(offered.values()))
    for digest in offered:
        wire.send(DATA, digest.encode() + b"".join(iter(chunks.__next__, b"")))
    next(chunks, None)  # lets it lock the folders again


def main() -> None:
    os.umask(0o022)
    wire = Wire()
    setup, home_rows = wire.request()
    gauges = Gauges(setup["mounts"], setup["memory"], setup["disk"], setup["paths"])
    runner = Runner(gauges, setup["output"])
    files = Files(setup["mounts"], setup["disk"])
    _write_passwd(setup["user"], setup["home"])
    open(setup["notes"], "x").close()
    scratch, notes_name = os.path.split(setup["notes"])
    notes_folder = os.open(scratch, os.O_RDONLY)
    files.apply(home_rows, wire.blob)
    wire.reply({})

    while True:
        request, rows = wire.request()
        reply: dict[str, Any] = {}
        if request["op"] == "fetch":
            for chunk in files.contents(rows):
                wire.send(DATA, chunk)
        elif rows:
            try:
                files.apply(rows, wire.blob)
            except OSError as error:
                reply = {"errno": error.errno, "error": f"{error.filename!r}: {error.strerror}"}
        if request["op"] == "run":
            if reply:
                for _ in wire.blob():  # the input of a command that will not run
                    pass
            else:
                emit = partial(_emit, wire, bool(request.get("live")))
                reply = runner.run(request, wire.blob(), emit)
            wire.send(DATA, b"")
            if notes := _take_notes(notes_folder, notes_name):
                wire.send(DATA, notes)
            wire.send(DATA, b"")
            changes, dropped = files.scan(overflowed=reply.get("limit") == "disk")
            if dropped and not reply.get("limit"):
                reply["limit"] = "disk"
            wire.rows(changes)
            _offer(wire, files, changes)
        wire.reply(reply)
