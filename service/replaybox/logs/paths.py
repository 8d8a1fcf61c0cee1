"""One spelling for each logged path, and whether a path or command concerns a project."""

import copy
import posixpath
import re
import shlex
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence

from replaybox.core.patterns import regex

_DRIVE = regex(r"(?:[\\/]{2}\?[\\/])?([A-Za-z]):(?:[\\/]|$)|/cygdrive/([a-z])(?:/|$)")
_ON_DRIVE = regex(r"/[A-Za-z](?:/|$)")
_HOME = regex(r"(?:/[a-z])?/Users/[^/]+|(?:/var)?/home/[^/]+|/root(?=/|$)")
_PRIVATE = regex(r"^/private(?=/(?:tmp|var|etc)(?:/|$))")
_WORKTREE_ADD = regex(r"\bworktree\s+add\s+([^;&|\n]+)")


def sandbox_path(path: str, cwd: str = "") -> str:
    """`path` made absolute from `cwd`, normalised, and with `C:\\x` spelt `/c/x`."""
    if drive := _DRIVE.match(path):
        path = f"/{(drive[1] or drive[2]).lower()}/" + path[drive.end() :].replace("\\", "/")
    elif path.startswith("\\\\"):
        path = path.replace("\\", "/")
    elif cwd and not path.startswith("/"):
        cwd = sandbox_path(cwd)
        if _on_drive(cwd):
            path = path.replace("\\", "/")
        if path.partition("/")[0] == "~" and (home := home_of(cwd)):
            cwd, path = home, path[2:]
        path = f"{cwd}/{path}"
    return posixpath.normpath("/" + path.lstrip("/"))


def has_drive(logged: str) -> bool:
    return _DRIVE.match(logged) is not None


def _on_drive(path: str) -> bool:
    return _ON_DRIVE.match(path) is not None


def home_of(path: str) -> str:
    """The home folder that holds `path`, or an empty string."""
    found = _HOME.match(path)
    return found[0] if found else ""


def folder_name(directory: str) -> str:
    """The name under `projects/` for sessions started in `directory`, before any cut."""
    return re.sub(r"[^A-Za-z0-9]", lambda m: "--" if m[0] > "\uffff" else "-", directory)


def worktrees_added(command: str, cwd: str) -> Iterator[str]:
    """The folders that `git worktree add` makes in `command`."""
    for found in _WORKTREE_ADD.finditer(command):
        moves = re.findall(r"""(?:\bcd|\s-C)\s+("[^"]*"|[^\s;&|]+)""", command[: found.start()])
        base = cwd
        for move in moves:
            base = sandbox_path(move.strip("\"'"), base)
        try:
            words = iter(shlex.split(found[1]))
        except ValueError:
            continue
        for word in words:
            if word in ("-b", "-B", "--reason"):
                next(words, None)
            elif not word.startswith("-"):
                yield sandbox_path(re.sub(r"^\$\{?HOME\}?", "~", word), base)
                break


def _fold(path: str) -> str:
    """Equal for all the spellings that the machine treats as one folder."""
    path = unicodedata.normalize("NFC", _PRIVATE.sub("", path))
    return path.lower() if _on_drive(path) or path.startswith("/Users/") else path


class Roots:
    """A project's folders. Each takes the first spelling of it that the logs use.

    `aliases` lead to a root through a link. `former` are its names until a time, and count as
    roots. `sources` are other folders that its files came from.
    """

    def __init__(
        self,
        roots: Iterable[str],
        aliases: Mapping[str, str] | None = None,
        former: Mapping[str, float] | None = None,
        sources: Iterable[str] = (),
    ) -> None:
        self.given, self.sources = list(roots), set(sources)
        self.aliases, self.former = dict(aliases or {}), dict(former or {})
        paths = map(sandbox_path, [*self.given, *self.former])
        self._given = {_fold(path): path for path in paths}
        self.logged: dict[str, str] = {}  # the spelling that each root has taken
        self._placed: dict[tuple[str, str], tuple[str, str, str]] = {}
        self._patterns: dict[str, re.Pattern[str]] = {}

    @property
    def spellings(self) -> Sequence[str]:
        return [self.logged.get(key, given) for key, given in self._given.items()]

    def resolve(self, path: str, cwd: str = "") -> str:
        """`sandbox_path`, with the root in its one spelling."""
        placed = self._placed.get((path, cwd))
        if placed is None:
            placed = self._placed[path, cwd] = self._place(self._follow(sandbox_path(path, cwd)))
        whole, key, spelt = placed
        if not key or self.logged.setdefault(key, spelt) == spelt:
            return whole
        return self.logged[key] + whole[len(spelt) :]

    def branch(self, logged: Mapping[str, str]) -> "Roots":
        """The same roots, which have taken only these spellings so far."""
        other = copy.copy(self)
        other.logged = dict(logged)
        return other

    def _follow(self, path: str) -> str:
        for alias, root in self.aliases.items():
            if f"{path}/".startswith(f"{alias}/"):
                return root + path[len(alias) :]
        return path

    def holds(self, path: str) -> bool:
        return self._root_of(path) is not None

    def named_in(self, command: str, cwd: str) -> bool:
        """Whether `command` spells out a root: in full, from the home folder or from `cwd`."""
        if cwd not in self._patterns:
            keys = [*self._given, *map(_fold, [*self.aliases, *self.sources])]
            forms = "|".join(form for key in keys for form in _forms(key, _fold(cwd)))
            self._patterns[cwd] = re.compile(rf"(?<![\w./-])(?:{forms})(?![\w-]|\.\w)")
        plain = re.sub(r"""["']|\\(?=[ ()&])""", "", unicodedata.normalize("NFC", command))
        return self._patterns[cwd].search(re.sub(r"\\+", "/", plain)) is not None

    def _root_of(self, path: str) -> str | None:
        folded = _fold(path) + "/"
        return next((key for key in self._given if folded.startswith(key.rstrip("/") + "/")), None)

    def _place(self, path: str) -> tuple[str, str, str]:
        """The path, the root that holds it if any, and how it spells that root."""
        key = self._root_of(path)
        if key is None or key == "/":
            return path, "", ""
        depth = key.count("/") + 1 + bool(_PRIVATE.match(path))
        return path, key, "/".join(path.split("/")[:depth])


def _forms(root: str, cwd: str) -> Iterator[str]:
    flags = "(?i:" if _on_drive(root) or root.startswith("/users/") else "(?:"
    yield f"{flags}(?:/private)?{re.escape(root)})"
    if _on_drive(root):
        yield f"{flags}{root[1]}:{re.escape(root[2:])})"
    if home := home_of(root.replace("/users/", "/Users/", 1)):
        yield rf"{flags}(?:~|\$HOME|\$\{{HOME\}}){re.escape(root[len(home) :])})"
    if cwd.startswith("/"):
        yield rf"{flags}(?:\./)?{re.escape(posixpath.relpath(root, cwd))})"
