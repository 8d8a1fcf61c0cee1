"""Other roots that look like the same project, though no logged move or link proves it."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import BinaryIO

import msgspec

from replaybox.core.errors import BadInputError
from replaybox.core.patterns import regex
from replaybox.logs.entries import Log
from replaybox.logs.events import Value
from replaybox.logs.paths import Roots, home_of, sandbox_path

_COMMON_FOLDER = regex(
    r"app|src|web|api|frontend|backend|server|client|docs|tests?|project|main|repo|code|work\w*"
)
_COMMON_FILE = regex(
    r"(?i)(?:.*/)?(?:\..*|[^.]*|(?:readme|claude|agents|changelog|license|package|tsconfig|pyproject"
    r"|requirements|cargo|go|index|main|app|lib|__init__|page|layout|globals|utils|settings"
    r"|docker-compose|\w+\.config)\.[^/]*)"
)
_COMMIT = regex(r"^([0-9a-f]{7})[0-9a-f]* ", re.MULTILINE)
_FEWEST_SHARED = 2
LISTING = "namesakes.json"  # among the logs: those that the client found, in place of their logs


class Namesake(Value, frozen=True):
    root: str  # as logged
    sign: str  # only for people
    logs: tuple[str, ...]


def find_namesakes(project: Roots, own: Sequence[Log], logs: Iterable[Log]) -> list[Namesake]:
    """`own` are the logs of the project, and `logs` those to search."""
    by_start: dict[str, list[Log]] = defaultdict(list)
    for log in logs:
        if log.start and is_apart(log.start, project):
            by_start[log.start].append(log)
    if not by_start:
        return []
    files = {name for root in project.spellings for name in list_telling_files(own, root)}
    commits = list_commits(
        log for log in own if log.start and project.holds(sandbox_path(log.start))
    )
    moves = {(one.old, one.new) for log in own for one in log.relations if one.kind == "move"}
    found = []
    for start, some in sorted(by_start.items()):
        root = sandbox_path(start)
        theirs = list_telling_files(some, root)
        shared = len(files & theirs)
        if any((old, root) in moves for old in project.spellings):
            sign = "a logged command moved the project there"
        elif commits & list_commits(some):
            sign = "it has the same commits"
        elif shared >= _FEWEST_SHARED and 2 * shared >= min(len(files), len(theirs)):
            sign = "it has many of the same files"
        elif has_same_name(root, project) and (
            shared or not _COMMON_FOLDER.fullmatch(posixpath.basename(root))
        ):
            sign = "it has the same name"
        else:
            continue
        found.append(Namesake(start, sign, tuple(log.name for log in some)))
    return found


def read_listing(stream: BinaryIO) -> list[Namesake]:
    try:
        return msgspec.json.decode(stream.read(1 << 20), type=list[Namesake])
    except msgspec.DecodeError as error:
        raise BadInputError(f"{LISTING} is not a list of roots: {error}. Leave it out.") from None


def is_apart(start: str, project: Roots) -> bool:
    """Whether a folder could be the project elsewhere: it is not in it, around it or a home."""
    folder = project.resolve(start)
    around = any(map(Roots([folder]).holds, project.spellings))
    return not (around or project.holds(folder) or folder in (home_of(folder), *project.sources))


def has_same_name(folder: str, project: Roots) -> bool:
    name = posixpath.basename(folder).casefold()
    return any(posixpath.basename(root).casefold() == name for root in project.spellings)


def list_telling_files(logs: Iterable[Log], root: str) -> set[str]:
    """The files that the logs name under `root`, without those that any project has."""
    inside = (p[len(root) + 1 :] for log in logs for p in log.places if p.startswith(f"{root}/"))
    return {name for name in inside if not _COMMON_FILE.fullmatch(name)}


def list_commits(logs: Iterable[Log]) -> set[str]:
    return {id for log in logs for status in log.git_status for id in _COMMIT.findall(status)}
