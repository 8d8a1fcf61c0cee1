"""The project's settings for a formatter: which files it leaves out, and when its style changes."""

import hashlib
import io
import json
import posixpath
import re
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from dulwich.ignore import IgnoreFilter, read_ignore_patterns

from replaybox.core.patterns import regex
from replaybox.replay.state.context import ReplayContext
from replaybox.shell.formatters import voice_of
from replaybox.shell.places import Footprint, Formatting, Site

_IGNORE_FILES = {"prettier": ".prettierignore", "stylelint": ".stylelintignore"}
_TOOL_TABLE = regex(rb"(?ms)^\[tool\.(?:ruff|black|isort)\b.*?(?=^\[|\Z)")
_PACKAGE_KEY = regex(rb'(?s)"(?:prettier|eslintConfig)": *\{.*?\}')


def fingerprint(context: ReplayContext, run: Formatting) -> str:
    """Changes when the settings do, after which nothing is known to be formatted."""
    starts = (".editorconfig", *voice_of(run).settings.split(), f".{run.tool.split()[0]}")
    digest = hashlib.sha256()

    def holds_settings(path: str) -> bool:
        name = posixpath.basename(path)
        return name.startswith(starts) and "cache" not in name

    for path in sorted(context.known_files().select(starts, holds_settings)):
        digest.update(context.space.read(path) or b"")
    for folder in _folders(context, run):
        for name, part in (("pyproject.toml", _TOOL_TABLE), ("package.json", _PACKAGE_KEY)):
            if data := context.space.read(f"{folder}/{name}"):
                digest.update(b"".join(part.findall(data)))
    return digest.hexdigest()[:16]


def scope(context: ReplayContext, run: Formatting) -> set[str]:
    """Those that the run looks at, to be read only."""
    named, ignores = Footprint(run.paths, run.suffixes), _exclusions(context, run)
    if not run.paths:
        return set()
    return context.known_files().select(
        (named, ignores),
        lambda path: named.covers(path) and not (ignores and ignores(path)),
        posixpath.commonprefix(list(named.starts())),
    )


def _exclusions(context: ReplayContext, run: Formatting) -> Callable[[str], bool] | None:
    """Whether the settings keep the formatter from a file. The same ones give the same test."""
    if any(re.match("--(ignore-path|config|no-ignore)", option) for option in run.options):
        return None
    if run.tool.startswith("biome"):
        for folder in _folders(context, run):
            for name in ("biome.json", "biome.jsonc"):
                if data := context.space.read(f"{folder}/{name}"):
                    return _by_biome(folder, data)
    name = _IGNORE_FILES.get(run.tool, "")
    if not name or not (data := context.space.read(f"{run.cwd}/{name}")):
        return None
    return _by_ignore_file(run.cwd, data)


@lru_cache(maxsize=16)
def _by_ignore_file(folder: str, data: bytes) -> Callable[[str], bool]:
    rules = IgnoreFilter(read_ignore_patterns(io.BytesIO(data)))

    def ignores(path: str) -> bool:
        name = path.removeprefix(f"{folder}/")
        folders = (name[: slash.end()] for slash in re.finditer("/", name))
        return name != path and any(map(rules.is_ignored, (*folders, name)))

    return ignores


def _folders(context: ReplayContext, run: Formatting) -> Iterator[str]:
    yield run.cwd
    yield from Site(run.cwd, context.state.root).parents()


@lru_cache(maxsize=16)
def _by_biome(folder: str, data: bytes) -> Callable[[str], bool]:
    try:
        files = json.loads(re.sub(rb"(?m)^\s*//.*", b"", data))["files"]
        patterns = [*files.get("includes", files.get("include", ["**"]))]
        patterns += [f"!{pattern}" for pattern in files.get("ignore", [])]
        rules = [(one.startswith("!"), one.lstrip("!").removeprefix("./")) for one in patterns]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return lambda _: False

    def ignores(path: str) -> bool:
        name = path.removeprefix(f"{folder}/")
        left_out = bool(rules) and not rules[0][0] and "includes" in files
        for negated, pattern in rules:
            if (_surely_matches if negated else _may_match)(name, pattern):
                left_out = negated
        return left_out and name != path

    return ignores


def _may_match(name: str, pattern: str) -> bool:
    wide = re.sub(r"\*\*/|\{.*\}", "*", pattern).rstrip("/")
    return fnmatchcase(f"{name}/", f"{wide}/*")


def _surely_matches(name: str, pattern: str) -> bool:
    marks = {"**/": "(.*/)?", "**": ".*", "*": "[^/]*"}
    pieces = re.split(r"(\*\*/|\*\*|\*)", pattern.rstrip("/"))
    exact = "".join(marks.get(piece, re.escape(piece)) for piece in pieces)
    return re.fullmatch(f"{exact}(/.*)?", name) is not None
