"""Name the process that made a container, so that a later one can tell whether it still lives."""

import os
import socket
from contextlib import suppress
from pathlib import Path


def _place() -> str:
    """Process ids mean something only on one host and in one namespace."""
    with suppress(OSError):
        return f"{socket.gethostname()}/{os.readlink('/proc/self/ns/pid')}"
    return socket.gethostname()


def _birth(pid: int) -> str:
    """Tells a process from a later one with its id; empty where the system does not say."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return "dead" if fields[0] == b"Z" else fields[19].decode()
    return ""


def this_process() -> str:
    return f"{_place()} {os.getpid()} {_birth(os.getpid())}"


def is_alive(creator: str) -> bool | None:
    """None when it ran somewhere that cannot be seen from here."""
    parts = creator.rsplit(" ", 2)
    if len(parts) != 3 or parts[0] != _place() or not parts[1].isdecimal():
        return None
    try:
        with suppress(PermissionError):
            os.kill(int(parts[1]), 0)
    except ProcessLookupError:
        return False
    return _birth(int(parts[1])) in (parts[2], "")
