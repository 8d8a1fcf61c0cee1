"""Caches, dependencies and build output: nobody's work, and not worth a line in the report."""

import io
import re
from collections.abc import Callable
from functools import lru_cache

from dulwich.ignore import IgnoreFilter, read_ignore_patterns

from replaybox.core.patterns import regex

_ALWAYS = regex(
    r"(^|/)(node_modules|__pycache__|\.venv|\.tox|\.cache|\.next|\.nuxt|\.turbo|\.gradle"
    r"|\.(mypy|pytest|ruff)_cache|[^/]+\.egg-info|\.DS_Store|\.git|\.jj)(/|$)"
    r"|\.(pyc|o|class|log|tmp|bak|orig|swp)$"
)
# Source folders have these names too.
_OUTPUT = regex(r"(?<![^/])(?:dist|build|_build|target|coverage|venv)(?=/|$)")
_MANIFESTS = """
    package.json Cargo.toml pyproject.toml setup.py pom.xml mix.exs build.gradle build.gradle.kts
    CMakeLists.txt
""".split()


def is_disposable(name: str, read: Callable[[str], bytes | None]) -> bool:
    """`name` is relative to the project, and `read` gives a file of the project by such a name.

    A folder with the name of build output counts if git ignores it. Where no ignore file is known,
    it counts at the top of the project or beside a manifest.
    """
    if _ALWAYS.search(name):
        return True
    for found in _OUTPUT.finditer(name):
        parent = name[: found.start()]
        above = ["", *(parent[: slash.end()] for slash in re.finditer("/", parent))]
        rules = [(top, data) for top in above if (data := read(f"{top}.gitignore")) is not None]
        if any(_filter(data).is_ignored(f"{name[len(top) : found.end()]}/") for top, data in rules):
            return True
        if not rules and (not parent or any(read(parent + file) for file in _MANIFESTS)):
            return True
    return False


def is_ignored(name: str, read: Callable[[str], bytes | None]) -> bool:
    """Whether any of the checkout's own rules may keep the file out of git."""
    tops = ["", *(name[: slash.end()] for slash in re.finditer("/", name))]
    files = [("", ".git/info/exclude"), *((top, f"{top}.gitignore") for top in tops)]
    return any(
        _filter(data).is_ignored(place[len(top) :])
        for top, file in files
        if (data := read(file)) is not None
        for place in (*tops, name)
        if len(place) > len(top)
    )


@lru_cache(maxsize=32)
def _filter(rules: bytes) -> IgnoreFilter:
    return IgnoreFilter(read_ignore_patterns(io.BytesIO(rules)))
