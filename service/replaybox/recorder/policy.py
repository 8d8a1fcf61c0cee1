"""What is worth keeping, and how much of it."""

import os

WORK, IGNORED, GIT = range(3)

# Each path costs at least LEAST, so that a budget bounds their number too.
BUDGETS = (2 << 30, 32 << 20, 4 << 30)
LEAST = 16 << 10
LARGEST = (100 << 20, 1 << 20, 4 << 30)
MOST_NAMES = 100_000
_SMALL_FOLDER = 200

# Left out unless tracked, even where no rule ignores them.
CACHES = frozenset(
    """node_modules __pycache__ .venv .tox .nox .mypy_cache .pytest_cache .ruff_cache .next .nuxt
    .svelte-kit .turbo .parcel-cache .pnpm-store .dart_tool""".split()
)
MARKERS = frozenset(("CACHEDIR.TAG", "pyvenv.cfg"))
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


def is_passing(name: str) -> bool:
    """Git's locks and half-written objects, which would block a restored repository."""
    return name.endswith((".lock", ".ipc")) or name.startswith(_PASSING) or name == "gc.pid"


_PASSING = ("tmp_obj_", "tmp_pack_", "tmp_idx_", "tmp_rev_", ".tmp-")


def why_not_folder(path: str) -> str:
    """Why an ignored folder is left out whole; empty if it is small enough to keep."""
    todo, count = [path], 0
    while todo:
        folder = todo.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    if (count := count + 1) > _SMALL_FOLDER:
                        marked = any(os.path.lexists(f"{path}/{name}") for name in MARKERS)
                        return "rebuildable" if marked else "ignored"
                    if entry.is_dir(follow_symlinks=False) and not is_output(entry.name, True):
                        todo.append(entry.path)
        except OSError:
            continue
    return ""
