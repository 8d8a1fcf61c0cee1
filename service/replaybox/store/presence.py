"""Which holders of jobs are still alive: the seam, and file locks behind it."""

import fcntl
import os
import secrets
from pathlib import Path
from typing import Protocol

from replaybox.store.packs import make_private_folder


class Presence(Protocol):
    name: str  # of this process, as a holder

    def alive(self, holder: str) -> bool: ...

    def close(self) -> None: ...


class Presumed:
    """Across machines a paused process cannot be told from a dead one, so all count as alive."""

    def __init__(self) -> None:
        self.name = secrets.token_hex(8)

    def alive(self, holder: str) -> bool:
        return True

    def close(self) -> None:
        pass


class FilePresence:
    """The kernel drops a dead process's lock at once, so nobody waits for a lease to run out."""

    def __init__(self, folder: Path) -> None:
        make_private_folder(folder)
        self.name = secrets.token_hex(8)
        self._folder = folder
        # Locked before it gets its name, so that it is never seen unlocked.
        hidden = folder / f".{self.name}"
        self._descriptor = os.open(hidden, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)
        hidden.rename(folder / self.name)
        for path in folder.glob("[!.]*"):
            if not self.alive(path.name):
                path.unlink(missing_ok=True)

    def alive(self, holder: str) -> bool:
        if holder == self.name:
            return True
        try:
            with (self._folder / holder).open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False

    def close(self) -> None:
        (self._folder / self.name).unlink(missing_ok=True)
        os.close(self._descriptor)
