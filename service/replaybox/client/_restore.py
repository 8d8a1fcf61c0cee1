"""Adds a recovery's files and commits to a folder that survived."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from replaybox.client._calls import RecoveryCalls
from replaybox.client._restore_files import (
    BACKUPS,
    NO_FILE,
    BlockedError,
    Survivor,
    git_mode,
    git_side,
)
from replaybox.client._restore_git import SurvivingRepository
from replaybox.client._restore_source import Source
from replaybox.client._undo_edits import (
    Edit,
    apply_edits,
    chosen_paths,
    merged,
    set_aside,
    with_permissions,
)
from replaybox.client._undo_saves import Saves
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.local.errors import writing
from replaybox.local.files import new_file
from replaybox.local.paths import StrPath, local_path

if TYPE_CHECKING:
    from replaybox.v1.restore_pb2 import ListRestorableResponse, RestorableFile


@dataclass(frozen=True, kw_only=True)
class RestoredFile:
    path: str
    action: str
    """add, replace, merge, conflict, keep (it differs), same, blocked, or lost (nobody has it)."""
    verdict: str
    reason: str
    """Why it has that verdict."""
    obstacle: str = ""
    """Why it is blocked."""
    aside: str = ""
    """Where the recovered side of a conflict goes, if one file cannot hold both."""


@dataclass(frozen=True, kw_only=True)
class Restoration:
    """What a restore will do or, once `applied`, did."""

    id: str
    into: Path
    applied: bool = False
    files: tuple[RestoredFile, ...]
    commits: tuple[tuple[str, str, str], ...] = ()
    """The id, verdict and subject of each commit that is new to the repository."""
    refs: tuple[tuple[str, str], ...] = ()
    """Each ref that is made, and its object."""
    head: str | None = None
    """The ref for what was checked out; None if there is none."""
    commits_left_out: str = ""
    """Why the commits cannot be brought in, if so."""
    nested_repositories: tuple[str, ...] = ()
    """Folders whose files are restored, but not their commits."""
    backup: Path | None = None
    """Holds the files that were replaced."""
    save: str = ""
    """After a merge, what `Client.revert` takes to reverse the changes to files."""


class RestoreCalls(RecoveryCalls):
    def restore(
        self,
        id: str,
        into: StrPath,
        *,
        overwrite: bool = False,
        merge: bool = False,
        paths: Sequence[StrPath] = (),
        patch: StrPath | None = None,
        confirm: Callable[[Restoration], bool] = lambda _: True,
    ) -> Restoration:
        """Add the files and commits that `into` lacks, if `confirm` accepts the preview.

        With `overwrite`, files that differ are backed up and replaced. With `patch`, nothing is
        done but to write that new file, which covers both the absent and the differing files.
        With `merge`, what the recovery undid is merged into the files that differ. With `paths`,
        only those files and folders are restored, and no commit.
        """
        if merge and overwrite:
            raise BadInputError("--merge keeps later work, and --overwrite does not. Give one.")
        folder = local_path(into).resolve()
        if not os.path.isdir(folder):
            raise BadInputError(
                f"{folder} is not a folder. Name what survived of the project; if nothing did, "
                "use `replaybox download ID --target DIR`.",
                reason="NO_FOLDER",
            )
        source, survivor = Source(self, id, with_last=merge), Survivor(folder)
        listing = source.listing
        wanted = chosen_paths(paths, folder, [os.fsdecode(file.path) for file in listing.files])
        listed = [file for file in listing.files if wanted(os.fsdecode(file.path))]
        replacing = overwrite or (patch is not None and not merge)
        files = [_judge(survivor, file, replacing) for file in listed]
        edits = _merge(source, survivor, listed, files) if merge else {}
        plan = Restoration(id=listing.id, into=folder, files=tuple(files))
        due = [n for n, file in enumerate(files) if file.action in ("add", "replace") and not merge]
        contents = zip(due, source.contents([listed[n] for n in due]), strict=True)
        if patch is not None:
            from replaybox.core.patches import file_patch  # slow to import

            with new_file(local_path(patch), replace=False) as out, writing(patch):
                for n, data in contents:
                    path = files[n].path
                    old = git_side(survivor.side(path)) if files[n].action == "replace" else NO_FILE
                    out.write(file_patch(path, old, (git_mode(listed[n].mode), data)))
                for edit in edits.values():
                    out.write(file_patch(edit.path, git_side(edit.old), git_side(edit.new)))
            return plan

        plan, have = (plan, []) if paths else _with_commits(plan, listing)
        if not confirm(plan):
            return plan
        if edits:
            applied = apply_edits(Saves(), folder, list(edits.values()))
            plan, obstacles = replace(plan, save=applied.save), applied.obstacles
            for n, edit in edits.items():
                if edit.path in obstacles:
                    files[n] = replace(files[n], action="blocked", obstacle=obstacles[edit.path])
        for n, data in contents:
            file = files[n]
            try:
                survivor.write(file.path, listed[n].mode, data, replace=file.action == "replace")
            except (BlockedError, OSError) as error:
                why = (
                    f"cannot be written: {error.strerror}" if isinstance(error, OSError) else error
                )
                files[n] = replace(file, action="blocked", obstacle=str(why))
        if plan.refs:
            try:
                SurvivingRepository(folder).receive(source.pack(have), dict(plan.refs))
            except ReplayboxError as error:
                plan = replace(plan, commits=(), refs=(), head=None, commits_left_out=str(error))
        backup = folder / BACKUPS / survivor.backup if survivor.backup else None
        return replace(plan, applied=True, files=tuple(files), backup=backup)


def _judge(survivor: Survivor, file: "RestorableFile", overwrite: bool) -> RestoredFile:
    actions = {"absent": "add", "same": "same", "different": "replace" if overwrite else "keep"}
    if not file.mode:
        actions = {"absent": "lost", "same": "keep", "different": "keep"}
    try:
        action, obstacle = actions[survivor.compare(file)], ""
    except BlockedError as error:
        action, obstacle = ("blocked", str(error)) if file.mode else ("lost", "")
    return RestoredFile(
        path=os.fsdecode(file.path),
        action=action,
        verdict=file.verdict,
        reason=file.reason,
        obstacle=obstacle,
    )


def _merge(
    source: Source, survivor: Survivor, listed: list["RestorableFile"], files: list[RestoredFile]
) -> dict[int, Edit]:
    """The edits, by their place in `files`, whose actions this brings up to date."""
    due = [
        n
        for n, (file, entry) in enumerate(zip(files, listed, strict=True))
        if file.action == "add" or (file.action == "keep" and entry.HasField("last"))
    ]
    earlier = {
        (path, point)
        for save in Saves().standing(survivor.root)
        for path, file in save.files.items()
        for point in file.points
        if file.written
    }
    sides = [side for n in due for side in (listed[n], listed[n].last) if side.mode]
    contents, edits = source.contents(sides), {}
    for n in due:
        file, entry = files[n], listed[n]
        theirs, base = (
            (s.mode, next(contents)) if s.mode else NO_FILE for s in (entry, entry.last)
        )
        point = f"{entry.last.digest[:16]}-{entry.digest[:16]}"
        if file.action == "add":
            edits[n] = Edit(file.path, NO_FILE, theirs)
        elif (file.path, point) not in earlier:  # or a conflict would be merged into itself
            try:
                side, conflict = merged(base, ours := survivor.side(file.path), theirs)
                if side is None:
                    edit = set_aside(survivor, file.path, theirs)
                else:
                    edit = Edit(file.path, ours, with_permissions(ours, side), [point])
            except BlockedError as error:
                files[n] = replace(file, action="blocked", obstacle=str(error))
                continue
            if edit.old != edit.new:
                edits[n], aside = edit, "" if side else edit.path
                files[n] = replace(file, action="conflict" if conflict else "merge", aside=aside)
    return edits


def _with_commits(
    plan: Restoration, listing: "ListRestorableResponse"
) -> tuple[Restoration, list[str]]:
    """Also the commits that need not be sent."""
    plan = replace(plan, nested_repositories=tuple(map(os.fsdecode, listing.nested_repositories)))
    if not listing.refs:
        return plan, []
    if not os.path.lexists(plan.into / ".git"):
        why = f"{plan.into} has no repository. Run `git init` there, then restore again."
        return replace(plan, commits_left_out=why), []
    repository, prefix = SurvivingRepository(plan.into), f"refs/replaybox/{listing.id}/"
    try:
        (lacking, have), present = repository.lacking(listing), repository.refs(prefix)
    except ReplayboxError as error:
        return replace(plan, commits_left_out=str(error)), []
    refs = {prefix + os.fsdecode(ref.name): ref for ref in listing.refs}
    return replace(
        plan,
        commits=tuple((c.id, c.verdict, c.subject) for c in listing.commits if c.id in lacking),
        refs=tuple(
            (n, ref.object_id) for n, ref in refs.items() if present.get(n) != ref.object_id
        ),
        head=next((name for name, ref in refs.items() if ref.current), None),
    ), have
