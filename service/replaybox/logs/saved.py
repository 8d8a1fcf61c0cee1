"""A scan as bytes, and back."""

import sys
from collections.abc import Iterator
from typing import Any

import msgspec

from replaybox.core.revision import engine_revision
from replaybox.logs.scan import Scanner, Setup
from replaybox.logs.spool import Span, Spool


def fingerprint() -> str:
    """A scan serves only the code that made it, so its shape needs no other version."""
    return f"{engine_revision()} {sys.version} {msgspec.__version__}"


class _Saved(msgspec.Struct, gc=False):
    scanner: Scanner
    spellings: dict[str, str]
    after: Span  # the payload before the first of this scan
    ends: list[int]


def dump(scanner: Scanner, spool: Spool, after: Span) -> Iterator[bytes]:
    """An unfinished scan, and then its payloads, which are all those `after` that one."""
    ends, payloads = spool.export(after)
    saved = _Saved(scanner, scanner.setup.roots.logged, after, ends)
    yield msgspec.msgpack.encode(saved, enc_hook=lambda setup: None)
    yield from payloads


def load(
    pieces: Iterator[bytes], setup: Setup, spool: Spool, *, grown: bool, shared: dict[Any, Any]
) -> Scanner | None:
    """None if pieces are missing, or if the log has `grown` from the middle of a record.

    `shared` holds one copy of each value that many entries have.
    """
    try:
        saved = msgspec.msgpack.decode(next(pieces, b""), type=_Saved, dec_hook=lambda *_: setup)
    except msgspec.DecodeError:
        return None
    scanner, by = saved.scanner, spool.last - saved.after
    if (grown and not scanner.position.between_records) or not spool.extend(saved.ends, pieces):
        return None
    setup.roots.logged = saved.spellings
    scanner.swaps = {key: (given + by, path) for key, (given, path) in scanner.swaps.items()}
    log, one, results = scanner.log, shared.setdefault, {}
    for entry in (*log.entries, *log.snapshots, *log.quoted):
        entry.payload = entry.payload and entry.payload + by
        entry.log, entry.session = log.name, one(entry.session, entry.session)
        entry.kind, entry.tool = one(entry.kind, entry.kind), one(entry.tool, entry.tool)
        entry.cwd, entry.path = one(entry.cwd, entry.cwd), one(entry.path, entry.path)
        entry.turn, entry.agent = one(entry.turn, entry.turn), one(entry.agent, entry.agent)
        entry.client = one(entry.client, entry.client)
        entry.branch = one(entry.branch, entry.branch)
    for key, result in log.results.items():
        result.text = result.text and result.text + by
        result.details = result.details and result.details + by
        result.shown = result.shown and result.shown + by
        result.cwd = one(result.cwd, result.cwd)
        results[log.entries[scanner.calls[key]].key if key in scanner.calls else key] = result
    log.results = results
    log.first_use = {one(place, place): time for place, time in log.first_use.items()}
    log.places = set(log.first_use)
    return scanner
