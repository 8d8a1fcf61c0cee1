"""Reads a project, and stores what changed. A folder whose `lstat`s are as before is skipped."""

import marshal
import os
import stat
import zlib
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from operator import attrgetter, sub
from typing import NamedTuple

from replaybox.core.secret_names import is_secret_file
from replaybox.recorder import policy
from replaybox.recorder.gitdir import Repository, read_small
from replaybox.recorder.ignore import Rules
from replaybox.recorder.journal import CHUNK, WHOLE, Writer
from replaybox.recorder.records import DIR, FILE, IGNORED, LINK, OUT, Row, difference
from replaybox.recorder.values import LeftOut, within

# How a folder stands. PARTLY is ignored but holds tracked files; HIDDEN is the top of what is
# ignored whole. If that is large it is SPLIT, and each folder in it, a PIECE, is kept if small.
# OBJECTS is within git's object store.
PLAIN, PARTLY, HIDDEN, SPLIT, PIECE, IN_HIDDEN, GIT, OBJECTS = range(8)

_STAMP = attrgetter("st_ctime_ns", "st_mtime_ns", "st_size", "st_ino", "st_mode")
_OPEN = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_Stamps = dict[str, tuple[int, int]]  # of a file that was read: its stamp, and its content's offset


class Folder(NamedTuple):
    """What one scan remembers of a folder for the next."""

    signature: int  # 0 if it must be looked at again
    tracked: int  # the version of git's index, if that was consulted
    held: bytes  # its rows, its own among them, and their stamps: unpacked only if it changes
    folders: list[tuple[str, int, bool]]  # name, standing, and whether it is ignored
    left_out: list[tuple[str, str]]
    cost: list[int]
    files: int
    size: int


class _Place(NamedTuple):
    path: str  # in the snapshot
    source: str  # on disk
    standing: int
    ignored: bool
    repository: Repository
    rules: Rules
    context: int  # a checksum of the rules and exclusions
    shared: str = ""  # the main worktree's folder, which shows through this one


class _UnreadableError(Exception):
    """The project's fault, as opposed to the store's."""


