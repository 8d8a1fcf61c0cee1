"""Footprints, and the folder that their paths are resolved against."""

import posixpath
import re
import shlex
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator, Sequence
from fnmatch import translate
from functools import cache, lru_cache
from itertools import count
from typing import ClassVar, Literal, NamedTuple

import msgspec

from replaybox.core.patterns import regex

_WILD = regex(r"[*?\[]")


class Formatting(msgspec.Struct, frozen=True):
    """One run of a formatter, which fixes files or only checks them."""

    UNCUT: ClassVar[int] = 1 << 30

    tool: str
    fixes: bool
    cwd: str
    paths: tuple[str, ...]  # with `suffixes`, its scope, as in a footprint
    suffixes: tuple[str, ...]
    options: tuple[str, ...] = ()
    style: tuple[str, ...] = ()  # the words that bear on how a file should look
    args: tuple[str, ...] = ()  # all the words after `tool`
    sweeps: bool = True  # it takes every file in that scope, which is no wider guess
    # The rest says what the log of the whole command reveals of it.
    shown: int = UNCUT  # the lines of its output that are kept
    filtered: bool = False  # its last lines may be lost
    decides: bool = True  # if the command ended well, so did this
    always: bool = True  # if the command ended well, this ran

    def placed_like(self, other: "Formatting") -> "Formatting":
        return msgspec.structs.replace(
            other, paths=self.paths, suffixes=self.suffixes, style=self.style, sweeps=self.sweeps
        )

    def unplaced(self) -> "Formatting":
        """The same run, where nothing is known of the command around it."""
        return msgspec.structs.replace(self, shown=0, filtered=True, decides=False, always=False)


class Footprint(msgspec.Struct, frozen=True):
    paths: tuple[str, ...] = ()  # absolute files, folders or fnmatch patterns it may have changed
    suffixes: tuple[str, ...] = ()  # if any, only files with these endings
    creates: tuple[str, ...] = ()  # these exist after it succeeds
    restores: str = ""  # a command that gets that back, when run in the same folder
    known: bool = True  # False if it is only assumed to write nothing besides `paths`
    program: str = ""  # the program so assumed; for a wrapper, the one that it runs
    about: Literal["text", "encoding", "mode", "all"] = "text"  # what of a file it may change
    formats: Formatting | None = None
    folder: str = ""  # where it ran, if that is known from a longer command
    scaffold: str = ""  # a command that makes the same files anew, when run in an empty folder

    def select(self, paths: Iterable[str]) -> list[str]:
        """Those of these absolute paths of files that may have been changed."""
        return list(filter(_matcher(self.paths, self.suffixes), paths)) if self.paths else []

    def covers(self, path: str) -> bool:
        return _matcher(self.paths, self.suffixes)(path)

    def starts(self) -> set[str]:
        """Every path that it covers begins with one of these."""
        return {_WILD.split(place, 1)[0].rstrip("/") for place in self.paths}


class FileIndex:
    """Files that many footprints are held against, each at the cost of its own share."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._numbers = count()
        self._places = dict(zip(dict.fromkeys(paths), self._numbers, strict=False))
        self._sorted = sorted(self._places)

    def __contains__(self, path: str) -> bool:
        return path in self._places

    def add(self, path: str) -> None:
        if path not in self._places:
            self._places[path] = next(self._numbers)
            insort(self._sorted, path)

    def remove(self, path: str) -> None:
        del self._places[path], self._sorted[bisect_left(self._sorted, path)]

    def covered(self, *prints: Footprint) -> list[str]:
        """In the order in which they were given."""
        found: set[str] = set()
        for one in prints:
            found.update(one.select({p for start in one.starts() for p in self.starting(start)}))
        return sorted(found, key=self._places.__getitem__)

    def starting(self, start: str) -> list[str]:
        first = bisect_left(self._sorted, start)
        end = bisect_right(self._sorted, start, first, key=lambda path: path[: len(start)])
        return self._sorted[first:end]


@lru_cache(maxsize=256)
def _matcher(places: tuple[str, ...], suffixes: tuple[str, ...]) -> Callable[[str], bool]:
    """Its cost follows the path's depth, and not the number of places or suffixes."""
    # A real name may hold brackets, so each place is also tried as it stands.
    plain = {place.rstrip("/") for place in places}
    endings, lengths = set(suffixes), set(map(len, suffixes))
    patterns: dict[str, list[str]] = {}
    for place in filter(_WILD.search, places):
        patterns.setdefault(_needed_name(place), []).append(place)

    @cache
    def compiled(name: str) -> re.Pattern[str]:
        return re.compile("|".join(translate(f"{place}/*") for place in patterns[name]))

    def matches(path: str) -> bool:
        if endings and not any(path[len(path) - n :] in endings for n in lengths):
            return False
        above, slash = path, "/"
        while slash:
            if above in plain:
                return True
            above, slash, _ = above.rpartition("/")
        names = patterns.keys() & {"", *path.split("/")} if patterns else ()
        return any(compiled(name).match(f"{path}/") for name in names)

    return matches


