"""Scans logs, each from where a kept scan of its first bytes ended.

Each log is scanned as if it were the only one. So its scan can be kept, or made by another process.
"""

import hashlib
import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, BinaryIO, NamedTuple, Protocol, TypeAlias

import msgspec

from replaybox.logs import saved
from replaybox.logs.entries import Log
from replaybox.logs.limits import LogLimits
from replaybox.logs.paths import Roots
from replaybox.logs.scan import Scanner, Setup
from replaybox.logs.spool import Spool

Opener: TypeAlias = Callable[[], BinaryIO]
Chunks: TypeAlias = Sequence[tuple[str, int]]  # the SHA-256 and size of each

_KEPT_ANEW = 1.125  # times the size; until then, scanning the rest costs less than keeping it


class Hashed(msgspec.Struct):
    """An opener of a file whose content is known."""

    chunks: Chunks
    open: Opener

    def __call__(self) -> BinaryIO:
        return self.open()


class Terms(NamedTuple):
    """All that a scan depends on, but for the log."""

    given: list[str]
    aliases: dict[str, str]
    former: dict[str, float]
    sources: list[str]
    limits: LogLimits
    every_call: bool
    uncounted: list[str]

    def roots(self) -> Roots:
        return Roots(self.given, self.aliases, self.former, self.sources)


class Shelf(Protocol):
    """Keeps pieces of bytes, with the chunks that they were made from. It may lose any of them."""

    def open(self, key: str) -> AbstractContextManager[tuple[Chunks, Iterator[bytes]]]:
        """The pieces end early at any damage."""

    def write(self, key: str, chunks: Chunks, pieces: Iterable[bytes]) -> None: ...


class Cache(Protocol):
    @property
    def shelf(self) -> Shelf: ...

    def sharing(
        self, terms: Terms, logs: Mapping[str, Hashed]
    ) -> AbstractContextManager[Callable[[str], None]]:
        """Let others put scans of these logs on the shelf. Gives a function that takes a log
        back, and waits for whoever is at it.
        """


def read_logs(
    files: Mapping[str, Opener], project: Roots, terms: Terms, spool: Spool, cache: Cache | None
) -> list[Log]:
    """`project` takes the first spelling that the logs use, in the order of `files`."""
    reader = Reader(project, terms, cache.shelf if cache else None)
    due = {
        name: file
        for name, file in files.items()
        if isinstance(file, Hashed) and reader.is_due(name, file)
    }
    logs, count = [], 0
    with cache.sharing(terms, due) if cache else nullcontext(lambda _: None) as take_back:
        for name, file in files.items():
            take_back(name)
            log, spelt = reader.read(name, file, spool, {}, count)
            if any(project.logged.get(root, spelt[root]) != spelt[root] for root in spelt):
                log, spelt = reader.read(name, file, spool, project.logged, count)
            project.logged |= spelt
            logs.append(log)
            count += len(log.entries) + len(log.flaws)
    return logs


class Reader:
    def __init__(self, roots: Roots, terms: Terms, shelf: Shelf | None) -> None:
        self._roots, self._terms, self._shelf = roots, terms, shelf
        self._shared: dict[Any, Any] = {}

    def is_due(self, name: str, file: Hashed) -> bool:
        """Whether so much of the log is new that its scan is to be kept."""
        if self._shelf is None:
            return False
        with self._shelf.open(self._key(name, {})) as (known, _):
            return _is_due(known, file.chunks)

    def read(
        self, name: str, file: Opener, spool: Spool, spelt: Mapping[str, str], earlier: int
    ) -> tuple[Log, Mapping[str, str]]:
        """The log, and the roots' spellings after it. `earlier` logs had so many events."""
        limits, uncounted = self._terms.limits, frozenset(self._terms.uncounted)
        chunks = file.chunks if isinstance(file, Hashed) else ()
        shelf, after = self._shelf if chunks else None, spool.last
        key = self._key(name, spelt) if shelf else ""

        def setup() -> Setup:
            return Setup(self._roots.branch(spelt), spool.put, self._terms.every_call, uncounted)

        with file() as raw:
            stream = io.BufferedReader(raw, 1 << 18)  # type: ignore[type-var]
            scanner, known = None, chunks[:0]
            if shelf:
                with shelf.open(key) as (known, pieces):
                    if _skip(stream, known, chunks):
                        grown = known != chunks
                        scanner = saved.load(
                            pieces, setup(), spool, grown=grown, shared=self._shared
                        )
            # Only a whole scan finds the line at which the limit is passed.
            if not scanner or (
                earlier + len(scanner.log.entries) + len(scanner.log.flaws) > limits.events
            ):
                scanner, known, after = Scanner(Log(name), setup()), (), spool.last
                stream.seek(0)
            if not known or known != chunks:
                scanner.read(stream, limits, earlier)
        if shelf and _is_due(known, chunks):
            # MessagePack has no room for a name that is not Unicode, or for a vast number.
            with suppress(UnicodeError, OverflowError):
                shelf.write(key, chunks, saved.dump(scanner, spool, after))
        return scanner.finish(), scanner.setup.roots.logged

    def _key(self, name: str, spelt: Mapping[str, str]) -> str:
        parts = saved.fingerprint(), name, self._terms, spelt
        return hashlib.sha256(ascii(parts).encode()).hexdigest()


def _size(chunks: Chunks) -> int:
    return sum(size for _, size in chunks)


def _may_begin(known: Chunks, chunks: Chunks) -> bool:
    """Whether they differ, as far as the known ones go, at most by a last one that has grown."""
    last = len(known) - 1
    if not 0 <= last < len(chunks) or known[:last] != chunks[:last]:
        return False
    return known[last] == chunks[last] or known[last][1] < chunks[last][1]


def _is_due(known: Chunks, chunks: Chunks) -> bool:
    return not _may_begin(known, chunks) or _size(chunks) > _KEPT_ANEW * _size(known)


def _skip(stream: BinaryIO, known: Chunks, chunks: Chunks) -> bool:
    """Whether the stream begins with the known chunks. If so, it now stands after them."""
    if not _may_begin(known, chunks):
        return False
    if known[-1] == chunks[len(known) - 1]:
        stream.seek(_size(known))
        return True
    digest, size = known[-1]
    stream.seek(_size(known) - size)
    return hashlib.sha256(stream.read(size)).hexdigest() == digest