class Scan:
    def __init__(
        self,
        root: str,
        writer: Writer,
        known: dict[str, Folder],
        rows: dict[str, Row],
        excluded: list[str],
        now_ns: int,
    ) -> None:
        """The last snapshot comes either as `known` folders or, with no cache, as `rows`."""
        self._root, self._writer, self._known, self._now = root, writer, known, now_ns
        self._old = dict(rows)
        self._new: dict[str, Row] = {}
        self._excluded = {path[len(root) + 1 :] for path in excluded if within(path, root)}
        self._left = list(policy.BUDGETS)
        self.folders: dict[str, Folder] = {}
        self.repacked = False  # git replaced a pack meanwhile, so objects may have been missed

    def run(self) -> dict[str, Row]:
        """The rows that differ from the last snapshot."""
        repository = Repository(self._root)
        top = _Place("", self._root, PLAIN, False, repository, Rules(), 0)
        # Objects are read after the refs, so that a commit made meanwhile leaves none dangling.
        early, late = deque([top]), deque[_Place]()
        while early or late:
            for place in self._visit((early or late).popleft()):
                (late if place.standing == OBJECTS else early).append(place)
        for path in self._known.keys() - self.folders.keys():
            self._recall(path)
        return difference(self._old, self._new)

    def left_out(self) -> tuple[LeftOut, ...]:
        pairs = (pair for folder in self.folders.values() for pair in folder.left_out)
        return tuple(sorted(LeftOut(*pair) for pair in pairs))

    def _recall(self, path: str) -> tuple[dict[str, Row], _Stamps]:
        rows, stamps = marshal.loads(self._known[path].held) if path in self._known else ({}, {})
        self._old |= rows
        return rows, stamps

    def _visit(self, place: _Place) -> list[_Place]:
        why = ""
        if place.standing in (HIDDEN, PIECE) and not policy.is_small(place.source):
            why = "ignored" if place.standing == PIECE else policy.why_not_top(place.source)
            place = place._replace(standing=SPLIT)
        if self._left[_budget(place, place.ignored)] < policy.LEAST:
            why = "ignored" if place.ignored else "limit"
        if why:
            return self._leave(place, why)
        try:
            fd = os.open(place.source, _OPEN | os.O_DIRECTORY)
        except OSError as error:
            return [] if _gone(error) else self._leave(place, "unreadable")
        try:
            return self._look(place, fd)
        except _UnreadableError as error:
            return self._leave(place, str(error))
        finally:
            os.close(fd)

    def _look(self, place: _Place, fd: int) -> list[_Place]:
        own = os.fstat(fd)
        names, sources, stats = _listing(place, fd)
        if place.standing < GIT:
            place = self._with_rules(place, names, stats)
        if place.standing == OBJECTS and place.path[-3] == "/":
            signature = self._loose(place, own)
        else:
            listed = zlib.crc32(os.fsencode("/".join(names)))
            about = listed, place.context, place.standing, place.ignored, own.st_mode
            signature = hash((about, *map(_STAMP, stats)))
        if not self._unchanged(place.path, signature, place.repository):
            self._read(place, fd, own, names, sources, stats, signature)
        if place.standing == OBJECTS and place.path.endswith("/pack"):
            now = _listing(place, fd)[0]
            self.repacked |= any(not policy.is_passing(name) for name in {*names} ^ {*now})
        inner = self.folders[place.path].folders
        if place.standing == OBJECTS:
            same = {
                name
                for name, found in zip(names, stats, strict=True)
                if len(name) == 2
                and self._unchanged(
                    f"{place.path}/{name}", self._loose(place, found), place.repository
                )
            }
            inner = [each for each in inner if each[0] not in same]
        return [self._enter(place, *each) for each in inner]

    def _loose(self, place: _Place, found: os.stat_result) -> int:
        """The signature of a folder of loose objects. They never change, so it is not listed."""
        return hash((_STAMP(found), place.context, place.ignored)) if self._settled(found) else 0

    def _with_rules(self, place: _Place, names: list[str], stats: list[os.stat_result]) -> _Place:
        prefix = place.path and f"{place.path}/"
        repository, rules = place.repository, place.rules
        if not prefix:
            rules = repository.rules()
        elif ".git" in names and (inner := Repository(place.source, prefix)).exists:
            repository, rules = inner, inner.rules()
            if place.standing == PARTLY:  # a submodule, whose own rules decide
                place = place._replace(standing=PLAIN)
        if ".gitignore" in names and stat.S_ISREG(stats[names.index(".gitignore")].st_mode):
            text = read_small(f"{place.source}/.gitignore")
            rules = Rules((*rules.texts, (prefix, text)), rules.fold)
        if rules is place.rules:
            return place
        about = rules.texts, rules.fold, sorted(self._excluded), repository.own, repository.exists
        context = int.from_bytes(sha256(marshal.dumps(about, 2)).digest()[:7])
        return place._replace(repository=repository, rules=rules, context=context)

    def _enter(self, place: _Place, name: str, standing: int, ignored: bool) -> _Place:
        path = f"{place.path}/{name}" if place.path else name
        source, shared = f"{place.source}/{name}", ""
        if name == ".git" and place.standing < GIT and self._grafts(place):
            source, shared = place.repository.own, place.repository.common
        elif place.shared and _shares(place, name):
            shared = f"{place.shared}/{name}"
            if name == "reftable" or not os.path.isdir(source):
                source = shared
        shared = shared if shared != source else ""
        return _Place(path, source, standing, ignored, *place[4:7], shared)

    def _grafts(self, place: _Place) -> bool:
        """Whether this folder's `.git` only points at a repository that is not in the snapshot."""
        repository = place.repository
        here = repository.prefix == (place.path and f"{place.path}/")
        outside = not place.path or not within(repository.own, self._root)
        return here and repository.exists and outside

    def _unchanged(self, path: str, signature: int, repository: Repository) -> bool:
        """If the folder is as it was, this carries it over."""
        known = self._known.get(path)
        if not known or not signature or known.signature != signature:
            return False
        left = list(map(sub, self._left, known.cost))
        if min(left) < 0 or (known.tracked and known.tracked != repository.version):
            return False
        self._left, self.folders[path] = left, known
        return True

    def _leave(self, place: _Place, why: str) -> list[_Place]:
        self._recall(place.path)
        rows = {place.path: (OUT | IGNORED * place.ignored, 0, 0, 0, why)}
        self._new |= rows
        held, left_out = marshal.dumps((rows, {})), [(place.path, why)]
        self.folders[place.path] = Folder(0, 0, held, [], left_out, [0, 0, 0], 0, 0)
        return []

    def _settled(self, found: os.stat_result) -> bool:
        """Whether a change from now on must give it another time. Clocks of files tick slowly."""
        tick = 3 * 10**9 if found.st_ctime_ns % 10**7 == 0 else 25 * 10**6
        return found.st_ctime_ns < self._now - tick and abs(found.st_mtime_ns - self._now) > tick

    def _read(
        self,
        place: _Place,
        fd: int,
        own: os.stat_result,
        names: list[str],
        sources: list[str],
        stats: list[os.stat_result],
        signature: int,
    ) -> None:
        prefix, index = place.path and f"{place.path}/", 0
        if prefix and place.standing < GIT and policy.is_marked(names):
            index = place.repository.version
            if ".git" not in names and not place.repository.tracks(place.path):
                self._leave(place, "rebuildable")
                self.folders[place.path] = self.folders[place.path]._replace(
                    signature=signature, tracked=index
                )
                return
        old, old_stamps = self._recall(place.path)
        rows: dict[str, Row] = {}
        stamps: _Stamps = {}
        folders, files, size, before = [], 0, 0, list(self._left)
        if prefix:
            rows[place.path] = DIR | IGNORED * place.ignored, stat.S_IMODE(own.st_mode), 0, 0, ""
            self._left[_budget(place, place.ignored)] -= policy.LEAST
        # The small first, should the budget run out.
        for _, name, source, found in sorted(
            zip(map(attrgetter("st_size"), stats), names, sources, stats, strict=True)
        ):
            path, mode = prefix + name, found.st_mode
            is_dir = stat.S_ISDIR(mode)
            if place.standing >= GIT and not is_dir and policy.is_passing(name):
                continue
            standing, ignored, asked = _judge(place, path, name, found)
            index = place.repository.version if asked else index
            budget, flag = _budget(place, ignored), IGNORED * ignored
            why = ""
            if path in self._excluded:
                why = "excluded"
            elif ignored and place.standing < GIT and policy.is_output(name, is_dir):
                why = "rebuildable"
            elif is_dir or (standing == GIT and name == ".git" and self._grafts(place)):
                folders.append((name, standing, ignored))
                continue
            elif not stat.S_ISREG(mode) and not stat.S_ISLNK(mode):
                why = "special"
            elif found.st_size > policy.LARGEST[budget]:
                why = ("large", "ignored", "limit")[budget]
            elif (cost := policy.cost(name, found.st_size)) > self._left[budget]:
                why, signature = "ignored" if ignored else "limit", 0
            else:
                stamp = _stamp(place, name, found)
                had, offset = old_stamps.get(name, (0, 0))
                try:
                    if stat.S_ISLNK(mode):
                        rows[path] = LINK | flag, 0o777, found.st_mtime_ns, 0, _target(source, fd)
                    else:
                        if had != stamp:
                            offset, found = self._store(source, fd, self._like(path, place, old))
                        mode = stat.S_IMODE(found.st_mode)
                        rows[path] = FILE | flag, mode, found.st_mtime_ns, offset, ""
                        size += found.st_size * (place.standing < GIT)
                    files += place.standing < GIT
                    self._left[budget] -= cost
                    if had == stamp or self._settled(found):
                        stamps[name] = _stamp(place, name, found), offset
                    else:
                        signature = 0
                except _UnreadableError as error:
                    why, signature = str(error), 0
            if why:
                rows[path] = OUT | flag, 0, 0, 0, why
        if folders and place.standing == OBJECTS and place.path[-3] == "/":
            signature = 0  # or those would be skipped with it
        if _borrows(place, names):
            why = "excluded" if f"{prefix}borrowed" in self._excluded else "elsewhere"
            rows[f"{prefix}borrowed"] = OUT | IGNORED * place.ignored, 0, 0, 0, why
        self._new |= rows
        self.folders[place.path] = Folder(
            signature,
            index,
            marshal.dumps((rows, stamps)),
            sorted(folders),
            [(path, row[4]) for path, row in rows.items() if row[0] & ~IGNORED == OUT],
            [had - left for had, left in zip(before, self._left, strict=True)],
            files,
            size,
        )

    def _like(self, path: str, place: _Place, old: dict[str, Row]) -> int:
        """Content that a file is likely to resemble: its last version, or the last large pack."""
        if path in self._old:
            return self._old[path][3]
        if place.standing == OBJECTS and path.endswith(".pack"):
            packs = [row[3] for name, row in old.items() if name.endswith(".pack") and row[3]]
            return max(packs, key=lambda offset: self._writer.blob(offset).size, default=0)
        return 0

    def _store(self, source: str, folder: int, like: int) -> tuple[int, os.stat_result]:
        for _ in range(3):
            try:
                fd = os.open(source, _OPEN, dir_fd=folder)
            except OSError as error:
                raise _UnreadableError("" if _gone(error) else "unreadable") from None
            try:
                found = os.fstat(fd)
                if not stat.S_ISREG(found.st_mode):
                    break
                with suppress(_ChangedError):
                    if found.st_size <= WHOLE:
                        return self._writer.put(b"".join(_chunks(fd, found)), like), found
                    digest = sha256()
                    for chunk in _chunks(fd, found):
                        digest.update(chunk)
                    offset = self._writer.find(digest.digest())
                    return offset or self._writer.put_stream(_chunks(fd, found)), found
            finally:
                os.close(fd)
        raise _UnreadableError("changing")


