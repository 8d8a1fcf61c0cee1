"""One caller's index: a SQLite file of redacted text, made from the archive and never the truth."""

import fcntl
import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from replaybox.archive import words
from replaybox.core.compression import zstd
from replaybox.store.errors import StoreError, disk_full, explained, unusable
from replaybox.store.packs import make_private_folder

VERSION = 4  # raise it when the tables, the reader or the redaction change
MOST_CHARACTERS = 250_000
_PAGE_BYTES = 16_384  # several texts fit, so that little of a page stays empty

# Texts lie apart from events, so that counting reads few pages and a session that has grown
# keeps the texts, and so the words, that it had. Sizes are in characters.
_TABLES = """
CREATE TABLE sessions (id TEXT PRIMARY KEY, stamp INT, events INT, size INT, project TEXT,
    ended REAL, ending TEXT, name TEXT, summary BLOB);
CREATE INDEX sessions_by_stamp ON sessions (stamp, events, size);
CREATE TABLE outlines (session TEXT PRIMARY KEY, outline BLOB);
CREATE TABLE events (id INTEGER PRIMARY KEY, size INT, session TEXT, number INT, key TEXT,
    time REAL, kind TEXT, tool TEXT, failed INT, subagent INT);
CREATE INDEX events_in_order ON events (session, number);
CREATE TABLE replies (session TEXT, key TEXT, time REAL, input INT, output INT, cache_read INT,
    cache_write INT, PRIMARY KEY (session, key)) WITHOUT ROWID;
CREATE TABLE texts (id INTEGER PRIMARY KEY AUTOINCREMENT, packed BLOB);
CREATE TABLE searchable (through INT);
INSERT INTO searchable VALUES (0);
"""


class ChangedError(Exception):
    """Try again: an edition was replaced after it was listed, or a damaged index is gone."""


def index_path(folder: Path, owner: str) -> Path:
    return folder / f"{hashlib.sha256(owner.encode()).hexdigest()[:32]}.db"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Between threads and processes. It is what makes removing the file safe."""
    with ExitStack() as stack:
        with explained(path.parent):
            make_private_folder(path.parent)
            lock = os.open(path.with_suffix(".lock"), os.O_CREAT | os.O_RDWR, 0o600)
        stack.callback(os.close, lock)
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def discard(path: Path) -> None:
    """Under `locked`."""
    for each in (path, path.with_name(path.name + "-journal")):
        each.unlink(missing_ok=True)


@contextmanager
def opened(path: Path) -> Iterator["Index"]:
    """The block is one transaction."""
    with locked(path):
        try:
            with closing(_connect(path)) as connection, connection:
                yield Index(connection)
        except (sqlite3.DatabaseError, zstd.ZstdError) as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            torn = isinstance(error, zstd.ZstdError)
            if torn or code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                discard(path)
                raise ChangedError from error
            if code == sqlite3.SQLITE_FULL:
                raise disk_full(path.parent) from error
            raise unusable(path.parent, error) from error


def _connect(path: Path) -> sqlite3.Connection:
    if sqlite3.sqlite_version_info < (3, 34):
        raise StoreError("Sessions need SQLite 3.34 or newer. Use a Python that was built with it.")
    with explained(path.parent):
        path.touch(0o600)
    with closing(sqlite3.connect(path)) as probe:
        fresh = probe.execute("PRAGMA user_version").fetchone() != (VERSION,)
    if fresh:
        discard(path)
        path.touch(0o600)
    connection = sqlite3.connect(path)
    connection.executescript(f"PRAGMA fullfsync=ON; PRAGMA page_size={_PAGE_BYTES}")
    connection.executescript("PRAGMA secure_delete=ON; PRAGMA mmap_size=2000000000")
    if fresh:
        tables = _TABLES + words.TABLES
        connection.executescript(f"BEGIN; {tables} PRAGMA user_version={VERSION}; COMMIT")
    return connection


class Index:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.sql = connection.execute
        self.many = connection.executemany

    def stamp(self) -> int:
        return int(self.sql("SELECT coalesce(sum(stamp), 0) FROM sessions").fetchone()[0])

    def stamps(self) -> dict[str, int]:
        return dict(self.sql("SELECT id, stamp FROM sessions"))

    def searchable(self) -> int:
        """The last text whose words are indexed."""
        return int(self.sql("SELECT through FROM searchable").fetchone()[0])

    def all_searchable(self) -> bool:
        return not self.sql("SELECT 1 FROM events WHERE id > ?", [self.searchable()]).fetchone()

    def text(self, id: int) -> str:
        (packed,) = self.sql("SELECT packed FROM texts WHERE id = ?", [id]).fetchone()
        unpacker = zstd.ZstdDecompressor()
        data = unpacker.decompress(packed)
        if not unpacker.eof:  # so its checksum was not reached
            raise zstd.ZstdError
        return data.decode()
