"""Where the writable mounts go, so that each path sits where it did on the user's machine."""

from collections.abc import Callable, Collection, Iterable

from replaybox.core.errors import BadInputError
from replaybox.core.execution import SCRATCH, Layout
from replaybox.core.tools import FOLDER
from replaybox.sandbox.frames import is_normal

IDENTITY = "/run/replaybox-user"  # the image's /etc/passwd is a link into it
MAX_MOUNTS = 32

# Every other top-level folder is absent or empty in the image, which spares looking.
_SYSTEM = {"bin", "etc", "lib", "lib32", "lib64", "libx32", "opt", "run", "sbin", "usr", "var"}
_RESERVED = ("/dev", "/proc", "/sys", SCRATCH, IDENTITY, FOLDER)

# Of the given paths, those that are absent or empty folders in the image, with no link or file
# on the way to them.
FindVacant = Callable[[list[str]], Collection[str]]


def inside(path: str, folders: Iterable[str]) -> bool:
    return any(path == folder or path.startswith(f"{folder}/") for folder in folders)


def _lineage(path: str) -> list[str]:
    """The path and its ancestors, highest first; none if nothing may be mounted for it."""
    if not is_normal(path) or inside(path, _RESERVED):
        return []
    names = path.split("/")
    lineage = ["/".join(names[:end]) for end in range(2, len(names) + 1)]
    return lineage[1:] if names[1] in _SYSTEM else lineage[:1]


def plan_mounts(layout: Layout, find_vacant: FindVacant) -> list[str]:
    paths = ("/tmp", *layout.required, layout.home, *layout.optional)
    lineages = {path: _lineage(path) for path in paths}
    unknown = sorted({p for line in lineages.values() for p in line if p.count("/") > 1})
    vacant = find_vacant(unknown) if unknown else ()
    mounts: list[str] = []
    for path, lineage in lineages.items():
        mount = next((p for p in lineage if p.count("/") == 1 or p in vacant), None)
        if mount in mounts:
            continue
        if mount and len(mounts) < MAX_MOUNTS:
            mounts.append(mount)
        elif path in layout.required:
            raise BadInputError(
                f"The sandbox cannot put a project at {path!r}: its own system uses that path. "
                "Name the project's own folder as the source root.",
                reason="ROOT_UNAVAILABLE",
            )
    return mounts
