"""Looks many file names up in one command, without reading it anew for each."""

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import groupby

from replaybox.core.patterns import regex

_WORD = regex(r"[\w.-]+")
_APPEND = regex(r"(?:>>|tee +-a) *[\"']?(?=([^\s\"']*))")
_CHOICE = regex(r"(?<=[{,])[^{},]*(?=[,}])")
_LONGEST_NAME = 255
_SEARCHES_A_PASS = 200  # so many searches take as long as one look at every position


class Mentions:
    def __init__(self, text: str) -> None:
        self._text = text

    def counts(self, names: Iterable[str]) -> Counter[str]:
        """How often each occurs, even within another word."""
        text, found = self._text, Counter[str]()
        for length, group in groupby(sorted(set(names), key=len), len):
            wanted = set(group)
            if len(wanted) < _SEARCHES_A_PASS:
                found.update({name: text.count(name) for name in wanted})
            else:
                pieces = (text[at : at + length] for at in range(len(text)))
                found.update(filter(wanted.__contains__, pieces))
        return found

    def has_word(self, name: str, before: str = "", after: str = "") -> bool:
        """Whether it occurs as no part of a longer name, where these two patterns match too."""
        words = ((self._words.get(word[0], ()), word.start()) for word in _WORD.finditer(name))
        if rarest := min(words, key=lambda found: len(found[0]), default=None):
            starts = (at - rarest[1] for at in rarest[0] if at >= rarest[1])
        else:
            starts = (found.start() for found in re.finditer(re.escape(name), self._text))
        opens, closes = re.compile(rf"(?<![\w.-]){before}"), re.compile(rf"(?![\w.-]){after}")
        return any(
            self._text.startswith(name, at)
            and opens.match(self._text, at)
            and closes.match(self._text, at + len(name))
            for at in starts
        )

    def appends_to(self, name: str) -> bool:
        """Whether a redirect or `tee` appends to a file whose name starts so."""
        at = bisect_left(self._appended, name)
        return any(text.startswith(name) for text in self._appended[at : at + 1])

    @cached_property
    def choices(self) -> set[str]:
        """What braces may list, as `a` and `b` in `{a,b}.py`."""
        return set(_CHOICE.findall(self._text)) if "{" in self._text else set()

    @cached_property
    def _words(self) -> dict[str, list[int]]:
        places: dict[str, list[int]] = {}
        for word in _WORD.finditer(self._text):
            places.setdefault(word[0], []).append(word.start())
        return places

    @cached_property
    def _appended(self) -> list[str]:
        """The text from each place where such a name may start."""
        return sorted(
            self._text[(start := found.end() + part.end()) : start + _LONGEST_NAME]
            for found in _APPEND.finditer(self._text)
            for part in re.finditer("^|/", found[1])
        )
