"""Turns a result tarball, which is untrusted, into a folder."""

import gzip
import os
import secrets
import shutil
import tarfile
import zlib
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.local.errors import writing
from replaybox.local.files import create_unique, reserve_backup

_Parts = tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Unpacked:
    """Where a tree went."""

    target: Path
    backup: Path | None = None
    """Holds what the target held before."""
    renamed: tuple[tuple[str, str], ...] = ()
    """Each path that this disk could not tell from another, and the path it got instead."""
    linked: bool = False
    """The target's `.git` points to a repository elsewhere. It stayed, and got no commits."""


def unpack(
    tarball: IO[bytes], target: Path, *, gzipped: bool = True, replace: bool = False
) -> Unpacked:
    """Fill `target` from a tar stream, or fail and change nothing."""
    target = target.resolve()
    with writing(target), ExitStack() as undo:
        for folder in reversed(target.parents):
            if not folder.exists():
                folder.mkdir()
                undo.callback(folder.rmdir)
        stage = _staging_parent(target) / f".replaybox-{secrets.token_hex(6)}"
        stage.mkdir(0o700)
        undo.callback(shutil.rmtree, stage, ignore_errors=True)
        linked = replace and _is_linked(target / ".git")
        writer = _Writer(stage, without_git=linked)
        writer.extract(
            cast(IO[bytes], gzip.GzipFile(fileobj=tarball, mode="rb")) if gzipped else tarball
        )

        # Children move, never the target itself: it may be a shell's working directory.
        if not target.exists():
            target.mkdir()
            undo.callback(target.rmdir)
        backup = None
        if old := [path for path in target.iterdir() if path != stage]:
            if not replace:
                raise BadInputError(
                    f"{target} is not empty. Choose a new or empty folder.",
                    reason="TARGET_NOT_EMPTY",
                )
            backup = reserve_backup(target, os.mkdir)
            undo.callback(backup.rmdir)
            shutil.copymode(target, backup)
            _move(old, backup, undo)
            if linked:
                shutil.copy2(backup / ".git", stage / ".git", follow_symlinks=False)
        _move(list(stage.iterdir()), target, undo)
        undo.pop_all()
        stage.rmdir()
        writer.finish_folders(target)
    return Unpacked(target=target, backup=backup, renamed=tuple(writer.renamed), linked=linked)


def _is_linked(marker: Path) -> bool:
    """Whether this `.git` ties a worktree or a submodule to a repository that still knows it."""
    if not marker.is_file():
        return marker.is_symlink() and marker.is_dir()

    def follow(pointer: Path) -> Path:
        return pointer.parent / os.fsdecode(pointer.read_bytes().removeprefix(b"gitdir:").strip())

    if not os.path.isdir(git_dir := follow(marker)):
        return False
    if not (git_dir / "gitdir").is_file():
        return True
    owner = follow(git_dir / "gitdir")  # a copy of a worktree is not the one named here
    return not owner.exists() or owner.samefile(marker)


def _staging_parent(target: Path) -> Path:
    """Beside the target, unless a rename from there could not reach it."""
    if target.is_dir() and (target.is_mount() or not os.access(target.parent, os.W_OK)):
        return target
    return target.parent


def _move(paths: list[Path], folder: Path, undo: ExitStack) -> None:
    for path in paths:
        shutil.move(path, folder / path.name)
        undo.callback(shutil.move, folder / path.name, path)


class _Writer:
    """Every entry is created exclusively, inside a folder that this writer itself created.

    So no write passes through a link, and the disk itself says which names it confuses.
    """

    def __init__(self, stage: Path, *, without_git: bool) -> None:
        self._stage, self._without_git = stage, without_git
        self._folders: dict[_Parts, Path] = {(): stage}
        self._folder_members: list[tuple[Path, tarfile.TarInfo]] = []
        self.renamed: list[tuple[str, str]] = []

    def extract(self, tarball: IO[bytes]) -> None:
        try:
            with tarfile.open(fileobj=tarball, mode="r|", encoding="utf-8") as archive:
                for member in archive:
                    self._add(archive, member)
            while tarball.read(1 << 16):  # gzip's checksum and the call's status come last
                pass
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError) as error:
            raise ReplayboxError(
                f"The downloaded tree is damaged: {error}. Download it again.",
                reason="BAD_ARCHIVE",
            ) from error

    def finish_folders(self, target: Path) -> None:
        """Last, since a read-only folder can be neither filled nor moved."""
        for path, member in sorted(self._folder_members, key=lambda pair: pair[0], reverse=True):
            _set_metadata(target / path.relative_to(self._stage), member)

    def _add(self, archive: tarfile.TarFile, member: tarfile.TarInfo) -> None:
        parts = tuple(part for part in member.name.split("/") if part not in ("", "."))
        if member.name.startswith("/") or ".." in parts or any(Path(p).name != p for p in parts):
            raise ValueError(f"{member.name!r} lies outside the project")
        if self._without_git and parts[:1] == (".git",):
            return
        if member.isdir():
            if parts:
                self._folder_members.append((self._folder(parts), member))
        elif parts and member.issym():
            self._create(parts, lambda path: os.symlink(member.linkname, path))
        elif parts and member.isreg() and (source := archive.extractfile(member)):
            path = self._create(parts, lambda path: _write_new(path, source))
            _set_metadata(path, member)
        else:
            raise ValueError(f"{member.name!r} is not a file, a folder or a symlink")

    def _folder(self, parts: _Parts) -> Path:
        if parts not in self._folders:
            self._folders[parts] = self._create(parts, os.mkdir)
        return self._folders[parts]

    def _create(self, parts: _Parts, create: Callable[[Path], object]) -> Path:
        name = parts[-1]
        if name != ".git" and name.casefold() == ".git":
            # Where case is ignored, git would take this for a repository and run its hooks.
            name += ".collision"
        path = create_unique(self._folder(parts[:-1]) / name, ".collision-", create)
        if path.name != parts[-1]:
            self.renamed.append(("/".join(parts), path.relative_to(self._stage).as_posix()))
        return path


def _write_new(path: Path, source: IO[bytes]) -> None:
    with path.open("xb") as file:
        shutil.copyfileobj(source, file)


def _set_metadata(path: Path, member: tarfile.TarInfo) -> None:
    os.utime(path, (member.mtime, member.mtime))
    path.chmod(member.mode & 0o1777)  # setuid and setgid would lend out the user's rights
