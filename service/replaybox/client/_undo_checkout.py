"""Finds the checkout that someone is in, and notes its files as they are before an undo."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath

from replaybox.client import _baseline, _inputs
from replaybox.client._restore_files import BlockedError
from replaybox.core.errors import BadInputError
from replaybox.local.errors import reading
from replaybox.local.paths import StrPath, claude_folder, local_path
from replaybox.logs import discover

LARGEST = 16 << 20  # bytes; a file beyond this is data or a build, which no log could hold


def locate(
    repo: StrPath | None,
    source_roots: Sequence[StrPath],
    claude_dir: StrPath | None,
    logs_dirs: Sequence[StrPath],
    archive: Callable[[], list[discover.Archived]],
    recorded: Callable[[str], str | None],
) -> tuple[Path, list[str]]:
    """The project's folder, and the names that the logs have for it.

    `recorded` gives the project with snapshots that holds a folder.
    """
    typed = local_path(repo or ".")
    if not os.path.isdir(typed):
        raise BadInputError(
            f"{typed} is not a folder. If nothing of the project is left, use `replaybox recover`.",
            reason="NO_FOLDER",
        )
    here, home = typed.resolve(), local_path("~").resolve()
    above = [up for up in (here, *here.parents) if not home.is_relative_to(up)]
    if not above:
        raise BadInputError(
            f"{here} is no project. Run this in the project's folder, or name it with --repo.",
            reason="NO_FOLDER",
        )
    claude, folders = claude_folder(claude_dir), [local_path(path) for path in logs_dirs]
    top = next((up for up in above if os.path.lexists(up / ".git")), None)
    roots = [_inputs.root_of(root) for root in source_roots]
    with reading(claude):
        if not roots:
            own_root = next((up for up in above if str(up) == recorded(str(here))), None)
            folder = top or own_root or _logged_folder(here, above, claude, folders, archive())
            if not folders or discover.find_logs(claude, [str(folder)], folders, archive()):
                return folder, [str(folder)]
            if (only := _inputs.default_root(folders)) == os.getcwd():
                return folder, [str(folder)]
            roots = [only]
    if own := [up for up in above if str(up) in map(os.path.realpath, roots)]:
        return own[-1], roots
    # The checkout has moved since the logs were written.
    names = {PurePosixPath(root.replace("\\", "/")).name for root in roots}
    named = (up for up in above if up == top or up.name in names)
    return here if repo else next(named, here), roots


def _logged_folder(
    here: Path, above: list[Path], claude: Path, folders: list[Path], kept: list[discover.Archived]
) -> Path:
    with suppress(BadInputError):
        root, path = discover.find_file(str(here), claude, folders, (), kept)
        depth = len(PurePosixPath(path).parts) - len(PurePosixPath(root).parts)
        if 0 <= depth < len(above):
            return above[depth]
    return here


class Checkout:
    def __init__(self, folder: Path, private: Sequence[Path]) -> None:
        """`private` are folders, such as the store, that are no part of it even if inside it."""
        self._folder, outside = folder, {path.resolve() for path in private}
        self.not_read: set[str] = set()

        def skip(name: str, path: Path) -> bool:
            status = path.lstat()
            needed = os.R_OK | (os.X_OK if stat.S_ISDIR(status.st_mode) else 0)
            if path in outside or (
                not stat.S_ISLNK(status.st_mode)
                and (status.st_size > LARGEST or not os.access(path, needed))
            ):
                self.not_read.add(name)
            return name in self.not_read

        self.tree = _baseline.scan(folder, skip)
        self.not_read.update(self.tree.left_out)
        self.tree.left_out = []  # only worth a word where it stops a file from coming back
        for name in [n for n in self.tree.entries if n.startswith(".git/") and n.endswith(".lock")]:
            del self.tree.entries[name]

    def require_unchanged(self, path: str) -> None:
        """Refuse a path that is not now as the recovery was told."""
        then = self.tree.entries.get(path)
        try:
            now = (self._folder / path).lstat()
        except OSError:
            now = None
        if _stamp(now) == _stamp(then.status if then else None):
            return
        if self.not_read.intersection([path, *map(str, PurePosixPath(path).parents)]):
            raise BlockedError("it was not read, being too large, unreadable or rebuildable")
        raise BlockedError("it changed while replaybox was working")


def _stamp(status: os.stat_result | None) -> object:
    return status and (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
