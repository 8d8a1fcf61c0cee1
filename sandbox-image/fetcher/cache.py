"""The volume. A replay may read it at any time, and any fetcher may be killed at any time."""

import fcntl
import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ROOT = Path("/opt/replaybox-tools")
PRIVATE = ROOT / "private"  # closed to the replay's user


class FetchError(Exception):
    """Its text is for people."""


class UnfitError(FetchError):
    """This version cannot be installed from this source, though another may."""


def checked(word: str) -> str:
    """A name or version that is safe in a path, an address and a command line."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._+-]{0,127}", word):
        raise FetchError("that is neither a package's name nor a version")
    return word


@contextmanager
def locked(name: str) -> Iterator[Path]:
    """Keeps other fetchers out, and yields an empty folder to work in."""
    PRIVATE.mkdir(mode=0o700, exist_ok=True)
    work = PRIVATE / f"{checked(name)}.work"
    with open(PRIVATE / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(work, ignore_errors=True)
        work.mkdir()
        try:
            yield work
        finally:
            shutil.rmtree(work, ignore_errors=True)


def publish(made: Path, path: Path) -> None:
    """Move a finished file or folder into view, once all that it needs is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    subprocess.run(["sync", "--file-system", str(ROOT)], check=False)
    os.replace(made, path)


def size_of(folder: Path) -> int:
    paths = (os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)
    return sum({(found := os.lstat(path)).st_ino: found.st_size for path in paths}.values())
