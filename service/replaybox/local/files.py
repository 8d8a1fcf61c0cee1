"""Writes a file whole or not at all, and keeps what it replaces."""

import itertools
import os
import secrets
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO

from replaybox.core.durable import sync_path
from replaybox.core.errors import BadInputError
from replaybox.local.errors import writing


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A private file that takes the place of `path`, through any link, if the block succeeds."""
    with writing(path):
        path = path.resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".replaybox-", dir=path.parent) as scratch:
            partial = Path(scratch, "partial")
            partial.touch(0o600)
            yield partial
            sync_path(partial)
            partial.replace(path)
            _sync_name(path)


@contextmanager
def new_file(output: Path, *, replace: bool) -> Iterator[IO[bytes]]:
    """A private file that becomes `output` only if the block succeeds."""
    output = output.resolve()
    partial = output.with_name(f".replaybox-{secrets.token_hex(6)}")
    with writing(output):
        occupied = output.exists() and output.stat().st_size > 0
        if (occupied and not replace) or (output.exists() and not output.is_file()):
            raise BadInputError(f"{output} exists. Choose another name.", reason="OUTPUT_EXISTS")
        output.parent.mkdir(parents=True, exist_ok=True)
        file = os.fdopen(os.open(partial, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600), "r+b")
    try:
        yield file
        with writing(output):
            file.close()
            sync_path(partial)
            if occupied:
                output.replace(reserve_backup(output, lambda path: path.touch(exist_ok=False)))
            partial.replace(output)
            _sync_name(output)
    finally:
        with suppress(OSError):  # after a failure, what it still buffers is of no use
            file.close()
        partial.unlink(missing_ok=True)


def _sync_name(path: Path) -> None:
    with suppress(OSError):  # the file is in place, and some folders cannot be opened or synced
        sync_path(path.parent)


def save_file(output: Path, content: bytes, git_mode: int) -> None:
    """As a new file, executable if `git_mode` is."""
    with new_file(output, replace=False) as saved, writing(output):
        saved.write(content)
        if git_mode & stat.S_IXUSR:
            mode = os.fstat(saved.fileno()).st_mode
            os.fchmod(saved.fileno(), mode | (mode & 0o444) >> 2)


def reserve_backup(path: Path, create: Callable[[Path], object]) -> Path:
    name = f"{path.name}.backup-{datetime.now():%Y%m%d-%H%M%S}"
    return create_unique(path.with_name(name), "-", create)


def create_unique(path: Path, joiner: str, create: Callable[[Path], object]) -> Path:
    """Run `create`, which must refuse an existing name, under the first name that is free."""
    numbers, candidate = itertools.count(2), path
    while True:
        with suppress(FileExistsError):
            create(candidate)
            return candidate
        candidate = path.with_name(f"{path.name}{joiner}{next(numbers)}")
