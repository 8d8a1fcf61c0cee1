"""What a repository's own files say: where they are, what is tracked, and what is ignored.

They are read as data. Git would run the repository's filters and its file monitor.
"""

import os
import re
import stat
from bisect import bisect_left
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from replaybox.recorder.ignore import Rules, matches


def read_small(path: str, most: int = 4 << 20) -> bytes:
    """Empty for what is missing, or is no plain file."""
    with suppress(OSError, ValueError):
        if stat.S_ISREG((found := os.stat(path)).st_mode) and found.st_size <= most:
            with open(path, "rb") as file:
                return file.read()
    return b""


def _named(folder: str, text: bytes) -> str:
    return os.path.realpath(os.path.join(folder, os.fsdecode(text.strip().replace(b"\0", b""))))


class Repository:
    """The checkout at `top`, whose paths in the snapshot begin with `prefix`."""

    def __init__(self, top: str, prefix: str = "") -> None:
        self.prefix, self.own = prefix, os.path.realpath(f"{top}/.git")
        if (link := read_small(self.own)).startswith(b"gitdir:"):
            self.own = _named(top, link[7:])
        self.common = _named(self.own, read_small(f"{self.own}/commondir"))
        self.exists = os.path.lexists(f"{self.own}/HEAD") and os.path.isdir(
            f"{self.common}/objects"
        )
        self._top = top

    @cached_property
    def _config(self) -> dict[bytes, bytes]:
        env = os.environ.get
        paths = [] if env("GIT_CONFIG_NOSYSTEM") else [env("GIT_CONFIG_SYSTEM") or "/etc/gitconfig"]
        chosen = env("GIT_CONFIG_GLOBAL")
        paths += [chosen] if chosen else [_xdg("config"), os.path.expanduser("~/.gitconfig")]
        paths += f"{self.common}/config", f"{self.own}/config.worktree"
        return dict(pair for path in paths for pair in self._settings(path))

    def _settings(self, path: str, depth: int = 0) -> Iterator[tuple[bytes, bytes]]:
        section = condition = b""
        for line in read_small(path).removeprefix(b"\xef\xbb\xbf").splitlines():
            if (line := line.strip()).startswith(b"["):
                head, _, line = line[1:].rpartition(b"]")
                section, _, condition = head.partition(b'"')
                section, condition = section.strip().lower(), condition.removesuffix(b'"')
            key, given, value = line.partition(b"=")
            key = b"%s.%s" % (section, key.strip().lower())
            if key in (b"core.excludesfile", b"core.ignorecase", b"extensions.objectformat"):
                yield key, _value(value) if given else b"true"
            elif key == b"include.path" or (key == b"includeif.path" and self._holds(condition)):
                if depth < 4:
                    named = _named(os.path.dirname(path), os.path.expanduser(_value(value)))
                    yield from self._settings(named, depth + 1)

    def _holds(self, condition: bytes) -> bool:
        test, _, glob = condition.partition(b":")
        glob = os.path.expanduser(glob + b"**" if glob.endswith(b"/") else glob)
        if test == b"onbranch":
            branch = read_small(f"{self.own}/HEAD").strip().removeprefix(b"ref: refs/heads/")
            return matches(glob, branch)
        glob = glob if glob.startswith(b"/") else b"**/" + glob
        return test.startswith(b"gitdir") and matches(
            glob, os.fsencode(self.own), test != b"gitdir"
        )

    def rules(self) -> Rules:
        """Those that hold before any .gitignore."""
        named = self._config.get(b"core.excludesfile")
        mine = _xdg("ignore") if named is None else _named(self._top, os.path.expanduser(named))
        texts = read_small(mine), read_small(f"{self.common}/info/exclude")
        fold = self._config.get(b"core.ignorecase", b"").lower() in (b"true", b"yes", b"on", b"1")
        return Rules(tuple((self.prefix, text) for text in texts if text), fold)

    @cached_property
    def version(self) -> int:
        """Changes when what is tracked may have."""
        try:
            found = os.stat(f"{self.own}/index")
        except OSError:
            return 1
        return hash((found.st_ino, found.st_size, found.st_ctime_ns, found.st_mtime_ns))

    def tracks(self, path: str) -> bool:
        """Whether the index has this path, or one under it."""
        name, paths = os.fsencode(path[len(self.prefix) :]), self._tracked
        at, under = bisect_left(paths, name), bisect_left(paths, name + b"/")
        return paths[at : at + 1] == [name] or (
            under < len(paths) and paths[under].startswith(name + b"/")
        )

    @cached_property
    def _tracked(self) -> list[bytes]:
        _ = self.version  # first, so that it is never newer than what is read
        width = 32 if self._config.get(b"extensions.objectformat") == b"sha256" else 20
        paths: list[bytes] = []
        with suppress(OSError):
            for name in os.listdir(self.own):
                if name == "index" or name.startswith("sharedindex."):
                    with suppress(IndexError, ValueError):  # a damaged index gives what it can
                        paths += _indexed(read_small(f"{self.own}/{name}", 256 << 20), width)
        return sorted(paths)


def _indexed(index: bytes, width: int) -> Iterator[bytes]:
    at, name, packed = 12, b"", index[7] == 4
    for _ in range(int.from_bytes(index[8:12])):
        start = at + 42 + width
        if index[start - 2] & 0x40:
            start += 2
        if packed:
            drop = index[start] & 127
            while index[start] & 128:
                start += 1
                drop = (drop + 1) << 7 | index[start] & 127
            at = index.index(0, start + 1) + 1
            name = name[: len(name) - drop] + index[start + 1 : at - 1]
        else:
            end = index.index(0, start)
            name = index[start:end]
            at += (end - at + 8) & ~7
        yield name


def _xdg(name: str) -> str:
    return f"{os.environ.get('XDG_CONFIG_HOME') or os.path.expanduser('~/.config')}/git/{name}"


def _value(text: bytes) -> bytes:
    if any(mark in text for mark in b'"\\#;'):
        text = re.findall(rb'^(?:"(?:\\.|[^"\\])*"|\\.|[^"#;\\])*', text)[0]
        return re.sub(rb'\\(.)|"', rb"\1", text.strip())
    return text.strip()
