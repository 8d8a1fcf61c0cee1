"""ArchiveService."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import grpc

from replaybox.api import requests
from replaybox.api.calls import Calls
from replaybox.api.limits import LIMITS, or_raise, within
from replaybox.core.errors import BadInputError
from replaybox.core.objects import bytes_of
from replaybox.jobs.inputs import require
from replaybox.store.archive import ArchiveRows, Edition
from replaybox.store.scrub import checked_editions
from replaybox.v1 import archive_pb2 as pb
from replaybox.v1 import archive_pb2_grpc, blobs_pb2

if TYPE_CHECKING:
    from replaybox.jobs.service import Service

_BYTES_A_MESSAGE = 128 << 10


def register(server: grpc.Server, call: Calls, service: "Service") -> str:
    """Add the service to `server`, and return its full name."""
    archive_pb2_grpc.add_ArchiveServiceServicer_to_server(ArchiveService(call, service), server)
    return "replaybox.v1.ArchiveService"


class ArchiveService(archive_pb2_grpc.ArchiveServiceServicer):
    def __init__(self, call: Calls, service: "Service") -> None:
        self._call = call
        self._service = service

    def ListArchivedFiles(
        self, request: pb.ListArchivedFilesRequest, context: grpc.ServicerContext
    ) -> Iterator[pb.ListArchivedFilesResponse]:
        with self._call(context) as owner:
            store = self._service.store
            if request.with_content:  # a reader, whose reads are checked
                editions = ArchiveRows(store.database, owner).editions()
            else:
                editions = checked_editions(store, owner)
            if roots := requests.roots(request.source_roots):
                sessions = self._service.archive(owner, context.is_active).sessions_of(roots)
                editions = [each for each in editions if each.session in sessions]
            page, size = pb.ListArchivedFilesResponse(), 0
            for edition in editions:
                file = _file(edition)
                if request.with_content:
                    file.content.CopyFrom(_content(edition.chunks))
                page.files.append(file)
                if (size := size + file.ByteSize()) >= _BYTES_A_MESSAGE:
                    yield page
                    page, size = pb.ListArchivedFilesResponse(), 0
            if size:
                yield page

    def ReadArchivedChunk(
        self, request: pb.ReadArchivedChunkRequest, context: grpc.ServicerContext
    ) -> pb.ReadArchivedChunkResponse:
        with self._call(context) as owner:
            uploads, (digest, _) = self._service.store.uploads, requests.digest(request.digest)
            if not (found := uploads.find(owner, [digest])):
                raise BadInputError("No such chunk is stored. List again.", reason="BLOBS_MISSING")
            with uploads.open([found[digest]]) as stream:
                return pb.ReadArchivedChunkResponse(data=stream.read())

    def ArchiveFiles(
        self, request: pb.ArchiveFilesRequest, context: grpc.ServicerContext
    ) -> pb.ArchiveFilesResponse:
        with self._call(context) as owner:
            files = list(map(requests.manifest_entry, request.entries))
            if any(file.kind != "file" for file in files):
                raise BadInputError("Only regular files can be archived.", reason="BAD_MANIFEST")
            sent = [Edition.of(file.path, file.chunks, file.mtime_ns) for file in files]
            most, advice = self._service.settings.max_upload_bytes, or_raise("max_upload_bytes")
            within(sum(each.size for each in sent), most, "Bytes in the files", advice)
            require(self._service.store.uploads, owner, [c for each in sent for c in each.chunks])
            added = self._service.archive(owner, context.is_active).add(sent)
            self._service.indexer.arrived(owner)
            return pb.ArchiveFilesResponse(
                files=added.files, size_bytes=added.size, rewritten_files=added.rewritten
            )

    def SelectArchivedLogs(
        self, request: pb.SelectArchivedLogsRequest, context: grpc.ServicerContext
    ) -> pb.SelectArchivedLogsResponse:
        with self._call(context) as owner:
            roots = requests.roots(request.source_roots)
            found = self._service.archive(owner, context.is_active).select(roots)
            manifest = blobs_pb2.Manifest()
            for name, edition in sorted(found.items()):
                manifest.entries.add(path=bytes_of(name), content=_content(edition.chunks))
            data = manifest.SerializeToString()
            chunks = self._service.store.uploads.add_bytes(owner, data, LIMITS.chunk_bytes)
            reply = pb.SelectArchivedLogsResponse(logs=_content(chunks))
            reply.archive_time.FromNanoseconds(max(each.created for each in found.values()))
            return reply

    def PruneArchive(
        self, request: pb.PruneArchiveRequest, context: grpc.ServicerContext
    ) -> pb.PruneArchiveResponse:
        with self._call(context) as owner:
            if not request.everything and not request.HasField("before"):
                raise BadInputError("Say what to prune: give a time, or everything.")
            archive = self._service.archive(owner, context.is_active)
            old = archive.older(None if request.everything else requests.seconds(request.before))
            if not request.dry_run:
                archive.delete(old)
            return pb.PruneArchiveResponse(
                sessions=len({each.session for each in old}),
                files=len(old),
                size_bytes=sum(each.size for each in old),
            )


def _file(edition: Edition) -> pb.ArchivedFile:
    file = pb.ArchivedFile(
        path=edition.path,
        session=edition.session,
        size_bytes=edition.size,
        sent_size_bytes=edition.sent_size,
        sent_mtime_ns=edition.sent_mtime,
    )
    file.archive_time.FromNanoseconds(edition.created)
    return file


def _content(chunks: list[tuple[str, int]]) -> blobs_pb2.File:
    return blobs_pb2.File(chunks=(blobs_pb2.Digest(hash=h, size_bytes=n) for h, n in chunks))
