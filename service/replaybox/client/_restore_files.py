"""Reads and writes the files of a surviving folder, never through a link."""

import errno
import hashlib
import itertools
import os
import re
import secrets
import stat
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import IO, TYPE_CHECKING

from replaybox.core.durable import sync
from replaybox.core.patterns import regex

if TYPE_CHECKING:
    from replaybox.v1.restore_pb2 import RestorableFile

BACKUPS = ".replaybox-backups"
NO_FILE = (0, b"")
# What some disk would take for `.git`, where a file could make git run something.
_IGNORABLE = regex("[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]")
_GIT = regex(r"(?:\.git|git~1)[. ]*(?:[:\\].*)?", re.IGNORECASE | re.DOTALL)


class BlockedError(Exception):
    """Why a path cannot be written."""


class Survivor:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.backup: str | None = None
        self._spellings: dict[tuple[int, str], str] = {}

    def compare(self, file: "RestorableFile") -> str:
        """absent, same or different."""
        path = os.fsdecode(file.path)
        try:
            with self._parent(path) as (folder, name):
                found = os.lstat(name, dir_fd=folder)
                # Where case or accents are folded, two files would keep replacing each other.
                folded = found.st_ino, unicodedata.normalize("NFC", path).casefold()
                if (first := self._spellings.setdefault(folded, path)) != path:
                    raise BlockedError(f"this disk cannot tell its name from {first}")
                if stat.S_ISLNK(found.st_mode):
                    target = os.fsencode(os.readlink(name, dir_fd=folder))
                    same = stat.S_ISLNK(file.mode) and target == file.link_target
                elif not stat.S_ISREG(found.st_mode):
                    raise BlockedError("a folder or special file has its name")
                elif (git_mode(found.st_mode), found.st_size) != (git_mode(file.mode), file.size):
                    same = False
                else:
                    with _open(name, folder, "rb") as local:
                        same = hashlib.file_digest(local, "sha256").hexdigest() == file.digest  # type: ignore[call-overload]
        except FileNotFoundError:
            return "absent"
        except OSError as error:
            raise BlockedError(f"cannot be read: {error.strerror}") from error
        return "same" if same else "different"

    def side(self, path: str) -> tuple[int, bytes]:
        """Its st_mode and content, or `NO_FILE`."""
        try:
            with self._parent(path) as (folder, name):
                return _side(name, folder)
        except FileNotFoundError:
            return NO_FILE
        except OSError as error:
            raise BlockedError(f"cannot be read: {error.strerror}") from error

    def exchange(
        self, path: str, old: tuple[int, bytes], new: tuple[int, bytes], scratch: Path
    ) -> None:
        """Make the file `new`, at one stroke, if it is still `old`.

        It is prepared in `scratch`, so that a kill leaves nothing here. If that is on another
        disk, it is prepared here, under a name that `sweep` knows.
        """
        try:
            with self._parent(path, create=bool(new[0])) as (folder, name):
                try:
                    _exchange(name, folder, old, new, str(scratch / "partial"))
                except OSError as error:
                    if error.errno != errno.EXDEV:
                        raise
                    _exchange(name, folder, old, new, f".replaybox-{scratch.name}")
        except OSError as error:
            raise BlockedError(f"cannot be written: {error.strerror}") from error

    def sweep(self, parts: Sequence[str], scratch: Path) -> None:
        """Remove from a folder what a killed `exchange` left."""
        with suppress(OSError, BlockedError), self._folder(parts, False) as folder:
            os.unlink(f".replaybox-{scratch.name}", dir_fd=folder)

    def remove_if_empty(self, path: str) -> None:
        with suppress(OSError, BlockedError), self._parent(path) as (folder, name):
            os.rmdir(name, dir_fd=folder)

    def write(self, path: str, mode: int, data: bytes, *, replace: bool) -> None:
        """The file appears whole or not at all, and what it replaces is in the backup by then."""
        with self._parent(path, create=True) as (folder, name):
            partial = f".replaybox-{secrets.token_hex(6)}"
            try:
                if stat.S_ISLNK(mode):
                    os.symlink(data, partial, dir_fd=folder)
                else:
                    with _open(partial, folder, "xb", mode & 0o777) as file:
                        file.write(data)
                with suppress(FileNotFoundError):
                    old = os.lstat(name, dir_fd=folder).st_mode
                    if not replace or stat.S_ISDIR(old):
                        raise BlockedError("something has taken its name since the preview")
                    if stat.S_ISREG(old) and stat.S_ISREG(mode):  # a private file stays private
                        runs = (old & 0o444) >> 2 if mode & 0o100 else 0
                        os.chmod(partial, old & 0o666 | runs, dir_fd=folder)
                    self._back_up(path, folder, name)
                os.rename(partial, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with suppress(FileNotFoundError):
                    os.unlink(partial, dir_fd=folder)

    def _back_up(self, path: str, folder: int, name: str) -> None:
        try:
            self.backup = self.backup or self._new_backup()
            with self._folder([BACKUPS, self.backup, *path.split("/")[:-1]], True) as backup:
                os.rename(name, name, src_dir_fd=folder, dst_dir_fd=backup)
        except OSError as error:
            raise BlockedError(f"cannot be backed up: {error.strerror}") from error

    def _new_backup(self) -> str:
        stamp = f"{datetime.now():%Y%m%d-%H%M%S}"
        with self._folder([BACKUPS], True) as backups:
            with suppress(FileExistsError), _open(".gitignore", backups, "xb") as file:
                file.write(b"*\n")
            name, numbers = stamp, itertools.count(2)
            while True:
                with suppress(FileExistsError):
                    os.mkdir(name, 0o700, dir_fd=backups)
                    return name
                name = f"{stamp}-{next(numbers)}"

    @contextmanager
    def _parent(self, path: str, *, create: bool = False) -> Iterator[tuple[int, str]]:
        parts = path.split("/")
        if "\0" in path or {"", ".", ".."}.intersection(parts):
            raise BlockedError("not a path within the project")
        if parts[0].casefold() == BACKUPS or any(
            _GIT.fullmatch(_IGNORABLE.sub("", part)) for part in parts
        ):
            raise BlockedError("its name is reserved for git or for backups")
        with self._folder(parts[:-1], create) as folder:
            yield folder, parts[-1]

    @contextmanager
    def _folder(self, parts: Sequence[str], create: bool) -> Iterator[int]:
        folder = os.open(self.root, os.O_DIRECTORY)
        try:
            for depth, part in enumerate(parts, 1):
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(part, dir_fd=folder)
                if not stat.S_ISDIR(mode := os.lstat(part, dir_fd=folder).st_mode):
                    kind = "a symlink" if stat.S_ISLNK(mode) else "not a folder"
                    raise BlockedError(f"{'/'.join(parts[:depth])} is {kind}")
                folder, outer = os.open(part, os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder), folder
                os.close(outer)
            yield folder
        finally:
            os.close(folder)


def git_mode(mode: int) -> int:
    if stat.S_ISLNK(mode):
        return stat.S_IFLNK
    return 0o100755 if mode & 0o100 else 0o100644


def git_side(side: tuple[int, bytes]) -> tuple[int, bytes]:
    return side[0] and git_mode(side[0]), side[1]


def _side(name: str, folder: int) -> tuple[int, bytes]:
    try:
        mode = os.lstat(name, dir_fd=folder).st_mode
    except FileNotFoundError:
        return NO_FILE
    if stat.S_ISLNK(mode):
        return mode, os.fsencode(os.readlink(name, dir_fd=folder))
    if not stat.S_ISREG(mode):
        raise BlockedError("a folder or special file has its name")
    with _open(name, folder, "rb") as file:
        return mode, file.read()


def _exchange(
    name: str, folder: int, old: tuple[int, bytes], new: tuple[int, bytes], partial: str
) -> None:
    mode, data = new
    try:
        if stat.S_ISLNK(mode):
            os.symlink(data, partial, dir_fd=folder)
        elif mode:
            with _open(partial, folder, "xb", mode & 0o777) as file:
                file.write(data)
                file.flush()
                with suppress(OSError):  # only root may give a file away
                    like = os.lstat(name, dir_fd=folder) if old[0] else os.fstat(folder)
                    os.fchown(file.fileno(), like.st_uid, like.st_gid)
                if stat.S_ISREG(old[0]):  # whatever the umask
                    os.fchmod(file.fileno(), mode & 0o777)
                sync(file.fileno())
        if _side(name, folder) != old:
            raise BlockedError("it changed while replaybox was working")
        if mode:
            os.rename(partial, name, src_dir_fd=folder, dst_dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(partial, dir_fd=folder)


def _open(name: str, folder: int, how: str, mode: int = 0o666) -> IO[bytes]:
    return open(
        name, how, opener=lambda _, flags: os.open(name, flags | os.O_NOFOLLOW, mode, dir_fd=folder)
    )
