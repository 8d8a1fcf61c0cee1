"""Adds a recovery's files and commits to a folder that survived."""

import hashlib
import io
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from replaybox.client._calls import RecoveryCalls
from replaybox.client._download import PieceReader
from replaybox.client._restore_files import BACKUPS, BlockedError, Survivor, git_mode
from replaybox.client._restore_git import SurvivingRepository
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.local.errors import writing
from replaybox.local.files import new_file
from replaybox.local.paths import StrPath, local_path

if TYPE_CHECKING:
    from replaybox.v1.restore_pb2 import ListRestorableResponse, RestorableFile

_DIGESTS = 20_000  # in one request


@dataclass(frozen=True, kw_only=True)
class RestoredFile:
    path: str
    action: str
    """add, replace, keep (it differs), same, blocked, or lost (neither side has it)."""
    verdict: str
    reason: str
    """Why it has that verdict."""
    obstacle: str = ""
    """Why it is blocked."""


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


class RestoreCalls(RecoveryCalls):
    def restore(
        self,
        id: str,
        into: StrPath,
        *,
        overwrite: bool = False,
        patch: StrPath | None = None,
        confirm: Callable[[Restoration], bool] = lambda _: True,
    ) -> Restoration:
        """Add the files and commits that `into` lacks, if `confirm` accepts the preview.

        With `overwrite`, files that differ are backed up and replaced. With `patch`, nothing is
        done but to write that new file, which covers both the absent and the differing files.
        """
        folder = local_path(into).resolve()
        if not os.path.isdir(folder):
            raise BadInputError(
                f"{folder} is not a folder. Name what survived of the project; if nothing did, "
                "use `replaybox download ID --target DIR`.",
                reason="NO_FOLDER",
            )
        source, survivor = _Source(self, id), Survivor(folder)
        listing = source.listing
        files = [_judge(survivor, file, overwrite or patch is not None) for file in listing.files]
        plan = Restoration(id=listing.id, into=folder, files=tuple(files))
        due = [n for n, file in enumerate(files) if file.action in ("add", "replace")]
        contents = zip(due, source.contents([listing.files[n] for n in due]), strict=True)
        if patch is not None:
            from replaybox.core.patches import file_patch  # slow to import

            with new_file(local_path(patch), replace=False) as out, writing(patch):
                for n, data in contents:
                    path = files[n].path
                    old = survivor.read(path) if files[n].action == "replace" else (0, b"")
                    out.write(file_patch(path, old, (git_mode(listing.files[n].mode), data)))
            return plan

        plan, have = _with_commits(plan, listing)
        if not confirm(plan):
            return plan
        for n, data in contents:
            file = files[n]
            try:
                survivor.write(
                    file.path, listing.files[n].mode, data, replace=file.action == "replace"
                )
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


class _Source:
    """The server's side, which is checked as it arrives."""

    def __init__(self, client: RecoveryCalls, id: str) -> None:
        from replaybox.v1 import restore_pb2, restore_pb2_grpc

        self._pb, self._connection = restore_pb2, client._connection
        self._stub = client._stub(restore_pb2_grpc.RestoreServiceStub)

        def fetch() -> "ListRestorableResponse":
            whole = restore_pb2.ListRestorableResponse()
            for page in self._stub.ListRestorable(restore_pb2.ListRestorableRequest(id=id)):
                whole.MergeFrom(page)
            return whole

        self.listing = self._connection.retry(fetch)

    def contents(self, files: Sequence["RestorableFile"]) -> Iterator[bytes]:
        for start in range(0, len(files), _DIGESTS):
            batch = files[start : start + _DIGESTS]
            digests = [file.digest for file in batch if not stat.S_ISLNK(file.mode)]
            request = self._pb.ReadFilesRequest(id=self.listing.id, digests=digests)
            stream = io.BufferedReader(PieceReader(self._pieces(self._stub.ReadFiles, request)))
            for file in batch:
                if stat.S_ISLNK(file.mode):
                    yield file.link_target
                elif hashlib.sha256(data := stream.read(file.size)).hexdigest() == file.digest:
                    yield data
                else:
                    raise ReplayboxError(
                        f"{os.fsdecode(file.path)} arrived damaged. Restore again.",
                        reason="BAD_ARCHIVE",
                    )
            stream.read()  # the call's status comes last

    def pack(self, have: Sequence[str]) -> Iterator[bytes]:
        request = self._pb.ReadPackRequest(id=self.listing.id, have_ids=have)
        return self._pieces(self._stub.ReadPack, request)

    def _pieces(self, method: Callable[[Any], Any], request: Any) -> Iterator[bytes]:
        for piece in self._connection.stream(lambda: method(request)):
            request.offset += len(piece.data)
            yield piece.data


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
