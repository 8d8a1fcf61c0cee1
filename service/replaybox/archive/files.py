"""One caller's archived files: adding without ever losing bytes, and choosing for a recovery."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from pathlib import PurePosixPath
from typing import BinaryIO

from replaybox.archive.index import ChangedError
from replaybox.core.errors import BadInputError
from replaybox.core.objects import text_of
from replaybox.core.patterns import regex
from replaybox.logs.choose import choose_logs, opening
from replaybox.logs.editions import Archived, edition_name, truest
from replaybox.logs.paths import Roots
from replaybox.store.archive import ArchiveRows, Edition
from replaybox.store.errors import StoreError
from replaybox.store.store import Store

_ARCHIVABLE = regex(
    r"projects/(?:.+/)?(?P<saved>[^/]+)/tool-results/[^/]+"
    r"|projects/(?:.+/)?(?P<log>[^/]+)\.jsonl|file-history/(?P<backup>[^/]+)/[^/]+",
    re.DOTALL,
)
_UUID = regex(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_SHOWN = 20
_CHUNKS_KEPT = 64  # choosing among logs reads each more than once


@dataclass
class Added:
    files: int = 0
    size: int = 0
    rewritten: int = 0
    resent: set[str] = field(default_factory=set)  # sessions whose logs may have been mended


class Files:
    def __init__(self, store: Store, owner: str) -> None:
        self._uploads, self._owner = store.uploads, owner
        self.rows = ArchiveRows(store.database, owner)

    def add(self, sent: Sequence[Edition]) -> Added:
        """Two calls that race may both keep an edition, which the next growth replaces."""
        held = _by_path(self.rows.at({new.path for new in sent}))
        added, saved, replaced = Added(), {}, set[str]()
        for new in {each.path: each for each in sent}.values():
            new, editions = new._replace(session=self._session(new)), held[new.path]
            same = next((old for old in editions if old.id == new.id), None)
            if new.is_log and not same:
                same = next((old for old in editions if self._extends(old, new)), None)
            if same:
                if new.is_log:
                    added.resent.add(same.session)
                # A backup that returns to earlier bytes is the newest edition again.
                created = same.created if new.is_log or same is editions[-1] else new.created
                added.rewritten += same.size > new.size != same.sent_size
                saved[same.id] = same._replace(
                    sent_size=new.size, sent_mtime=new.sent_mtime, created=created
                )
                continue
            shorter = [old for old in editions if new.is_log and self._extends(new, old)]
            saved[new.id] = new
            replaced.update(old.id for old in shorter)
            added.files += 1
            added.size += new.size - max((old.size for old in shorter), default=0)
            added.rewritten += bool(editions and not shorter)
        hashes = {digest for each in sent for digest, _ in each.chunks}
        self.rows.save(list(saved.values()), replaced, hashes)
        return added

    def select(self, roots: Sequence[str]) -> dict[str, Edition]:
        """What `find_logs` would give, had no file ever been deleted or changed."""
        everything = self.rows.editions()
        logs = named(each for each in everything if each.is_log)
        openers = {name: partial(self.open, each) for name, each in logs.items()}
        chosen = choose_logs(openers, roots)
        if not chosen:
            starts = {opening(name, opener, Roots([])).start for name, opener in openers.items()}
            raise _no_logs(roots, sorted(starts - {""}))
        found = {log.name: logs[log.name] for log in chosen}
        sessions = {each.session for each in found.values()}
        sessions.update(_session_id(id) for log in chosen for id in log.sessions)
        # A log that was renamed keeps its saved output under its own name.
        folders = {each.path.removesuffix(b".jsonl") for each in found.values()}
        others = _by_path(
            each
            for each in everything
            if not each.is_log
            and (each.session in sessions or each.path.rsplit(b"/", 2)[0] in folders)
        )
        return found | {text_of(path): self._truest(some, found) for path, some in others.items()}

    def archived(self) -> list[Archived]:
        """Every edition, as the finding of logs takes them."""

        @lru_cache(_CHUNKS_KEPT)
        def fetch(chunk: tuple[str, int]) -> bytes | None:
            try:
                found = self._uploads.find(self._owner, chunk[:1]).get(chunk[0])
                return self._uploads.read(found) if found else None
            except StoreError as error:
                if not error.fault:
                    raise
                return None

        return [
            Archived(
                path=PurePosixPath(os.fsdecode(each.path)),
                session=each.session,
                chunks=tuple(each.chunks),
                sent=(each.sent_size, each.sent_mtime),
                archived_ns=each.created,
                fetch=fetch,
            )
            for each in self.rows.editions()
        ]

    def open(self, edition: Edition, skip: int = 0) -> BinaryIO:
        """From chunk number `skip` on."""
        hashes = [digest for digest, _ in edition.chunks[skip:]]
        found = self._uploads.find(self._owner, hashes)
        if not found.keys() >= set(hashes):
            raise ChangedError
        return self._uploads.open([found[digest] for digest in hashes])

    def _truest(self, editions: list[Edition], logs: dict[str, Edition]) -> Edition:
        name, session = text_of(editions[0].path).rpartition("/")[2], editions[0].session
        own = (partial(self.open, log) for log in logs.values() if log.session == session)
        return editions[truest(name, [partial(self.open, each) for each in editions], own)]

    def _extends(self, longer: Edition, shorter: Edition) -> bool:
        if longer.size < shorter.size:
            return False
        pairs = enumerate(zip(longer.chunks, shorter.chunks, strict=False))
        shared = next((n for n, (a, b) in pairs if a != b), len(shorter.chunks))
        try:  # by its hashes, so that a log which has grown replaces a damaged edition too
            with self.open(longer, shared) as whole:
                rest = shorter.chunks[shared:]
                return all(hashlib.sha256(whole.read(n)).hexdigest() == h for h, n in rest)
        except StoreError as error:
            if not error.fault:
                raise
            return False

    def _session(self, edition: Edition) -> str:
        path = text_of(edition.path)
        if not (found := _ARCHIVABLE.fullmatch(path)):
            raise BadInputError(
                f"{path[:200]!r} is not a log, saved output or a backup. Leave it out.",
                reason="BAD_MANIFEST",
            )
        name = found["saved"] or found["log"] or found["backup"]
        if edition.is_log and not _UUID.fullmatch(name):  # a subagent's, or one that was renamed
            name = next(iter(opening(path, partial(self.open, edition), Roots([])).sessions), name)
        return _session_id(name)


def named(logs: Iterable[Edition]) -> dict[str, Edition]:
    found: dict[str, Edition] = {}
    for edition in logs:
        found[edition_name(text_of(edition.path), found.__contains__)] = edition
    return found


def _session_id(name: str) -> str:
    if re.fullmatch(r"[\w.-]{1,128}", name, re.ASCII) and name.strip("."):
        return name
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:32]


def _by_path(editions: Iterable[Edition]) -> dict[bytes, list[Edition]]:
    found = defaultdict(list)
    for edition in editions:
        found[edition.path].append(edition)
    return found


def _no_logs(roots: Sequence[str], known: list[str]) -> BadInputError:
    advice = "It is empty. Check --server, or fill it with `replaybox archive sync`."
    if known:
        advice = "`replaybox sessions stats` lists its projects. Give --source-root one, such as:"
    lines = [f"The archive has no logs for {', '.join(roots)}. {advice}"]
    lines += [f"  {root}" for root in known[:_SHOWN]]
    return BadInputError("\n".join(lines), reason="NO_LOGS")
