"""RestoreService."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from typing import TYPE_CHECKING

import grpc

from replaybox.api.calls import Calls
from replaybox.core.errors import BadInputError
from replaybox.core.objects import bytes_of
from replaybox.core.tree import Entry, Tree, subtree
from replaybox.jobs.model import sendable
from replaybox.jobs.outputs import source_tree
from replaybox.jobs.tarball import pieces
from replaybox.store.manifests import Manifests
from replaybox.v1 import restore_pb2 as pb
from replaybox.v1 import restore_pb2_grpc

if TYPE_CHECKING:
    from replaybox.jobs.past import Past
    from replaybox.jobs.service import Service

_PAGE = 200  # so many of the longest rows still fit in a message
_TEXT = 1000


def register(server: grpc.Server, call: Calls, service: "Service") -> str:
    """Add the service to `server`, and return its full name."""
    restore_pb2_grpc.add_RestoreServiceServicer_to_server(RestoreService(call, service), server)
    return "replaybox.v1.RestoreService"


class RestoreService(restore_pb2_grpc.RestoreServiceServicer):
    def __init__(self, call: Calls, service: "Service") -> None:
        self._call = call
        self._service = service

    def ListRestorable(
        self, request: pb.ListRestorableRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ListRestorableResponse]:
        with self._result(context, request.id) as (past, tree):
            yield pb.ListRestorableResponse(id=past.recovery.job.id)
            rows = _rows(past, tree, self._last_tree(past) if request.with_last else tree)
            for page in rows:
                for more in islice(rows, _PAGE - 1):
                    page.MergeFrom(more)
                page.id = past.recovery.job.id
                yield page

    def ReadFiles(
        self, request: pb.ReadFilesRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ReadFilesResponse]:
        with self._result(context, request.id, request.offset) as (past, tree):
            held = {entry.digest for entry in tree.values() if entry.kind == "file"}
            if not held.issuperset(request.digests):
                held.update(e.digest for e in self._last_tree(past).values() if e.kind == "file")
            if not held.issuperset(request.digests):
                raise BadInputError(
                    "A file that was asked for is not in the result, which may have changed. "
                    "List it again."
                )
            for piece in pieces(map(past.content.get, request.digests), request.offset):
                yield pb.ReadFilesResponse(data=piece)

    def ReadPack(
        self, request: pb.ReadPackRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ReadPackResponse]:
        with self._result(context, request.id, request.offset) as (past, tree):
            from replaybox.git.packs import pack, repository_of

            parts = pack(repository_of(tree, past.content), request.have_ids)
            for piece in pieces(parts, request.offset):
                yield pb.ReadPackResponse(data=piece)

    def _last_tree(self, past: "Past") -> Tree:
        recovery = past.recovery
        manifest, root = source_tree(self._service.store, recovery, recovery.job.checkpoints)
        tree = Manifests(past.content).load(manifest)
        return tree if root is None else subtree(tree, root)

    @contextmanager
    def _result(
        self, context: grpc.ServicerContext, id: str, offset: int = 0
    ) -> Iterator[tuple["Past", Tree]]:
        with self._call(context) as owner:
            from replaybox.jobs.past import open_past  # slow to import

            with open_past(self._service, owner, id) as past:
                if offset < 0:
                    raise BadInputError(f"Offset {offset} is negative.", reason="BAD_OFFSET")
                manifest, _ = source_tree(self._service.store, past.recovery, 0)
                yield past, Manifests(past.content).load(manifest)


def _described(entry: Entry | None) -> pb.RestorableFile:
    if entry is None or entry.kind == "dir":
        return pb.RestorableFile()
    return pb.RestorableFile(
        mode=entry.mode | (stat.S_IFLNK if entry.kind == "link" else stat.S_IFREG),
        size=entry.size,
        digest=entry.digest,
        link_target=bytes_of(entry.target),
    )


def _rows(past: "Past", tree: Tree, last: Tree) -> Iterator[pb.ListRestorableResponse]:
    from replaybox.git.packs import named_tips, repository_of

    judged = past.report["files"]
    missing = {path for path, row in judged.items() if row["verdict"] == "missing"}
    for path in sorted(tree.keys() | missing):
        entry, parts = tree.get(path), path.split("/")
        if parts[-1] == ".git" and parts[:-1] and ".git" not in parts[:-1]:
            yield pb.ListRestorableResponse(nested_repositories=[bytes_of("/".join(parts[:-1]))])
        if ".git" in parts or (entry and entry.kind == "dir"):
            continue
        row = judged.get(path, {"verdict": "doubtful", "reason": "The report does not list it."})
        file = _described(entry)
        if entry and (before := _described(last.get(path))) != file:
            file.last.CopyFrom(before)
        file.path, file.verdict = bytes_of(path), row["verdict"]
        file.reason = sendable(row["reason"], _TEXT)
        yield pb.ListRestorableResponse(files=[file])

    repository = repository_of(tree, past.content)
    tips, current = named_tips(repository), repository.branch().removeprefix("refs/") or "HEAD"
    for name, value in tips.items():
        ref = pb.RestorableRef(
            name=bytes_of(name),
            object_id=value,
            commit_id=repository.peel(value),
            current=name == current,
        )
        yield pb.ListRestorableResponse(refs=[ref])
    verdicts = {row["id"]: row["verdict"] for row in past.report["commits"]}
    for name in repository.ancestry(map(repository.peel, tips.values())):
        commit = repository.commit(name)
        assert commit
        listed = pb.RestorableCommit(
            id=name,
            parent_ids=commit.parents,
            subject=sendable(commit.subject, _TEXT),
            verdict=verdicts.get(name, ""),
        )
        yield pb.ListRestorableResponse(commits=[listed])
