"""One container that holds a recovery's project while commands run in it, one after another."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

from replaybox.core.errors import SandboxError
from replaybox.core.execution import Command, Outcome, Sandbox
from replaybox.core.tools import Unavailable, Wanted
from replaybox.core.tree import Tree, subtree
from replaybox.git.disarm import disarm
from replaybox.jobs.execution import fill, starting_tree, update
from replaybox.jobs.execution_tree import Scratch, layout_for, recovered
from replaybox.jobs.tarball import tarball
from replaybox.sandbox.session import PATH

if TYPE_CHECKING:
    from replaybox.jobs.service import Service
    from replaybox.sandbox.toolbox import FetchingToolbox


class Work:
    """None of it enters the store. `notices` gathers news for a person, for the caller to empty."""

    def __init__(self, service: "Service", owner: str, wanted: Callable[[], bool]) -> None:
        self._service, self._owner, self._wanted = service, owner, wanted
        self._resources = ExitStack()
        self._content = self._resources.enter_context(closing(Scratch(service.settings.home)))
        self._sandbox: Sandbox | None = None
        self._toolbox: FetchingToolbox | None = None
        self._versions: Mapping[str, str] = {}
        self._programs: dict[str, str] = {}  # the folder of each that was fetched
        self._tree: Tree = {}
        self.root = ""
        self.notices: list[str] = []

    def start(self, id: str, author: str, versions: Mapping[str, str]) -> None:
        service, keep = self._service, self._resources.enter_context
        recovery = service.recoveries.get(self._owner, id)
        self._content.under = stored = keep(closing(service.store.content(recovery.job.id)))
        project, self.root = recovered(service.store, recovery, 0, stored)
        self._tree = starting_tree(project, self.root, author, self._content)
        keep(service.runner.slot(self._owner, self._wanted))
        image = service.docker.image(self.notices.append, recovery.spec.image)
        if recovery.spec.fetch_tools:
            self._toolbox, self._versions = service.docker.toolbox(self.notices.append), versions
            self._resources.callback(self._toolbox.fetcher.close)
        layout, tools = layout_for(self.root), bool(self._toolbox)
        self._sandbox = keep(
            closing(service.docker.open(layout, self._content, image=image, tools=tools))
        )
        if not self._wanted():
            raise SandboxError("The work was stopped before it began. Run it again.")
        fill(self._sandbox, self._tree, self.root)

    def run(
        self, argv: tuple[str, ...], stdin: bytes, seconds: float, programs: Sequence[str]
    ) -> Outcome:
        assert self._sandbox
        self._fetch(programs)
        root = self._tree.get(self.root)
        cwd = self.root if root and root.kind == "dir" else "/"
        env = {"PATH": ":".join([PATH, *self._programs.values()])}
        outcome = self._sandbox.run(Command(argv, cwd, seconds, env, stdin))
        update(self._tree, outcome)
        return outcome

    def _fetch(self, programs: Sequence[str]) -> None:
        for name in programs:
            if self._toolbox and name not in self._programs:
                found = self._toolbox.program(Wanted(name, self._versions.get(name, "")))
                if isinstance(found, Unavailable):
                    self.notices.append(f"Could not fetch {name[:100]}: {found.reason}.")
                else:
                    self._programs[name] = found.bin

    def tarball(self) -> Iterator[bytes]:
        tree, disabled = disarm(subtree(self._tree, self.root), self._content)
        self.notices += (
            f"Disabled in the copy: {one['path']} ({one['what']})." for one in disabled
        )
        return tarball(tree, self._content, gzip=True)

    def stop(self) -> None:
        """End the command and remove its container, from any thread."""
        if self._toolbox:
            self._toolbox.fetcher.interrupt()
        if self._sandbox:
            self._sandbox.close()

    def close(self) -> None:
        self._resources.close()
