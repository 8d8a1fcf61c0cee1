"""Lists what survived of a project, for upload. Nothing here writes to it."""

import io
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath

from dulwich.config import ConfigFile
from dulwich.index import read_index
from msgspec import Struct, field

from replaybox.client import _git_formats
from replaybox.core.errors import BadInputError
from replaybox.local.errors import reading
from replaybox.logs.discover import Source

_REBUILDABLE_NAMES = {"node_modules", "bower_components", ".venv", "__pycache__", ".tox", ".next"}
_REBUILDABLE_MARKS = ("pyvenv.cfg", "CACHEDIR.TAG")
_WORKTREE_STATE = ("worktrees", "index", "logs/HEAD", "ORIG_HEAD", "MERGE_HEAD", "config.worktree")
_WORKTREE_LINKS = ("commondir", "gitdir", "locked", "config.worktree")


class LocalEntry(Struct, frozen=True):
    status: os.stat_result
    source: Source | bytes
    link_target: str = ""


class LocalTree(Struct):
    entries: dict[str, LocalEntry] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)


def check_bundle(path: Path) -> None:
    with reading(path), path.open("rb") as file:
        if file.readline(32) not in (b"# v2 git bundle\n", b"# v3 git bundle\n"):
            raise BadInputError(
                f"The baseline {path} is not a git bundle. Give a bundle, a repository or a "
                "folder; unpack an archive first.",
                reason="BAD_BASELINE",
            )
        if file.readline(32) == b"@object-format=sha256\n":
            raise _git_formats.refuse_sha256(path)


def scan(folder: Path, also_skip: Callable[[str, Path], bool] = lambda *_: False) -> LocalTree:
    """The folder's content, with a self-contained `.git` if it has a repository."""
    tree = LocalTree()
    with reading(folder):
        marked = (folder / "HEAD").is_file() or folder.name.endswith(".git")
        bare = folder.name == ".git" or (marked and (folder / "objects").is_dir())
        git_dir = folder if bare else _git_dir(folder)
        if git_dir and _git_formats.extension(_config(git_dir), "objectformat") == "sha256":
            raise _git_formats.refuse_sha256(folder)
        if bare:
            tree.entries.update(_repository(folder))
            return tree
        tracked = _tracked_folders(git_dir) if git_dir else set()

        def skip(name: str, path: Path) -> bool:
            if name == ".git" or also_skip(name, path):
                return True
            if tracked is None or name in tracked or not _is_rebuildable(path):
                return False
            tree.left_out.append(name)
            return True

        tree.entries.update(walk(folder, "", skip))
        if git_dir:
            tree.entries.update(own_repository(folder))
    return tree


def own_repository(folder: Path) -> dict[str, LocalEntry]:
    """A `.git` for the folder that needs nothing outside it."""
    git_dir = _git_dir(folder)
    entries = _repository(git_dir) if git_dir else {}
    if config := entries.get(".git/config"):
        entries[".git/config"] = _with_own_work_tree(config)
    return entries


def walk(
    folder: Path, prefix: str, skip: Callable[[str, Path], bool]
) -> Iterator[tuple[str, LocalEntry]]:
    for path in sorted(folder.iterdir()):
        name, status = prefix + path.name, path.lstat()
        if skip(name, path):
            continue
        if stat.S_ISLNK(status.st_mode):
            yield name, LocalEntry(status, path, os.readlink(path))
        elif stat.S_ISREG(status.st_mode):
            yield name, LocalEntry(status, path)
        elif stat.S_ISDIR(status.st_mode):
            yield name, LocalEntry(status, path)
            yield from walk(path, name + "/", skip)


def _is_rebuildable(path: Path) -> bool:
    if path.is_symlink() or not path.is_dir():
        return False
    return path.name in _REBUILDABLE_NAMES or any((path / m).exists() for m in _REBUILDABLE_MARKS)


