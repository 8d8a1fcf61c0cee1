"""What is worth keeping, and how much of it."""

import os
from collections.abc import Collection
from contextlib import suppress
from itertools import islice

from replaybox.core.secret_names import is_secret_file

WORK, IGNORED, GIT = range(3)

# Each path costs at least LEAST, so that a budget bounds their number too.
BUDGETS = (2 << 30, 32 << 20, 4 << 30)
LEAST = 16 << 10
LARGEST = (100 << 20, 1 << 20, 4 << 30)
MOST_NAMES = 100_000
_SMALL_FOLDER, _FEW_NAMES = 200, 20

# Left out unless tracked, even where no rule ignores them.
CACHES = frozenset(
    """node_modules __pycache__ .venv .tox .nox .mypy_cache .pytest_cache .ruff_cache .next .nuxt
    .svelte-kit .turbo .parcel-cache .pnpm-store .dart_tool""".split()
)
_VIRTUAL_ENVIRONMENT = frozenset(
    """pyvenv.cfg bin lib lib64 include share etc man Lib Scripts Include CACHEDIR.TAG .gitignore
    .lock .DS_Store""".split()
)
_OUTPUT_FOLDERS = frozenset(
    """build dist target obj coverage htmlcov .cache .gradle .hypothesis .build _build .zig-cache
    zig-out DerivedData Pods bower_components""".split()
)
_OUTPUT_ENDINGS = (".pyc", ".pyo", ".o", ".class", ".tsbuildinfo", ".egg-info", ".DS_Store")

# What a linked worktree shares with the main one. The rest is its own.
SHARED = frozenset(
    """objects refs packed-refs reftable logs config hooks info shallow lfs rr-cache remotes
    branches description""".split()
)


def is_output(name: str, is_dir: bool) -> bool:
    """Of something that is ignored."""
    return name.endswith(_OUTPUT_ENDINGS) or (
        is_dir and (name in CACHES or name in _OUTPUT_FOLDERS)
    )


def is_marked(names: Collection[str]) -> bool:
    """Whether a folder says that it is a cache. Some people work inside a virtual environment."""
    if "pyvenv.cfg" in names:
        return _VIRTUAL_ENVIRONMENT.issuperset(names)
    return "CACHEDIR.TAG" in names


def cost(name: str, size: int) -> int:
    """Settings are kept whatever else has used up the budget."""
    settings = size < LEAST and (name.startswith(".env") or is_secret_file(name))
    return 0 if settings else max(size, LEAST)


def is_passing(name: str) -> bool:
    """Git's locks and half-written objects, which would block a restored repository."""
    return name.endswith((".lock", ".ipc")) or name.startswith(_PASSING) or name == "gc.pid"


_PASSING = ("tmp_obj_", "tmp_pack_", "tmp_idx_", "tmp_rev_", ".tmp-")


def is_small(path: str) -> bool:
    """Whether an ignored folder is small enough to keep."""
    todo, count = [path], 0
    while todo:
        with suppress(OSError), os.scandir(todo.pop()) as entries:
            for entry in entries:
                if (count := count + 1) > _SMALL_FOLDER:
                    return False
                if entry.is_dir(follow_symlinks=False) and not is_output(entry.name, True):
                    todo.append(entry.path)
    return True


def why_not_top(path: str) -> str:
    """Why not even the top of a large ignored folder is kept; empty if it has few names."""
    with suppress(OSError), os.scandir(path) as entries:
        names = [entry.name for entry in islice(entries, _FEW_NAMES + 1)]
        if len(names) <= _FEW_NAMES and ".git" not in names:  # half a repository is of no use
            return ""
    return "rebuildable" if os.path.lexists(f"{path}/CACHEDIR.TAG") else "ignored"
