"""Changes a folder in place, reversibly: what `undo`, its reverse and `restore --merge` share."""

import os
import posixpath
import stat
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from replaybox.client._restore_files import NO_FILE, BlockedError, Survivor, git_side
from replaybox.client._restore_git import SurvivingRepository
from replaybox.client._undo_saves import Save, SavedFile, Saves, Side, saved_side
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.local.paths import StrPath, local_path

_ASIDE = ".restored"  # ends the name of the other side of a conflict that markers cannot hold


@dataclass(frozen=True)
class Edit:
    path: str
    old: Side
    new: Side
    points: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RefEdits:
    values: Mapping[str, tuple[str, str]] = field(default_factory=dict)  # old and new; "" for none
    points: Sequence[str] = ()
    prepare: Callable[[SurvivingRepository], None] = lambda _: None  # brings in the objects


@dataclass(frozen=True)
class Applied:
    save: str
    obstacles: dict[str, str]  # why a path was left alone
    refs_left_out: str = ""


def merged(base: Side, ours: Side, theirs: Side) -> tuple[Side | None, bool]:
    """The merge, and whether it is a conflict. None if one file cannot hold both sides."""
    from replaybox.git.merge import merge_file

    if git_side(theirs) in (git_side(base), git_side(ours)):
        return ours, False
    if git_side(base) == git_side(ours):
        return theirs, False
    if not (stat.S_ISREG(ours[0]) and stat.S_ISREG(theirs[0])):
        return None, True
    if (result := merge_file(base[1], ours[1], theirs[1])) is None:
        return None, True
    mode = theirs[0] if git_side(base)[0] == git_side(ours)[0] else ours[0]
    return with_permissions(ours, (mode, result.data)), result.conflict


def with_permissions(old: Side, new: Side) -> Side:
    """`new`, except that a private file stays private."""
    if not (stat.S_ISREG(old[0]) and stat.S_ISREG(new[0])):
        return new
    if git_side(old)[0] == git_side(new)[0]:
        return old[0], new[1]
    runs = (old[0] & 0o444) >> 2 if new[0] & 0o100 else 0
    return old[0] & ~0o111 | runs, new[1]


def set_aside(survivor: Survivor, path: str, side: Side) -> Edit:
    """The edit that puts `side` beside `path`. It changes nothing if that is there already."""
    name = path + _ASIDE
    while (found := survivor.side(name)) != NO_FILE and git_side(found) != git_side(side):
        name += _ASIDE
    return Edit(name, found, found if found[0] else side)


def apply_edits(
    saves: Saves,
    folder: Path,
    edits: Sequence[Edit],
    *,
    refs: RefEdits | None = None,
    reverts: str = "",
    on_saved: Callable[[str], object] = lambda _: None,
) -> Applied:
    """Save, tell `on_saved`, and write."""
    survivor = Survivor(folder)
    parents = {str(p) for edit in edits if edit.new[0] for p in PurePosixPath(edit.path).parents}
    save = Save(
        id=saves.reserve(),
        folder=str(folder),
        time=time.time(),
        files={e.path: SavedFile(saved_side(e.old), saved_side(e.new), e.points) for e in edits},
        refs=dict(refs.values) if refs else {},
        new_folders=sorted(name for name in parents if not os.path.lexists(folder / name)),
        reverts=reverts,
    )
    saves.create(save, (side[1] for edit in edits for side in (edit.old, edit.new)))
    on_saved(save.id)
    obstacles = {}
    for edit in sorted(edits, key=lambda edit: bool(edit.new[0])):  # removals make room
        try:
            survivor.exchange(edit.path, edit.old, edit.new, saves.scratch(save))
            save.files[edit.path].written = True
        except BlockedError as error:
            obstacles[edit.path] = str(error)
    refs_left_out = ""
    if refs and refs.values:
        try:
            refs.prepare(repository := SurvivingRepository(folder))
            repository.exchange(refs.values)
            save.ref_points = list(refs.points)
        except ReplayboxError as error:
            refs_left_out = str(error)
    save.finished = True
    saves.update(save)
    return Applied(save.id, obstacles, refs_left_out)


def chosen_paths(
    typed: Iterable[StrPath], folder: Path, known: Collection[str]
) -> Callable[[str], bool]:
    """Whether a path is, or is under, one that was typed: from here, or else from the project."""
    if isinstance(typed, str):
        raise TypeError("paths is a list of paths")
    chosen = []
    for given in typed:
        spellings = [local_path(given), local_path(folder / given)]
        spellings += [spellings[0].parent.resolve() / spellings[0].name, spellings[0].resolve()]
        names = [p.relative_to(folder).as_posix() for p in spellings if p.is_relative_to(folder)]
        found = [name for name in names if any(_under(path, name) for path in known)]
        found += [name for name in names if os.path.lexists(folder / name)]
        if not found:
            why = "is neither there nor among what can come back" if names else "is outside it"
            raise BadInputError(f"The project is {folder}, and {given} {why}. Check --path.")
        chosen.append(names[0] if names[0] in found else found[0])
    return lambda path: not chosen or any(_under(path, name) for name in chosen)


def _under(path: str, name: str) -> bool:
    return name in (".", path) or path.startswith(posixpath.join(name, ""))
