"""The ways that a replayed commit could have been, which are counted before any is hashed."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from hashlib import sha1
from typing import TypeAlias

from msgspec import Struct
from msgspec.structs import replace

from replaybox.core.objects import bytes_of
from replaybox.git.repository import Commit, Signature

Dates: TypeAlias = tuple[int | None, int | None]  # author's and committer's; None is unchanged


class Variant(Struct, frozen=True, gc=False):
    """One way that a replayed commit could have been."""

    replaces: str
    id: str
    borrowed: bool = False  # it rests on an original id whose commit is not here
    time: int = 0  # that no child can precede
    parents: tuple["Variant", ...] = ()
    source: "Open | None" = None  # None when it is settled already
    dates: Dates = (None, None)
    rest: str = ""

    @property
    def commit(self) -> Commit | None:
        if self.source is None:
            return None
        parents = tuple(parent.id for parent in self.parents)
        return Commit(self.source.commit.tree, parents, *self.source.signed(self.dates), self.rest)

    def chain(self) -> dict[str, "Variant"]:
        found, todo = {}, [self]
        while todo:
            variant = todo.pop()
            if variant.source and variant.replaces not in found:
                found[variant.replaces] = variant
                todo += variant.parents
        return found


class Settled:
    """A commit whose id is known, or, with no variant, one that cannot be the original."""

    def __init__(self, *variants: Variant) -> None:
        self.variants: Sequence[Variant] = variants
        self.count = len(variants)
        self.times = Counter({0: 1} if variants else {})


class Open(Struct, frozen=True, dict=True):
    """A commit with each choice of parents, dates and message, under one identity and zone."""

    name: str
    commit: Commit
    people: tuple[str, str]  # the author and the committer
    zone: str
    parents: Sequence["Open | Settled"]
    dates: Sequence[Dates]
    messages: Sequence[str]

    @cached_property
    def count(self) -> int:
        return self.times.total()

    @cached_property
    def times(self) -> Counter[int]:
        """How many variants are committed in each second."""
        latest = Counter[int]()
        for choice in itertools.product(*(parent.times.items() for parent in self.parents)):
            latest[max((time for time, _ in choice), default=0)] += math.prod(n for _, n in choice)
        times = Counter[int]()
        for _, second in self.dates:
            fitting = sum(n for time, n in latest.items() if not second or time <= second)
            times[self._time(second)] += fitting * len(self.messages)
        return +times

    @cached_property
    def variants(self) -> Sequence[Variant]:
        return list(self)

    def __iter__(self) -> Iterator[Variant]:
        if not all(parent.count for parent in self.parents):
            return
        rows = [(dates, self._time(dates[1]), self._lines(dates)) for dates in self.dates]
        for parents in itertools.product(*(parent.variants for parent in self.parents)):
            latest = max((parent.time for parent in parents), default=0)
            borrowed = any(parent.borrowed for parent in parents)
            head = "".join([f"tree {self.commit.tree}\n", *(f"parent {p.id}\n" for p in parents)])
            texts = self.messages
            for parent in parents:  # a revert names its parent
                texts = [text.replace(parent.replaces, parent.id) for text in texts]
            start, ends = head.encode(), [(text, bytes_of(text)) for text in texts]
            for dates, time, lines in rows:
                if dates[1] and latest > time:
                    continue
                for text, end in ends:
                    size = len(start) + len(lines) + len(end)
                    name = sha1(b"commit %d\0%s%s%s" % (size, start, lines, end)).hexdigest()
                    yield Variant(self.name, name, borrowed, time, parents, self, dates, text)

    def signed(self, dates: Dates) -> tuple[Signature, Signature]:
        author, committer = (
            replace(old, identity=who) if second is None else Signature(who, second, self.zone)
            for old, who, second in zip(
                (self.commit.author, self.commit.committer), self.people, dates, strict=True
            )
        )
        return author, committer

    def _time(self, committed: int | None) -> int:
        return self.commit.committer.time if committed is None else committed

    def _lines(self, dates: Dates) -> bytes:
        """What `signed` encodes to. A search writes it too often to make the objects."""
        (author, committer), (authored, committed), old = self.people, dates, self.commit
        first = f"{old.author.time} {old.author.zone}" if authored is None else ""
        second = f"{old.committer.time} {old.committer.zone}" if committed is None else ""
        return bytes_of(
            f"author {author} {first or f'{authored} {self.zone}'}\n"
            f"committer {committer} {second or f'{committed} {self.zone}'}\n"
        )
