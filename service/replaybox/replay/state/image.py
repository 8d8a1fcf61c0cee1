"""Which programs the sandbox has. An image may be the user's own, so it is asked."""

from collections.abc import Iterable

from replaybox.core.execution import STANDINS, Command
from replaybox.replay.files.workspace import Workspace

_FOLDERS = (f"{STANDINS}/bsd", f"{STANDINS}/bin", "/usr/local/bin", "/usr/bin", "/bin")
_LIST = """
compgen -b; compgen -k
/bin/zsh -fc 'print -l ${(k)builtins} ${(k)reswords} ${(k)aliases}'
"""


class Image:
    def __init__(self, space: Workspace) -> None:
        self._space = space
        self._listings: dict[tuple[str, ...], frozenset[str]] = {}

    def has(self, program: str, more_folders: Iterable[str] = ()) -> bool:
        """Whether a shell finds the program by its name, with these folders added to PATH."""
        return self._holds(_FOLDERS, program) or any(self.holds(f, program) for f in more_folders)

    def holds(self, folder: str, name: str) -> bool:
        return self._holds((folder,), name)

    def _holds(self, folders: tuple[str, ...], name: str) -> bool:
        space = self._space
        if any(space.kind(space.resolve(f"{folder}/{name}")) for folder in folders):
            return True
        if folders not in self._listings:
            script = (_LIST if folders == _FOLDERS else "") + 'ls -A -- "$@" 2>/dev/null'
            listed = space.run(Command(("/bin/bash", "-c", script, "bash", *folders), "/", 600))
            self._listings[folders] = frozenset(listed.output.decode(errors="replace").split("\n"))
        return name in self._listings[folders]
