"""The calls on the archive and its sessions."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Literal, TypeVar

import msgspec
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import Message

from replaybox.client import _archive
from replaybox.client._archive import ArchiveSize, ArchiveStatus, Synced
from replaybox.client._calls import RecoveryCalls, _ignore
from replaybox.client._snapshots_calls import store_home
from replaybox.client._snapshots_send import send
from replaybox.client._values import Progress
from replaybox.core.errors import BadInputError
from replaybox.core.sessions import Session, SessionEvent, SessionStats, read_ending
from replaybox.display.facts import Format, format_of
from replaybox.local import user
from replaybox.local.errors import writing
from replaybox.local.files import new_file
from replaybox.local.logs import log_folders
from replaybox.local.paths import StrPath, claude_folder, local_path, read_project
from replaybox.v1 import archive_pb2
from replaybox.v1 import sessions_pb2 as pb
from replaybox.v1.sessions_pb2_grpc import SessionServiceStub

T = TypeVar("T")

_MOST = 2**32 - 1


class SessionCalls(RecoveryCalls):
    """An `id` is a session's id, a unique prefix, its name or "latest". `project` is an absolute
    path, or else any part of one. These calls have no deadline, since the first may read the whole
    archive.
    """

    def sync(
        self,
        *,
        claude_dir: StrPath | None = None,
        logs_dirs: Sequence[StrPath] = (),
        on_progress: Callable[[Progress], None] = _ignore,
        snapshots: bool = True,
        send_ignored: bool = False,
    ) -> Synced:
        """Archive what is new of this machine's logs, saved output and backups.

        A server then gets the new `snapshots`, with the files that git ignores if `send_ignored`.
        """
        claude, folders = log_folders(claude_dir, logs_dirs)
        done = _archive.sync(self._connection, claude, folders, on_progress)
        if not (snapshots and self._address):
            return done
        count, faults = send(self._connection, store_home(), with_ignored=send_ignored)
        return replace(done, snapshots=count, unsent=tuple(faults))

    def archive_status(
        self, *, claude_dir: StrPath | None = None, logs_dirs: Sequence[StrPath] = ()
    ) -> ArchiveStatus:
        folders = list(map(local_path, logs_dirs))
        local = _archive.everything(claude_folder(claude_dir), folders)
        return _archive.status(self._connection, local)

    def prune(self, before: datetime | Literal["all"], *, dry_run: bool = False) -> ArchiveSize:
        """Delete the sessions that were last active before then, for good."""
        request = archive_pb2.PruneArchiveRequest(dry_run=dry_run)
        if before == "all":
            request.everything = True
        else:
            request.before.FromDatetime(before.astimezone(UTC))
        return _archive.prune(self._connection, request)

    def sessions(
        self,
        *,
        project: str = "",
        ending: str = "",
        since: datetime | None = None,
        tag: str = "",
        limit: int = 0,
        offset: int = 0,
    ) -> list[Session]:
        """The last to be active first. A limit of 0 gives all."""
        wanted = _filter(project, ending, since, tag)
        request = pb.ListSessionsRequest(filter=wanted, limit=_count(limit), offset=_count(offset))
        pages = self._connection.retry(lambda: list(self._sessions.ListSessions(request)))
        return [_value(each, Session) for page in pages for each in page.sessions]

    def session(self, id: str) -> Session:
        """With its outline."""
        request = pb.GetSessionRequest(id=id)
        found = self._connection.retry(lambda: self._sessions.GetSession(request))
        return _value(found.session, Session)

    def events(
        self, id: str, *, start: int = 0, limit: int = 0, max_characters: int = 0
    ) -> Iterator[SessionEvent]:
        """Oldest first, from number `start`. A limit of 0 is none."""
        request = pb.ListSessionEventsRequest(
            id=id, start=_count(start), limit=_count(limit), max_characters=_count(max_characters)
        )
        for page in self._connection.stream(lambda: self._sessions.ListSessionEvents(request)):
            request.id, request.start = page.events[0].session, page.events[-1].number + 1
            yield from (_value(each, SessionEvent) for each in page.events)
            if limit:
                request.limit -= len(page.events)
                if not request.limit:
                    return

    def search(
        self,
        query: str = "",
        *,
        tool: str = "",
        project: str = "",
        ending: str = "",
        since: datetime | None = None,
        tag: str = "",
        limit: int = 20,
        offset: int = 0,
    ) -> list[SessionEvent]:
        """The events that hold every term, the best first, each with the text around a match.

        With no query, those that pass the filters, the newest first.
        """
        request = pb.SearchSessionsRequest(
            query=query,
            filter=_filter(project, ending, since, tag),
            tool=tool,
            limit=_count(limit),
            offset=_count(offset),
        )
        found = self._connection.retry(lambda: self._sessions.SearchSessions(request))
        return [_value(each, SessionEvent) for each in found.events]

    def session_stats(
        self, *, project: str = "", ending: str = "", since: datetime | None = None, tag: str = ""
    ) -> SessionStats:
        wanted = _filter(project, ending, since, tag)
        request = pb.GetSessionStatsRequest(filter=wanted, time_zone=user.zone_hint())
        found = self._connection.retry(lambda: self._sessions.GetSessionStats(request))
        return _value(found.stats, SessionStats)

    def update_session(
        self,
        id: str,
        *,
        add_tags: Iterable[str] = (),
        remove_tags: Iterable[str] = (),
        note: str | None = None,
        name: str | None = None,
        clear_tags: bool = False,
    ) -> Session:
        """Tags are cleared before any is added. An empty name removes the one that was given."""
        if isinstance(add_tags, str) or isinstance(remove_tags, str):
            raise TypeError("add_tags and remove_tags are lists")
        request = pb.UpdateSessionRequest(
            id=id,
            add_tags=add_tags,
            remove_tags=remove_tags,
            note=note,
            name=name,
            clear_tags=clear_tags,
        )
        found = self._connection.retry(lambda: self._sessions.UpdateSession(request))
        unnamed = request.name.strip() and not found.session.name
        if unnamed or (clear_tags and len(found.session.tags) > len(request.add_tags)):
            raise BadInputError("This server is too old to name a session or clear its tags.")
        return _value(found.session, Session)

    def brief(self, id: str) -> str:
        """A note from which a person or a model can take up the session's work."""
        from replaybox.display.transcripts import brief

        return brief(self.session(id))

    def export_session(self, id: str, format: Format) -> Iterator[str]:
        """The whole session as one document, in pieces."""
        from replaybox.display.transcripts import FORMATS

        if format not in FORMATS:
            raise TypeError('format is "html", "json" or "md"')
        session = self.session(id)
        return FORMATS[format](session, self.events(session.id))

    def save_session(self, id: str, output: StrPath, format: Format | None = None) -> None:
        """Export to a new file, by default in the format that its name ends in, or else "md"."""
        path = local_path(output)
        pieces = self.export_session(id, format or format_of(path))
        with new_file(path, replace=False) as file, writing(path):
            file.writelines(map(str.encode, pieces))

    @property
    def _sessions(self) -> SessionServiceStub:
        return self._stub(SessionServiceStub)


def _filter(project: str, ending: str, since: datetime | None, tag: str) -> pb.SessionFilter:
    wanted = pb.SessionFilter(project=read_project(project), ending=read_ending(ending), tag=tag)
    if since:
        wanted.since.FromDatetime(since.astimezone(UTC))
    return wanted


def _count(number: int) -> int:
    if number < 0:
        raise BadInputError(f"{number} is negative. Count from 0.")
    return min(number, _MOST)


def _value(message: Message, kind: type[T]) -> T:
    fields = MessageToDict(
        message, preserving_proto_field_name=True, always_print_fields_with_no_presence=True
    )
    fields = msgspec.to_builtins(fields, order="deterministic")  # maps arrive in any order
    return msgspec.convert(fields, kind, strict=False)  # JSON spells 64-bit numbers as strings
