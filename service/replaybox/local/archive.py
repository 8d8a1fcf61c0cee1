"""This machine's archive, read without hosting the service, which takes longer than an answer."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, TypeVar

from replaybox.archive.archive import Archive
from replaybox.archive.queries import Filter
from replaybox.core.errors import ReplayboxError
from replaybox.core.sessions import Session, SessionEvent, SessionStats, read_ending
from replaybox.local.paths import read_project
from replaybox.settings import load_settings
from replaybox.store.errors import StoreError
from replaybox.store.store import open_configured
from replaybox.store.tokens import LOCAL_CALLER

if TYPE_CHECKING:
    from replaybox.logs.discover import Archived

T = TypeVar("T")


class LocalArchive:
    """Each question is answered as the `Client`'s of the same name."""

    def __init__(self) -> None:
        self._settings = load_settings()
        self.home = self._settings.home

    def sessions(
        self,
        *,
        project: str = "",
        ending: str = "",
        since: datetime | None = None,
        tag: str = "",
        limit: int = 0,
    ) -> list[Session]:
        return self._ask(lambda a: a.sessions(_filter(a, project, ending, since, tag), limit, 0))

    def session(self, id: str) -> Session:
        return self._ask(lambda archive: archive.session(id))

    def search(
        self,
        query: str,
        *,
        tool: str,
        project: str,
        ending: str,
        since: datetime | None,
        tag: str,
        limit: int,
    ) -> list[SessionEvent]:
        return self._ask(
            lambda a: a.search(query, _filter(a, project, ending, since, tag), tool, limit, 0)
        )

    def session_stats(
        self, *, project: str, ending: str, since: datetime | None, tag: str
    ) -> SessionStats:
        from replaybox.local.user import zone_hint

        return self._ask(lambda a: a.stats(_filter(a, project, ending, since, tag), zone_hint()))

    def index(self) -> None:
        """Do now what the next question would wait for. If that fails, the question says why."""
        with suppress(StoreError):
            self._ask(lambda archive: archive.index())

    @contextmanager
    def files(self, *, wanted: bool) -> Iterator[list["Archived"]]:
        """Oldest first. Their bytes are read when asked for. It makes no store."""
        exists = self._settings.database_url or os.path.exists(self.home / "store.db")
        if not (wanted and exists):
            yield []
            return
        from replaybox.archive.files import Files

        with ExitStack() as stack:
            try:
                store = stack.enter_context(closing(open_configured(self._settings)))
                found = Files(store, LOCAL_CALLER).archived()
            except ReplayboxError as error:
                advice = f"{error}\nTo read no archive, add --no-archive."
                raise type(error)(advice, reason=error.reason) from error
            yield found

    def _ask(self, question: Callable[[Archive], T]) -> T:
        with closing(open_configured(self._settings)) as store:
            return question(Archive(store, self._settings, LOCAL_CALLER, lambda: True))


def _filter(
    archive: Archive, project: str, ending: str, since: datetime | None, tag: str
) -> Filter:
    seconds = since.timestamp() if since else 0.0
    return archive.filter(read_project(project), read_ending(ending), seconds, tag)