class _ChangedError(Exception):
    pass


def _chunks(fd: int, found: os.stat_result) -> Iterator[bytes]:
    at = 0
    try:
        while at < found.st_size and (chunk := os.pread(fd, min(CHUNK, found.st_size - at), at)):
            at += len(chunk)
            yield chunk
        after = os.fstat(fd)
    except OSError:
        raise _UnreadableError("unreadable") from None
    if (at, after.st_size, after.st_mtime_ns) != (found.st_size, at, found.st_mtime_ns):
        raise _ChangedError


def _target(source: str, folder: int) -> str:
    try:
        return os.readlink(source, dir_fd=folder)
    except OSError as error:
        raise _UnreadableError("" if _gone(error) else "changing") from None


def _listing(place: _Place, fd: int) -> tuple[list[str], list[str], list[os.stat_result]]:
    """The names in a folder, the path of each from `fd`, and its `lstat`."""
    try:
        sources = names = os.listdir(fd)
        if len(names) > policy.MOST_NAMES:
            raise _UnreadableError("limit")
        if place.shared:
            both = {name: name for name in names if name not in ("commondir", "gitdir", "locked")}
            for name in os.listdir(place.shared):
                if name not in both and _shares(place, name):
                    both[name] = f"{place.shared}/{name}"
            names, sources = list(both), list(both.values())
        lstat = os.lstat
        with suppress(FileNotFoundError):
            return names, sources, [lstat(source, dir_fd=fd) for source in sources]
        rest = []
        for name, source in zip(names, sources, strict=True):
            with suppress(FileNotFoundError):
                rest.append((name, source, lstat(source, dir_fd=fd)))
    except OSError as error:
        if not _gone(error):
            raise _UnreadableError("unreadable") from None
        rest = []
    return [each[0] for each in rest], [each[1] for each in rest], [each[2] for each in rest]


