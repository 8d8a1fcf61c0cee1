"""One caller's index: a SQLite file of redacted text, made from the archive and never the truth."""

import fcntl
import hashlib
import os
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path

import msgspec

from replaybox.archive.files import Files, named
from replaybox.archive.summary import summarize
from replaybox.core.redact import redact
from replaybox.core.text import normalized
from replaybox.logs.conversation import Conversation, Item
from replaybox.logs.limits import LogLimits
from replaybox.store.errors import StoreError, disk_full, explained, unusable
from replaybox.store.packs import make_private_folder

VERSION = 3  # raise it when the tables, the reader or the redaction change
MOST_CHARACTERS = 250_000
_SEARCHABLE_AT_ONCE = 2000

# Texts lie apart from events, so that counting reads few pages and a session that has grown
# keeps the texts, and so the trigrams, that it had. Two line ends follow each text that is
# searched, so that every letter begins a trigram.
_TABLES = """
CREATE TABLE sessions (id TEXT PRIMARY KEY, stamp INT, project TEXT, ended REAL, ending TEXT,
    name TEXT, summary BLOB);
CREATE INDEX sessions_by_stamp ON sessions (stamp);
CREATE TABLE outlines (session TEXT PRIMARY KEY, outline BLOB);
CREATE TABLE events (id INTEGER PRIMARY KEY, session TEXT, number INT, key TEXT, time REAL,
    kind TEXT, tool TEXT, failed INT, subagent INT);
CREATE INDEX events_in_order ON events (session, number);
CREATE TABLE replies (session TEXT, key TEXT, time REAL, input INT, output INT, cache_read INT,
    cache_write INT, PRIMARY KEY (session, key)) WITHOUT ROWID;
CREATE TABLE texts (id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT);
CREATE VIRTUAL TABLE trigrams USING fts5 (text, content='', tokenize=trigram);
CREATE VIRTUAL TABLE vocabulary USING fts5vocab (trigrams, row);
INSERT INTO trigrams (trigrams, rank) VALUES ('hashsize', 16000000);
CREATE TABLE searchable (through INT);
INSERT INTO searchable VALUES (0);
CREATE TRIGGER forget BEFORE DELETE ON texts WHEN old.id <= (SELECT through FROM searchable) BEGIN
    INSERT INTO trigrams (trigrams, rowid, text)
    VALUES ('delete', old.id, old.text || char(10, 10));
END;
"""


class DiscardedError(Exception):
    """The index was damaged, and is gone. Another try builds it again."""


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
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                discard(path)
                raise DiscardedError from error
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
    connection.execute("PRAGMA fullfsync=ON")
    connection.executescript("PRAGMA secure_delete=ON; PRAGMA mmap_size=2000000000")
    if fresh:
        connection.executescript(f"BEGIN; {_TABLES} PRAGMA user_version={VERSION}; COMMIT")
    return connection


class Index:
    def __init__(self, connection: sqlite3.Connection) -> None:
        self.sql = connection.execute
        self._many = connection.executemany

    def stamp(self) -> int:
        return int(self.sql("SELECT coalesce(sum(stamp), 0) FROM sessions").fetchone()[0])

    def stamps(self) -> dict[str, int]:
        return dict(self.sql("SELECT id, stamp FROM sessions"))

    def read(self, id: str, files: Files, limits: LogLimits) -> None:
        """Bring one session up to date. Texts pass through memory one at a time."""
        editions = files.rows.logs_of(id)
        held: dict[str, int] = dict(self.sql("SELECT key, id FROM events WHERE session = ?", [id]))
        items: dict[str, Item] = {}
        reader, logs = Conversation(limits), named(editions)
        for name in sorted(logs, key=lambda name: ("/agent-" in name, logs[name].created)):
            try:
                with files.open(logs[name]) as stream:
                    for item in reader.read(name, stream):
                        if item.key not in held:
                            # One more than is kept, to show that there was more.
                            text = normalized(redact(item.text).text)[: MOST_CHARACTERS + 1]
                            added = self.sql("INSERT INTO texts (text) VALUES (?)", [text])
                            held[item.key] = added.lastrowid or 0
                        item.text = ""
                        items.setdefault(item.key, item)
            except StoreError as error:
                if error.reason != "STORE_DAMAGED":
                    raise
                reader.damaged += 1
        ordered = _in_order(items)
        self._clear(id, [held[key] for key in held.keys() - items.keys()])
        self._many(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
            (
                (held[x.key], id, number, x.key, x.time, x.kind, x.tool, x.failed, x.subagent)
                for number, x in enumerate(ordered)
            ),
        )
        replies = ((id, key, time, *counts) for key, (time, counts) in reader.usage.items())
        self._many("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?)", replies)
        stamp = sum(each.mark for each in editions)
        if not ordered:  # with no summary it is never listed
            self.sql("INSERT INTO sessions (id, stamp) VALUES (?, ?)", [id, stamp])
            return
        session, outline = summarize(id, ordered, reader, partial(self._text, held))
        row = id, stamp, session.project, ordered[-1].time, session.ending, session.name
        self.sql("INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?)", [*row, _encode(session)])
        self.sql("INSERT INTO outlines VALUES (?, ?)", [id, _encode(outline)])

    def forget(self, sessions: set[str]) -> None:
        for id in sessions:
            found = self.sql("SELECT id FROM events WHERE session = ?", [id])
            self._clear(id, [text for (text,) in found])
        if sessions:  # or their trigrams would stay in the file
            self.sql("INSERT INTO trigrams (trigrams) VALUES ('optimize')")

    def make_searchable(self) -> bool:
        """Take up some more texts, and return whether there were any."""
        waiting = "FROM texts WHERE id > (SELECT through FROM searchable)"
        some = f"{waiting} ORDER BY id LIMIT {_SEARCHABLE_AT_ONCE}"
        (last,) = self.sql(f"SELECT max(id) FROM (SELECT id {some})").fetchone()
        if last:
            self.sql(f"INSERT INTO trigrams (rowid, text) SELECT id, text || char(10, 10) {some}")
            self.sql("UPDATE searchable SET through = ?", [last])
        return bool(last)

    def _clear(self, id: str, texts: list[int]) -> None:
        self._many("DELETE FROM texts WHERE id = ?", ([text] for text in sorted(texts)))
        self.sql("DELETE FROM sessions WHERE id = ?", [id])
        for table in ("outlines", "events", "replies"):
            self.sql(f"DELETE FROM {table} WHERE session = ?", [id])

    def _text(self, ids: dict[str, int], item: Item) -> str:
        return str(self.sql("SELECT text FROM texts WHERE id = ?", [ids[item.key]]).fetchone()[0])


_encode = msgspec.json.encode


def _in_order(items: dict[str, Item]) -> list[Item]:
    """Also tells each call and its result about the other, since either may be logged first."""
    first = min((item.time for item in items.values() if item.time), default=0.0)
    for item in items.values():
        item.time = item.time or first
        if item.kind == "result" and (call := items.get(item.call)):
            item.tool, call.failed = call.tool, item.failed
    return sorted(items.values(), key=lambda item: item.time)