def _needed_name(pattern: str) -> str:
    """A file or folder name that every match holds, or else the empty string."""
    if re.search(r"\[!?\]?[^\]]*/", pattern):
        return ""  # a slash within brackets separates nothing
    return next((name for name in reversed(pattern.split("/")) if not _WILD.search(name)), "")


def merge(prints: Sequence[Footprint]) -> Footprint:
    writing = [one for one in prints if one.paths]
    narrow = all(one.suffixes for one in writing)
    aspects = {one.about for one in writing} or {"text"}
    if aspects == {"text", "encoding"}:
        aspects.remove("encoding")  # new text may come in any encoding
    return Footprint(
        tuple(dict.fromkeys(path for one in writing for path in one.paths)),
        tuple(dict.fromkeys(s for one in writing for s in one.suffixes)) if narrow else (),
        tuple(path for one in prints for path in one.creates),
        next((one.restores for one in prints if one.restores), ""),
        all(one.known for one in prints),
        next((one.program for one in prints if one.program), ""),
        aspects.pop() if len(aspects) == 1 else "all",
    )


def with_scratch_names(command: str) -> str:
    """The command with a name such as `mktemp` gives, for each variable that is only set by it."""
    for name in re.findall(r"\b(\w+)=\"?\$\(mktemp(?: -d)?\)", command):
        if len(re.findall(rf"\b{name}=", command)) == 1:
            command = re.sub(rf"\$(?:{name}\b|\{{{name}\}})", "/tmp/tmp.x", command)
    return command


_SECRET = regex(r"://\S*[@?]|--\S*(token|password|secret|auth|key)", re.IGNORECASE)


def suggestion(argv: Sequence[str]) -> str:
    """The command as text to paste, or nothing if it may hold a credential or a control code."""
    text = shlex.join(argv)
    return text if text.isprintable() and len(text) <= 300 and not _SECRET.search(text) else ""


class Site(NamedTuple):
    cwd: str
    root: str = ""  # of the project, where known

    def path(self, word: str) -> str:
        return posixpath.normpath(posixpath.join(self.cwd, word))

    def paths(self, words: Iterable[str]) -> tuple[str, ...]:
        found = (self.path(word) for word in words if word not in ("", "-"))
        return tuple(dict.fromkeys(path for path in found if not path.startswith("/dev/")))

    def anywhere(self, pattern: str) -> tuple[str, ...]:
        """Like `paths`, but a leading `*/` also stands for no folder at all."""
        return self.paths([pattern, pattern.removeprefix("*/")])

    def enter(self, *folders: str) -> "Site":
        return Site(self.path(posixpath.join("", *folders)), self.root)

    def holds(self, path: str) -> bool:
        return f"{path}/".startswith(self.cwd.rstrip("/") + "/")

    @property
    def project(self) -> str:
        """The working tree around this folder, as far as its path tells."""
        if worktree := re.match(r".*/\.?worktrees/[^/]+", self.cwd):
            return worktree[0]
        return self.root if self.root and Site(self.root).holds(self.cwd) else self.cwd

    def parents(self) -> Iterator[str]:
        """The folders above this one, up to the project where that is known."""
        folder = self.cwd
        while folder.strip("/") and not (self.root and folder == self.project):
            yield (folder := posixpath.dirname(folder))