def _shares(place: _Place, name: str) -> bool:
    if place.shared == place.repository.common:
        return name in policy.SHARED
    return name not in ("HEAD", "bisect", "worktree", "rewritten", "sparse-checkout")


def _borrows(place: _Place, names: list[str]) -> bool:
    """Whether git needs more than is here: another's objects, or a worktree's own reftable."""
    return (place.standing == OBJECTS and "alternates" in names) or (
        bool(place.shared) and "reftable" in names
    )


def _judge(place: _Place, path: str, name: str, found: os.stat_result) -> tuple[int, bool, bool]:
    """A path's standing, whether it is ignored, and whether git's index had a say."""
    is_dir = stat.S_ISDIR(found.st_mode)
    if place.standing >= GIT:
        objects = is_dir and name == "objects" and os.path.lexists(f"{place.source}/HEAD")
        objects = objects and not any(part in path for part in ("/refs/", "/logs/"))
        return OBJECTS if objects else place.standing, place.ignored, False
    if place.standing == SPLIT:
        return PIECE, True, False
    if name == ".git":
        return GIT, place.ignored, False
    if place.ignored:
        return IN_HIDDEN, True, False
    cache = is_dir and name in policy.CACHES
    secret = not is_dir and found.st_size < policy.LEAST and is_secret_file(name)
    if place.standing == PARTLY or cache or secret or place.rules.ignores(path, is_dir):
        return (PARTLY, False, True) if place.repository.tracks(path) else (HIDDEN, True, True)
    return PLAIN, False, False


def _stamp(place: _Place, name: str, found: os.stat_result) -> int:
    # A pack is named after its content, and git touches it whenever it needs an object from it.
    if place.standing == OBJECTS and name.startswith("pack-") and not found.st_mode & 0o222:
        return hash((found.st_size, found.st_ino))
    return hash(_STAMP(found))


def _budget(place: _Place, ignored: bool) -> int:
    return policy.IGNORED if ignored else policy.GIT if place.standing >= GIT else policy.WORK


def _gone(error: OSError) -> bool:
    return isinstance(error, FileNotFoundError)