def _git_dir(folder: Path) -> Path | None:
    marker = folder / ".git"
    if not os.path.lexists(marker):
        return None
    git_dir = _follow(marker) if marker.is_file() else marker.resolve()
    if not git_dir.is_dir():
        raise BadInputError(
            f"{marker} points to {git_dir}, which is gone. Give the main repository as the "
            "baseline, or a copy of this folder without its .git.",
            reason="BAD_BASELINE",
        )
    return git_dir


def _follow(pointer: Path) -> Path:
    named = pointer.read_bytes().removeprefix(b"gitdir:").strip()
    return (pointer.parent / os.fsdecode(named)).resolve()


def _config(git_dir: Path) -> Path:
    shared = git_dir / "commondir"
    return (_follow(shared) if shared.is_file() else git_dir) / "config"


def has_reftable(git_dir: Path) -> bool:
    return _git_formats.extension(_config(git_dir), "refstorage") == "reftable"


def _tracked_folders(git_dir: Path) -> set[str] | None:
    """None when the index cannot tell, so that nothing is left out on a guess."""
    try:
        with (git_dir / "index").open("rb") as file:
            names = [PurePosixPath(os.fsdecode(entry.name)) for entry in read_index(file)]
    except FileNotFoundError:
        return set()
    except Exception:  # dulwich has no one error type for a damaged index
        return None
    return {str(folder) for name in names for folder in name.parents}


def _repository(git_dir: Path) -> dict[str, LocalEntry]:
    def without(folder: Path, names: tuple[str, ...]) -> dict[str, LocalEntry]:
        return dict(walk(folder, ".git/", lambda name, _: name.removeprefix(".git/") in names))

    entries = {".git": LocalEntry(git_dir.stat(), git_dir)}
    common = git_dir
    if (git_dir / "commondir").is_file():
        common = _follow(git_dir / "commondir")
        entries |= without(common, _WORKTREE_STATE) | without(git_dir, _WORKTREE_LINKS)
    else:
        entries |= without(git_dir, ())

    # A clone made with --shared or --reference borrows objects that the sandbox cannot reach.
    stores = [(common / "objects").resolve()]
    for store in stores:
        if (alternates := store / "info/alternates").is_file():
            lines = [line for line in alternates.read_bytes().splitlines() if line[:1] != b"#"]
            lenders = {(store / os.fsdecode(line)).resolve() for line in lines}
            stores += sorted(path for path in lenders if path.is_dir() and path not in stores)
    for store in stores[1:]:
        entries = dict(walk(store, ".git/objects/", lambda *_: False)) | entries
    entries.pop(".git/objects/info/alternates", None)
    return _with_refs_as_files(entries, git_dir) if has_reftable(git_dir) else entries


def _with_refs_as_files(entries: dict[str, LocalEntry], git_dir: Path) -> dict[str, LocalEntry]:
    """Neither the sandbox's git nor the replay reads a reftable."""
    replaced = (".git/reftable/", ".git/refs/", ".git/worktrees/")
    kept = {name: entry for name, entry in entries.items() if not f"{name}/".startswith(replaced)}
    files = _git_formats.refs_as_files(git_dir, _config(git_dir).read_bytes())
    folders = {str(up) for name in (*files, "refs/heads/") for up in PurePosixPath(name).parents}
    kept |= {f".git/{name}": entries[".git"] for name in sorted(folders - {"."})}
    status = _config(git_dir).stat()
    return kept | {f".git/{name}": LocalEntry(status, data) for name, data in files.items()}


def _with_own_work_tree(entry: LocalEntry) -> LocalEntry:
    """A submodule's config, or that of a bare repository's worktree, puts the files elsewhere."""
    data = entry.source.read_bytes() if isinstance(entry.source, Path) else entry.source
    assert isinstance(data, bytes)
    try:
        config = ConfigFile.from_file(io.BytesIO(data), expand_includes=False)
        moved = config[(b"core",)].pop(b"worktree", None)
        if not moved and not config.get_boolean("core", "bare"):
            return entry
    except (KeyError, ValueError):
        return entry
    config.set("core", "bare", False)
    rewritten = io.BytesIO()
    config.write_to_file(rewritten)
    return LocalEntry(entry.status, rewritten.getvalue())
