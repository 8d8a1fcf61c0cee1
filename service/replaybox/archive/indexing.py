"""Brings an index up to date with the archive."""

from collections.abc import Iterable

import msgspec

from replaybox.archive import words
from replaybox.archive.files import Files, named
from replaybox.archive.index import MOST_CHARACTERS, Index
from replaybox.archive.summary import summarize
from replaybox.core.compression import zstd
from replaybox.core.redact import redact
from replaybox.core.text import normalized
from replaybox.logs.conversation import Conversation, Item
from replaybox.logs.limits import LogLimits
from replaybox.settings import Settings
from replaybox.store.errors import StoreError

_SEARCHABLE_AT_ONCE = 16 << 20  # characters
_PACKING: dict[int, int] = {
    zstd.CompressionParameter.compression_level: 1,
    zstd.CompressionParameter.checksum_flag: True,
}
_encode = msgspec.json.encode


def read(index: Index, id: str, files: Files, settings: Settings) -> None:
    """Bring one session up to date. Texts pass through memory one at a time."""
    editions = files.rows.logs_of(id)
    rows = index.sql("SELECT key, id, size FROM events WHERE session = ?", [id])
    held: dict[str, tuple[int, int]] = {key: (text, size) for key, text, size in rows}
    items: dict[str, Item] = {}
    reader = Conversation(LogLimits(settings.max_line_bytes, settings.max_nesting))
    logs, packer = named(editions), zstd.ZstdCompressor(options=_PACKING)
    for name in sorted(logs, key=lambda name: ("/agent-" in name, logs[name].created)):
        try:
            with files.open(logs[name]) as stream:
                for item in reader.read(name, stream):
                    if item.key not in held:
                        # One more than is kept, to show that there was more.
                        text = normalized(redact(item.text).text)[: MOST_CHARACTERS + 1]
                        packed = packer.compress(text.encode(), packer.FLUSH_FRAME)
                        added = index.sql("INSERT INTO texts (packed) VALUES (?)", [packed])
                        held[item.key] = added.lastrowid or 0, len(text)
                    item.text = ""
                    items.setdefault(item.key, item)
        except StoreError as error:
            if error.reason != "STORE_DAMAGED":
                raise
            reader.damaged += 1
    ordered = _in_order(items)
    _clear(index, [id], (held[key][0] for key in held.keys() - items.keys()))
    index.many(
        "INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            (*held[x.key], id, number, x.key, x.time, x.kind, x.tool, x.failed, x.subagent)
            for number, x in enumerate(ordered)
        ),
    )
    replies = ((id, key, time, *counts) for key, (time, counts) in reader.usage.items())
    index.many("INSERT INTO replies VALUES (?, ?, ?, ?, ?, ?, ?)", replies)
    stamp = sum(each.mark for each in editions)
    if not ordered:  # with no summary it is never listed
        index.sql("INSERT INTO sessions (id, stamp) VALUES (?, ?)", [id, stamp])
        return
    session, outline = summarize(id, ordered, reader, lambda item: index.text(held[item.key][0]))
    sizes = len(items), sum(held[key][1] for key in items)
    row = id, stamp, *sizes, session.project, ordered[-1].time, session.ending, session.name
    index.sql("INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", [*row, _encode(session)])
    index.sql("INSERT INTO outlines VALUES (?, ?)", [id, _encode(outline)])


def forget(index: Index, sessions: set[str]) -> None:
    """No word of theirs stays in the file."""
    if sessions:
        query = "SELECT id FROM events WHERE session = ?"
        _clear(index, sessions, (text for id in sessions for (text,) in index.sql(query, [id])))
        words.purge(index)


def make_searchable(index: Index) -> bool:
    """Take up some more texts, and return whether there were any."""
    some, room = [], _SEARCHABLE_AT_ONCE
    query = "SELECT id, size FROM events WHERE id > ? ORDER BY id"
    for id, size in index.sql(query, [index.searchable()]):
        some.append(id)
        if (room := room - size) < 0:
            break
    if some:
        words.add(index, ((id, index.text(id)) for id in some))
        index.sql("UPDATE searchable SET through = ?", [some[-1]])
    return bool(some)


def _clear(index: Index, sessions: Iterable[str], texts: Iterable[int]) -> None:
    if gone := sorted(texts):
        through = index.searchable()
        words.remove(index, ((id, index.text(id)) for id in gone if id <= through))
        index.many("DELETE FROM texts WHERE id = ?", ([id] for id in gone))
    for id in sessions:
        index.sql("DELETE FROM sessions WHERE id = ?", [id])
        for table in ("outlines", "events", "replies"):
            index.sql(f"DELETE FROM {table} WHERE session = ?", [id])


def _in_order(items: dict[str, Item]) -> list[Item]:
    """Also tells each call and its result about the other, since either may be logged first."""
    first = min((item.time for item in items.values() if item.time), default=0.0)
    for item in items.values():
        item.time = item.time or first
        if item.kind == "result" and (call := items.get(item.call)):
            item.tool, call.failed = call.tool, item.failed
    return sorted(items.values(), key=lambda item: item.time)
