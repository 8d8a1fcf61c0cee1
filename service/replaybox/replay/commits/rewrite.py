"""Swaps commits for corrected ones, wherever a repository names them."""

import re
import zlib
from collections.abc import Iterable, Iterator, Mapping

from msgspec.structs import replace

from replaybox.core.objects import object_id
from replaybox.core.patterns import regex
from replaybox.git.repository import Commit, Repository
from replaybox.replay.state.context import ReplayContext

_WORD = regex(rb"\b[0-9a-f]{7,40}\b")
_FEW = 8  # ids that are quicker to find one by one than by reading every word
_MAX_TEXT = 8 << 20


def store(context: ReplayContext, repository: Repository, kind: bytes, data: bytes) -> str:
    name = object_id(kind, data)
    path = repository.loose_path(name)
    if context.space.kind(path) is None:
        context.space.write(path, zlib.compress(b"%s %d\0%s" % (kind, len(data), data), 1), 0o444)
        context.space.entry(path)
    return name


def rewrite(
    context: ReplayContext,
    repository: Repository,
    commits: Mapping[str, Commit],
    since: int | None = None,
) -> None:
    """Replace these commits, and follow the change through descendants, tags and refs.

    Working files that commands wrote from event `since` on may quote an id, and are followed too.
    """
    renamed: dict[str, str] = {}
    for record in context.state.commits.made:  # parents come first
        if record.gitdir != repository.gitdir and record.id in commits:
            record.gitdir = repository.gitdir  # a command has moved the repository since
        if not renamed and record.id not in commits:
            continue
        old = repository.commit(record.id) if record.gitdir == repository.gitdir else None
        if old is None:
            continue
        new = commits.get(record.id, old)
        if any(parent in renamed for parent in new.parents):
            new = replace(new, parents=tuple(renamed.get(p, p) for p in new.parents))
        if new != old:
            renamed[record.id] = store(context, repository, b"commit", new.encode())
            record.id = renamed[record.id]
    if not renamed:
        return
    context.state.commits.base = renamed.get(context.state.commits.base, context.state.commits.base)
    for ref, name in repository.refs().items():
        found = repository.read(name) if ref.startswith("refs/tags/") else None
        if found and found[0] == b"tag" and (target := renamed.get(found[1][7:47].decode())):
            tag = found[1][:7] + target.encode() + found[1][47:]
            renamed[name] = store(context, repository, b"tag", tag)

    inner = re.compile(r"/(objects|hooks|modules|lfs)/|/index$")
    paths = [
        path
        for path in context.space.under(repository.gitdir, but=["objects"])
        if not inner.search(path, len(repository.gitdir))
    ]
    if since is not None:
        paths += [
            path
            for path, note in context.ledger.records.items()
            if note.event >= since and note.origin in ("command", "program")
        ]
    _substitute(context, paths, renamed)
    for name in renamed.keys() - renamed.values():
        context.space.place(repository.loose_path(name), None)


def _substitute(context: ReplayContext, paths: Iterable[str], renamed: Mapping[str, str]) -> None:
    by_start = {old[:7].encode(): (old.encode(), new.encode()) for old, new in renamed.items()}

    def words(data: bytes) -> Iterator[re.Match[bytes]]:
        if len(by_start) > _FEW:
            return _WORD.finditer(data)
        places = sorted(at for start in by_start for at in _places(data, start))
        return filter(None, (_WORD.match(data, at) for at in places))

    for path in paths:
        entry = context.space.entry(path)
        if entry and entry.size <= _MAX_TEXT and (data := context.space.read(path)):
            result = bytearray(data)
            for word in words(data):
                old, new = by_start.get(word[0][:7], (b"", b""))
                if old.startswith(word[0]):
                    result[word.start() : word.end()] = new[: len(word[0])]
            if result != data:
                context.space.write(path, bytes(result))


def _places(data: bytes, part: bytes) -> Iterator[int]:
    at = -1
    while (at := data.find(part, at + 1)) >= 0:
        yield at
