"""Every file that the replay holds or has a record of, kept current at the cost of what changes.

Steps that were not run ask about these all day, and each concerns few of them.
"""

from collections.abc import Callable, Hashable, Iterable

from replaybox.replay.files.ledger import Ledger
from replaybox.replay.files.workspace import Workspace, within
from replaybox.shell.places import FileIndex, Footprint

_MAX_SELECTIONS = 32


class KnownFiles:
    """An answer holds as of the last `catch_up`."""

    def __init__(self, space: Workspace, ledger: Ledger) -> None:
        self._space, self._ledger = space, ledger
        self._root: str | None = None
        self._index = FileIndex(())
        self._stale: set[str] = set()
        self._selections: dict[Hashable, tuple[Callable[[str], bool], set[str]]] = {}
        self._unchanged: dict[str, set[str]] = {}

    def note(self, paths: Iterable[str]) -> None:
        """These changed in the tree, which no longer lists them as touched."""
        if self._root is not None:
            self._stale.update(paths)

    def catch_up(self, root: str) -> None:
        space, ledger = self._space, self._ledger
        stale, self._stale = self._stale | space.touched | ledger.told, set()
        ledger.told.clear()
        for paths in self._unchanged.values():
            paths -= stale
        if root != self._root:
            self._root, self._index = root, FileIndex([*space.files(root), *ledger.records])
            self._selections.clear()
            for paths in self._unchanged.values():
                paths.clear()
            return
        for path in stale:
            known = path in ledger.records or (
                space.kind(path) in ("file", "link")
                and within(path, root)
                and "/.git/" not in path + "/"
            )
            if known == (path in self._index):
                continue
            (self._index.add if known else self._index.remove)(path)
            for wanted, paths in self._selections.values():
                if wanted(path):
                    paths ^= {path}

    def covered(self, one: Footprint) -> list[str]:
        return sorted(self._index.covered(one))

    def select(self, key: Hashable, wanted: Callable[[str], bool], start: str = "") -> set[str]:
        """The files that are `wanted`, to be read only. Each of them begins with `start`.

        The test must depend on the path alone, and be the same for the same `key`.
        """
        found = self._selections.pop(key, None)
        self._selections[key] = found or (wanted, set(filter(wanted, self._index.starting(start))))
        if len(self._selections) > _MAX_SELECTIONS:
            del self._selections[next(iter(self._selections))]
        return self._selections[key][1]

    def unchanged(self, key: str) -> set[str]:
        """A set that the caller fills. A path leaves it when its file or its record changes."""
        return self._unchanged.setdefault(key, set())
