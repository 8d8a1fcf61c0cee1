"""One caller's archive, with an index that catches up before each answer."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from replaybox.archive import queries
from replaybox.archive.index import (
    MOST_CHARACTERS,
    ChangedError,
    Index,
    discard,
    index_path,
    locked,
    opened,
)
from replaybox.archive.queries import Filter
from replaybox.archive.search import search
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.core.sessions import ENDINGS, LONGEST_NAME, Session, SessionEvent, SessionStats
from replaybox.core.text import normalized, terms_of, visible
from replaybox.settings import Settings
from replaybox.store.archive import ArchiveRows, Edition, archive_owners
from replaybox.store.errors import StoreError, damaged
from replaybox.store.store import Store

if TYPE_CHECKING:  # what reads logs is slow to import, and most questions need none of it
    from replaybox.archive.files import Added, Files

T = TypeVar("T")

_SLICE_SECONDS = 2.0  # of catching up; then it is committed, and other calls get a turn
_TRIES = 5
_LONGEST_NOTE = 4000


def _steadily(work: Callable[[], T]) -> T:
    """Run `work` again if what it had listed was replaced under it."""
    for _ in range(_TRIES):
        with suppress(ChangedError):
            return work()
    raise damaged("the archive names bytes that are not stored")


class Archive:
    def __init__(
        self, store: Store, settings: Settings, owner: str, wanted: Callable[[], bool]
    ) -> None:
        """Long work ends once `wanted` is false."""
        self._store, self._settings, self._owner, self._wanted = store, settings, owner, wanted
        self._rows = ArchiveRows(store.database, owner)
        self._path = index_path(settings.home / "index", owner)

    @cached_property
    def files(self) -> "Files":
        from replaybox.archive.files import Files

        return Files(self._store, self._owner)

    def add(self, sent: Sequence[Edition]) -> "Added":
        added = _steadily(lambda: self.files.add(sent))

        def read_again() -> None:
            from replaybox.archive.indexing import forget

            with opened(self._path) as index:
                forget(index, added.resent)

        if added.resent and self._path.exists():
            _steadily(read_again)
        return added

    def select(self, roots: Sequence[str]) -> dict[str, Edition]:
        return _steadily(lambda: self.files.select(roots))

    def sessions_of(self, roots: Sequence[str]) -> set[str]:
        try:
            return {edition.session for edition in self.select(roots).values()}
        except BadInputError as error:
            if error.reason != "NO_LOGS":
                raise
            return set()
        except StoreError as error:
            if not error.fault:
                raise
            # It may be another project's log. The client reads round damage, and names it.
            return {edition.session for edition in self._rows.editions()}

    def filter(self, project: str, ending: str, since: float, tag: str) -> Filter:
        if ending not in ("", *ENDINGS):
            raise BadInputError(f"{ending[:40]!r} is no ending. Use one of {', '.join(ENDINGS)}.")
        if not tag:
            return Filter(project, ending, since)
        among = [id for id, tags in self._rows.tags().items() if _tag(tag) in tags]
        return Filter(project, ending, since, among)

    def sessions(self, wanted: Filter, limit: int, offset: int) -> list[Session]:
        found = self._ask(lambda index: queries.sessions(index, wanted, limit, offset))
        return self._marked(found)

    def session(self, typed: str) -> Session:
        def look(index: Index) -> Session:
            found = queries.session(index, typed, self._rows.names())
            outline = replace(queries.outline(index, found.id), note=self._rows.note(found.id))
            return replace(found, outline=outline)

        return self._marked([self._ask(look)])[0]

    def _marked(self, sessions: Sequence[Session]) -> list[Session]:
        tags, names = self._rows.tags(), self._rows.names()
        return [
            replace(each, tags=tuple(tags.get(each.id, ())), name=names.get(each.id, each.name))
            for each in sessions
        ]

    def events(
        self, typed: str, start: int, limit: int, characters: int
    ) -> Iterator[list[SessionEvent]]:
        """In pages, between which the index is not locked."""
        session = self._ask(lambda index: queries.session(index, typed, self._rows.names()))
        end = min(start + limit, session.events) if limit else session.events
        characters = min(characters or MOST_CHARACTERS, MOST_CHARACTERS)

        def page() -> list[SessionEvent]:
            with opened(self._path) as index:
                return queries.events(index, session.id, start, end - start, characters)

        while start < end:
            if not (found := _steadily(page)):
                raise ReplayboxError("The session changed while it was read. Ask again.")
            yield found
            start += len(found)

    def search(
        self, query: str, wanted: Filter, tool: str, limit: int, offset: int
    ) -> list[SessionEvent]:
        tool = tool.strip()
        if not (query.strip() or tool or wanted != Filter()):
            raise BadInputError("Give words to search for, or a filter such as a tool or a tag.")
        terms = terms_of(query) if query.strip() else []
        return self._ask(
            lambda index: search(index, terms, wanted, tool, limit, offset), searchable=bool(terms)
        )

    def stats(self, wanted: Filter, zone: str) -> SessionStats:
        return self._ask(lambda index: queries.stats(index, wanted, zone))

    def mark(
        self,
        typed: str,
        add: Sequence[str],
        remove: Sequence[str],
        note: str | None,
        name: str | None = None,
        *,
        clear: bool = False,
    ) -> Session:
        if note and len(note) > _LONGEST_NOTE:
            raise BadInputError(f"A note has at most {_LONGEST_NOTE:,} characters. Shorten it.")
        added, removed = set(map(_tag, add)), set(map(_tag, remove))
        id = self._ask(lambda index: queries.find(index, typed, self._rows.names()))
        note, name = note and normalized(note), name and _name(name)
        self._rows.mark(id, added, None if clear else removed, note, name)
        return self.session(id)

    def older(self, before: float | None) -> list[Edition]:
        """The files of the sessions that were last active before then; with None, of all."""
        editions = self._rows.editions()  # first, so that none is newer than the index
        if before is None:
            return editions
        last: dict[str, float] = defaultdict(float)
        for edition in editions:  # for those that no log gives a time
            last[edition.session] = max(last[edition.session], edition.sent_mtime / 1e9)
        query = "SELECT id, ended FROM sessions WHERE ended > 0"
        last |= self._ask(lambda index: dict(index.sql(query)))
        return [edition for edition in editions if last[edition.session] < before]

    def delete(self, editions: Sequence[Edition]) -> None:
        """The bytes, and their text in this server's index, are gone when it returns."""
        from replaybox.store.garbage import collect

        self._rows.delete(editions)
        collect(self._store)
        self.tidy()

    def tidy(self) -> None:
        if not self._rows.stamp():
            with locked(self._path):
                discard(self._path)
        elif self._path.exists():
            self._ask(lambda _: None)

    def index(self) -> None:
        """Do now what the next search would wait for."""
        self._ask(lambda _: None, searchable=True)

    def _ask(self, question: Callable[[Index], T], *, searchable: bool = False) -> T:
        def attempt() -> list[T]:
            with opened(self._path) as index:
                return [question(index)] if self._catch_up(index, searchable) else []

        while not (answer := _steadily(attempt)):
            if not self._wanted():
                raise ReplayboxError("The call was cancelled.", reason="CANCELLED")
        return answer[0]

    def _catch_up(self, index: Index, searchable: bool) -> bool:
        """Do a slice of the work, and return whether that was all."""
        behind = index.stamp() != self._rows.stamp()
        if not behind and (not searchable or index.all_searchable()):
            return True
        from replaybox.archive import indexing

        def over() -> bool:
            return time.monotonic() > deadline or not self._wanted()

        deadline = time.monotonic() + _SLICE_SECONDS
        if behind:
            held, true = index.stamps(), self._rows.stamps()
            indexing.forget(index, held.keys() - true.keys())
            for number, id in enumerate(id for id in true if held.get(id) != true[id]):
                if number and over():
                    return False
                indexing.read(index, id, self.files, self._settings)
        # A second slice of its own, or a session that keeps growing could use up every one.
        deadline = time.monotonic() + _SLICE_SECONDS
        while searchable and indexing.make_searchable(index):
            if over():
                return index.all_searchable()
        return True


def tidy_indexes(store: Store, settings: Settings, wanted: Callable[[], bool]) -> None:
    """Another server of a cluster may have pruned what this one's indexes still hold."""
    folder = settings.home / "index"
    present = set(folder.glob("*.db"))
    for owner in archive_owners(store.database):
        present.discard(index_path(folder, owner))
        Archive(store, settings, owner, wanted).tidy()
    for path in present:
        with locked(path):
            discard(path)


def _name(typed: str) -> str:
    name = " ".join(normalized(typed).split())
    if len(name) > LONGEST_NAME or visible(name) != name:
        raise BadInputError(f"A name has up to {LONGEST_NAME} characters, and no control codes.")
    if name.casefold() == "latest":
        raise BadInputError("`latest` always means the latest session. Choose another name.")
    return name


def _tag(typed: str) -> str:
    tag = normalized(typed).strip().removeprefix("#").casefold()
    if not (re.fullmatch(r"[^\s,]{1,64}", tag) and tag.isprintable()):
        raise BadInputError(
            f"{typed[:80]!r} is not a tag. Use up to 64 characters, without spaces or commas."
        )
    return tag
