"""Undoes accidents in a checkout that survived, and reverses that."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from replaybox.client._calls import RecoveryCalls
from replaybox.client._restore_files import NO_FILE, BlockedError, Survivor, git_side
from replaybox.client._restore_git import SurvivingRepository
from replaybox.client._restore_source import Source
from replaybox.client._undo_checkout import Checkout, locate
from replaybox.client._undo_edits import (
    Edit,
    RefEdits,
    apply_edits,
    chosen_paths,
    merged,
    with_permissions,
)
from replaybox.client._undo_memory import Memory, point_key
from replaybox.client._undo_saves import Saves
from replaybox.client._undo_values import Undo, UndoneFile
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.local.paths import StrPath, claude_folder

if TYPE_CHECKING:
    from replaybox.v1.restore_pb2 import ListRestorableResponse

Row = dict[str, Any]
Planned = list[tuple[UndoneFile, Edit | None]]

_REFS = "refs/replaybox/undo/"
_SCANS = 3  # files come and go under an agent that is still running


class UndoCalls(RecoveryCalls):
    def undo(
        self,
        event: int | None = None,
        *,
        repo: StrPath | None = None,
        paths: Sequence[StrPath] = (),
        confirm: Callable[[Undo], bool] = lambda _: True,
        on_saved: Callable[[str], object] = lambda _: None,
        **options: Any,
    ) -> Undo:
        """Undo the accidents in the project around `repo`, or else just the step `event`.

        Nothing changes unless `confirm` accepts the preview. `on_saved` gets the id for `revert`
        before the first write. With `paths`, only those files and folders change, and no ref is
        made. The other options are those of `start`; without Docker, `no_bash` is implied.
        """
        claude, logs = options.get("claude_dir"), options.get("logs_dirs", ())
        archive = self.archived_files if options.get("archived", True) else list
        recorded = self.recordings().holder if options.get("snapshots", True) else lambda _: None
        named = options.get("source_roots", ())
        folder, roots = locate(repo, named, claude, logs, archive, recorded)
        saves, no_commands = Saves(), self._why_no_commands(options)
        memory = Memory(saves, folder, again=event is not None)
        options |= {"source_roots": roots, "no_bash": bool(no_commands), "from_checkout": True}
        if event is not None:
            options |= {"undo": [event], "undo_no_others": True, "list_edits": True}
        private = [saves.home, claude_folder(claude)]
        checkout, report = self._replay_checkout(folder, private, options)
        if event is None and (keep := _undone_twice(report, memory)):
            checkout, report = self._replay_checkout(folder, private, options | {"keep": keep})

        points = report["restore_points"]
        known = {path for point in points for path in point["files"]}
        wanted = chosen_paths(paths, folder, known | {r["path"] for r in report["undone_files"]})
        plan = Undo(
            folder=folder,
            id=report["id"],
            restore_points=tuple(
                point | {"save": memory.points.get(point_key(point), "")}
                for point in points
                if not _is_own(point, point["files"], report, memory)
                if not paths or point["event"] == event or any(map(wanted, point["files"]))
            ),
            commands_left_out=no_commands,
            notes=tuple(report["advice"]),
        )
        due = [(row, keys) for row, keys in _due(report, memory) if wanted(_subject(row))]
        lost = tuple(file for file in _lost(report, folder, event) if wanted(file.path))
        if not (due or report["undone_refs"] or any(point["undone"] for point in points)):
            return _carry_out(saves, replace(plan, files=lost), [], confirm, on_saved)
        source = Source(self, plan.id)
        planned = list(_plan_files(due, source, Survivor(folder), checkout))
        listed = {file.path for file, _ in planned}
        plan = replace(plan, files=tuple(file for file in lost if file.path not in listed))
        if not paths:
            plan = _with_refs(plan, report, source.listing)

        def bring_commits(repository: SurvivingRepository) -> None:
            if plan.new_repository:
                repository.create()
            repository.take(source.pack(repository.lacking(source.listing)[1]), dict(plan.refs))

        dropped = [point_key(point) for point in points if point["undone"] and point["commits"]]
        refs = RefEdits({name: ("", id) for name, id in plan.refs}, dropped, bring_commits)
        return _carry_out(saves, plan, planned, confirm, on_saved, refs)

    def revert(
        self,
        save: str,
        *,
        confirm: Callable[[Undo], bool] = lambda _: True,
        on_saved: Callable[[str], object] = lambda _: None,
    ) -> Undo:
        """Reverse what was saved under this id, keeping later edits. It can be reversed in turn."""
        saves = Saves()
        saved = saves.get(save)
        plan, planned = Undo(folder=Path(saved.folder)), Planned()
        if not plan.folder.is_dir():
            raise BadInputError(f"{plan.folder} is gone. Move it back first.", reason="NO_FOLDER")
        survivor = Survivor(plan.folder)
        Memory(saves, plan.folder, again=False)  # sweeps up after a kill
        for path, file in saved.files.items():
            if saved.finished and not file.written:
                continue
            try:
                now, written = survivor.side(path), saves.side(saved, file.new)
                side, conflict = merged(written, now, saves.side(saved, file.old))
                if side is None or conflict:
                    raise BlockedError("it has changed since, in a way that cannot be merged")
            except BlockedError as error:
                planned.append((UndoneFile(path=path, action="skipped", reason=str(error)), None))
                continue
            if side != now:
                action = "reverted" if now[1] == written[1] else "merged"
                row = UndoneFile(path=path, action=action if side[0] else "removed")
                planned.append(_with_edit(row, Edit(path, now, side)))
        refs = {}
        try:
            present = SurvivingRepository(plan.folder).refs(_REFS) if saved.refs else {}
            refs = {n: (b, a) for n, (a, b) in saved.refs.items() if present.get(n, "") == b}
        except ReplayboxError as error:
            plan = replace(plan, commits_left_out=str(error))
        plan = replace(plan, refs=tuple((name, new) for name, (_, new) in refs.items()))
        done = _carry_out(saves, plan, planned, confirm, on_saved, RefEdits(refs), saved.id)
        if done.applied:
            for name in reversed(saved.new_folders):
                survivor.remove_if_empty(name)
        return done

    def _why_no_commands(self, options: Mapping[str, Any]) -> str:
        if options.get("no_bash"):
            return "--no-bash was given."
        failed = (c.detail for c in self.checks() if (c.name, c.status) == ("docker", "failed"))
        return next(failed, "")

    def _replay_checkout(
        self, folder: Path, private: Sequence[Path], options: Row, scans: int = _SCANS
    ) -> tuple[Checkout, Row]:
        try:
            checkout = Checkout(folder, private)
            job = self._replayed(baseline=checkout.tree, **options)
        except BadInputError as error:
            if error.reason != "UNREADABLE" or scans == 1:
                raise
            return self._replay_checkout(folder, private, options, scans - 1)
        if job.state == "halted":
            raise ReplayboxError(
                f"Halted at event {job.halt_event}: {job.cause}\nNothing was changed. To work "
                "round halts, drop --on-halt, --strict and --strict-reads.",
                reason="HALTED",
            )
        if job.state != "complete":
            raise ReplayboxError(f"Recovery {job.id} was {job.state}. Nothing was changed.")
        return checkout, self.report(job.id)


def _subject(row: Row) -> str:
    """The file that a row is about. A side that cannot be merged into it is put beside it."""
    path: str = row["path"]
    return path.removesuffix(f".before-{row['event']}") if row["action"] == "conflict" else path


def _causes(report: Row) -> Iterator[tuple[Row, list[Row]]]:
    """Each undone file, and the restore points that have a part in it."""
    numbered = {point["event"]: point for point in report["restore_points"]}
    events: dict[str, set[int]] = {}
    for point in filter(lambda point: point["undone"], numbered.values()):
        for path in point["files"]:
            events.setdefault(path, set()).add(point["event"])
    for row in report["undone_files"]:
        yield row, [numbered[n] for n in sorted(events.get(row["path"], set()) | {row["event"]})]


def _due(report: Row, memory: Memory) -> Iterator[tuple[Row, list[str]]]:
    for row, points in _causes(report):
        path, keys = row["path"], list(map(point_key, points))
        if any(
            (key, path) not in memory.done and not _is_own(point, [path], report, memory)
            for key, point in zip(keys, points, strict=True)
        ):
            yield row, keys


def _is_own(point: Row, paths: Sequence[str], report: Row, memory: Memory) -> bool:
    """To the replay, an earlier undo looks like one more change that no logged call made."""
    unlogged = point["event"] == report["events"]["total"]
    return bool(unlogged and paths and memory.as_written.issuperset(paths))


def _undone_twice(report: Row, memory: Memory) -> list[int]:
    """The points that would be merged again, along with a new one, into a file that has them."""
    due = {row["path"] for row, _ in _due(report, memory)}
    return [
        point["event"]
        for row, points in _causes(report)
        for point in points
        if row["path"] in due and (point_key(point), row["path"]) in memory.done
    ]


def _lost(report: Row, folder: Path, event: int | None) -> Iterable[UndoneFile]:
    lost = {}
    for point in report["restore_points"]:
        if point["verdict"] == "accident" if event is None else point["event"] == event:
            for path in point["files"]:
                row = report["files"].get(path, {})
                if row.get("verdict") == "missing" and not os.path.lexists(folder / path):
                    lost[path] = UndoneFile(
                        path=path,
                        action="lost",
                        event=point["event"],
                        verdict="missing",
                        reason=row["reason"],
                    )
    return lost.values()


def _plan_files(
    due: Sequence[tuple[Row, list[str]]], source: Source, survivor: Survivor, checkout: Checkout
) -> Iterator[tuple[UndoneFile, Edit | None]]:
    listed = {os.fsdecode(file.path): file for file in source.listing.files}
    held = [listed[row["path"]] for row, _ in due if row["path"] in listed]
    contents = source.contents([file for file in held if file.mode])
    for row, keys in due:
        file = UndoneFile(path=row["path"], action=row["action"], event=row["event"])
        new = NO_FILE
        if (entry := listed.get(file.path)) is not None:
            file = replace(file, verdict=entry.verdict, reason=entry.reason)
            if not entry.mode and file.action != "removed":
                if file.path not in checkout.not_read:  # as a large file in Git LFS is not
                    yield replace(file, action="lost"), None
                continue
            new = (entry.mode, next(contents)) if entry.mode else NO_FILE
        try:
            old = survivor.side(file.path)
            if git_side(old) == git_side(new):
                continue
            checkout.require_unchanged(file.path)
        except BlockedError as error:
            yield replace(file, action="skipped", reason=str(error)), None
            continue
        edit = Edit(file.path, old, with_permissions(old, new), keys)
        if _subject(row) != file.path:
            file = replace(file, path=_subject(row), aside=file.path)
        yield _with_edit(file, edit)


def _with_edit(file: UndoneFile, edit: Edit) -> tuple[UndoneFile, Edit]:
    from replaybox.core.patches import file_patch  # slow to import

    return replace(file, patch=file_patch(edit.path, git_side(edit.old), git_side(edit.new))), edit


def _with_refs(plan: Undo, report: Row, listing: "ListRestorableResponse") -> Undo:
    wanted = {ref["name"]: ref["id"] for ref in report["undone_refs"]}
    if not os.path.lexists(plan.folder / ".git"):
        event = next((p["event"] for p in report["restore_points"] if p["undone"]), 0)
        every = {f"{_REFS}{event}/{os.fsdecode(ref.name)}": ref.object_id for ref in listing.refs}
        refs = tuple((wanted or every).items())
        return replace(plan, refs=refs, new_repository=bool(refs))
    try:
        present = SurvivingRepository(plan.folder).refs(_REFS) if wanted else {}
    except ReplayboxError as error:
        return replace(plan, commits_left_out=str(error))
    refs = tuple(
        (f"{name}-{id[:12]}" if name in present else name, id)
        for name, id in wanted.items()
        if id not in present.values()
    )
    return replace(plan, refs=refs)


def _carry_out(
    saves: Saves,
    plan: Undo,
    planned: Planned,
    confirm: Callable[[Undo], bool],
    on_saved: Callable[[str], object],
    refs: RefEdits | None = None,
    reverts: str = "",
) -> Undo:
    unplanned = plan.files
    plan = replace(plan, files=(*(file for file, _ in planned), *unplanned))
    if not confirm(plan):
        return plan
    if not plan.has_changes:
        return replace(plan, applied=True)
    edits = [edit for _, edit in planned if edit]
    applied = apply_edits(saves, plan.folder, edits, refs=refs, reverts=reverts, on_saved=on_saved)
    obstacles = applied.obstacles
    if applied.refs_left_out:
        plan = replace(plan, refs=(), commits_left_out=applied.refs_left_out)
    files = (
        replace(file, action="skipped", reason=obstacles[edit.path], aside="", patch=b"")
        if edit and edit.path in obstacles
        else file
        for file, edit in planned
    )
    return replace(plan, applied=True, save=applied.save, files=(*files, *unplanned))
