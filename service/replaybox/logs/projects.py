"""What the logs hold, project by project, without building a timeline."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from replaybox.core.patterns import regex
from replaybox.logs.editions import Source
from replaybox.logs.entries import FILE_TOOLS
from replaybox.logs.fields import get
from replaybox.logs.folders import opener
from replaybox.logs.paths import folder_name, has_drive, home_of, sandbox_path
from replaybox.logs.records import Block, Record, loads, read_records

_MANIFESTS = frozenset(
    "package.json pyproject.toml setup.py requirements.txt Cargo.toml go.mod pom.xml build.gradle "
    "Gemfile composer.json Package.swift CMakeLists.txt Makefile .gitignore README.md".split()
)
_FOLDER = r"""("[^"\n]*"|'[^'\n]*'|(?:\\ |[^\s;&|)])+)"""
_STEP = regex(
    rf"(?:^|[;&|(])[ \t]*(?:\w+=\S*[ \t]+)*(?:cd[ \t]+{_FOLDER}"
    rf"|git(?:[ \t]+-C[ \t]+{_FOLDER}|[ \t]+-c[ \t]+\S+)*[ \t]+(init|commit)(?![\w-])([^;&|\n]*))",
    re.MULTILINE,
)
_SCRATCH = regex(r"(?:/private)?/(?:tmp|var/folders|dev|etc)(?:/|$)|.*/\.")


class Project(msgspec.Struct, frozen=True):
    root: str  # as the machine that wrote the logs spells it
    first: float
    last: float
    files: int  # written by a file tool; commands may have made more
    commits: int  # `git commit` commands that did not fail


class _Act(msgspec.Struct, frozen=True, gc=False):
    kind: str  # "file", "commit", "init", or "start" for a session's first and last moment
    path: str
    time: float


def survey(logs: Iterable[Source]) -> list[Project]:
    """The projects, most recent first. One may lie inside another."""
    found = _Survey()
    for path in logs:
        found.read(path)
    acts = [act for key, some in found.acts.items() if key not in found.failed for act in some]
    roots = _roots(acts, found.repositories)
    under: dict[str, list[_Act]] = defaultdict(list)
    for act in acts:
        for folder in roots.intersection(_upwards(act.path)):
            under[folder].append(act)
    projects = [
        Project(
            _on_drive(root) if root[:2] in found.drives else root,
            min(act.time for act in some),
            max(act.time for act in some),
            len({act.path for act in some if act.kind == "file"}),
            sum(act.kind == "commit" for act in some),
        )
        for root, some in under.items()
    ]
    return sorted(projects, key=lambda project: (-project.last, project.root))


class _Survey:
    def __init__(self) -> None:
        self.acts: dict[str, list[_Act]] = {}  # by call, since a fork repeats its parent's calls
        self.failed: set[str] = set()
        self.repositories: set[str] = set()
        self.drives: set[str] = set()

    def read(self, path: Source) -> None:
        start = cwd = ""
        first = time = 0.0
        worked = False
        with opener(path)() as stream:
            for _, record in read_records(stream):
                if not isinstance(record, Record):
                    continue
                if record.timestamp:
                    time = record.timestamp.timestamp()
                    first = first or time
                if record.cwd and record.cwd != cwd:
                    cwd = record.cwd
                    if not start or folder_name(cwd) == path.parent.name:
                        start = cwd
                        if record.git_branch not in (None, "", "HEAD"):
                            self.repositories.add(sandbox_path(cwd))
                if record.message and not isinstance(record.message.content, str):
                    for block in record.message.content:
                        worked |= block.type == "tool_use"
                        self._take(block, cwd, time)
        if has_drive(start):
            self.drives.add(sandbox_path(start)[:2])
        if start and worked and not path.name.startswith("agent-"):
            moments = [_Act("start", sandbox_path(start), t) for t in (first, time)]
            self.acts.setdefault(str(path), []).extend(moments)

    def _take(self, block: Block, cwd: str, time: float) -> None:
        if block.is_error:
            self.failed.add(block.tool_use_id)
        elif block.name in FILE_TOOLS:
            given = loads(block.input)
            if path := get(given, "file_path", "") or get(given, "notebook_path", ""):
                self.acts.setdefault(block.id, [_Act("file", sandbox_path(path, cwd), time)])
        elif block.name == "Bash" and "git" in (command := get(loads(block.input), "command", "")):
            self.acts.setdefault(block.id, list(_git_acts(command, sandbox_path(cwd), time)))


def _git_acts(command: str, cwd: str, time: float) -> Iterator[_Act]:
    def resolve(word: str) -> str:
        word = re.sub(r"^\$\{?HOME\}?", "~", word.strip("\"'").replace("\\ ", " "))
        return sandbox_path(word, cwd)

    for moved, elsewhere, verb, rest in _STEP.findall(command):
        if moved:
            cwd = resolve(moved)
        elif "--amend" not in rest and "$" not in (folder := resolve(elsewhere or ".")):
            yield _Act(verb, folder, time)


def _roots(acts: list[_Act], repositories: set[str]) -> set[str]:
    starts = {act.path for act in acts if act.kind == "start"}
    files = {act.path for act in acts if act.kind == "file"}
    gits = repositories | {act.path for act in acts if act.kind in ("init", "commit")}
    marked = {posixpath.dirname(f) for f in files if posixpath.basename(f) in _MANIFESTS}
    gits, marked = ({p for p in some if not _is_home(p)} for some in (gits, marked))
    evident, holding = gits | marked, {posixpath.dirname(file) for file in files}
    roots = {start for start in starts if not _is_home(start)}
    parents, needed = set[str](), set[str]()
    for path in files | gits:
        above = list(_upwards(path))[::-1]
        around = [folder for folder in above if folder in starts]
        inner = next((folder for folder in above if folder in evident), None)
        if inner is None and all(map(_is_home, around)):
            inner = next((f for f in above if f in holding and not _is_home(f)), None)
        if inner and not _SCRATCH.match(inner.removeprefix(around[-1] if around else "")):
            roots.add(inner)
        # A folder that only served to reach repositories below it is no project itself.
        for start in around:
            is_parent = inner is not None and inner in gits and len(inner) > len(start)
            (parents if is_parent else needed).add(start)
    loose = starts & holding  # a home counts only for files written straight into it
    return (roots - (parents - needed)) | loose


def _is_home(folder: str) -> bool:
    return folder in ("/", home_of(folder))


def _upwards(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.rpartition("/")[0]


def _on_drive(root: str) -> str:
    return f"{root[1].upper()}:\\" + root[3:].replace("/", "\\")
