"""One command on a copy, from the wait for a sandbox to the resulting tree."""

import io
import math
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dulwich.config import ConfigFile

from replaybox.core.errors import BadInputError, LimitError, SandboxError
from replaybox.core.execution import Command, Outcome, Sandbox
from replaybox.core.tree import Content, Entry, Tree, subtree
from replaybox.git.disarm import disarm
from replaybox.jobs import execution_tree
from replaybox.jobs.execution_effects import Effect, Notice, effects
from replaybox.jobs.execution_tree import COPY_ROOT, CopyLimits, Part, Scratch
from replaybox.jobs.tarball import tarball

if TYPE_CHECKING:
    from replaybox.jobs.service import Service

_SILENCE_SECONDS = 120  # a caller that stalls while sending holds a place that others want
_PIECE_BYTES = 1 << 19
_BACKLOG = 1000
# Every file has a new inode, which git's plumbing would take for an edit.
_REFRESH = ("git", "-c", "core.fsmonitor=", "-c", "core.hooksPath=/dev/null", "update-index")


@dataclass(frozen=True)
class Request:
    argv: tuple[str, ...]
    stdin: bytes
    seconds: float | None
    recovery: str
    checkpoint: int
    image: str
    author: str
    return_tree: bool


@dataclass(frozen=True)
class Output:
    descriptor: int  # 1 or 2
    data: bytearray


@dataclass(frozen=True)
class Disabled:
    path: str
    what: str


@dataclass(frozen=True)
class End:
    outcome: Outcome
    root: str


Event = Output | Effect | Disabled | bytes | End  # bytes are pieces of the tarball


class Execution:
    """The container is driven by a thread of its own, so a slow reader never holds it open."""

    def __init__(self, service: "Service", owner: str, spool: Path, limits: CopyLimits) -> None:
        self._service, self._owner, self._limits = service, owner, limits
        self._resources = ExitStack()
        self._content = self._resources.enter_context(closing(Scratch(spool)))
        self._sandbox: Sandbox | None = None
        self._stopped = False
        self._heard: float | None = None  # when, while the copy is arriving
        self._news = threading.Condition()
        self._backlog: deque[Output | Notice] = deque()  # the output limit bounds it
        self._ended: tuple[Request, Tree, Tree, End] | Exception | None = None

    def events(self, parts: Iterable[Part], request: Callable[[], Request]) -> Iterator[Event]:
        """`request` is called once the parts have all been read."""
        worker = threading.Thread(target=self._work, args=(parts, request), daemon=True)
        worker.start()
        try:
            while item := self._next():
                yield item
            if isinstance(self._ended, Exception):
                raise self._ended
            assert self._ended
            yield from self._conclude(*self._ended)
        finally:
            self.stop()
            worker.join(2)  # an image build is deaf to `stop`
            self._resources.close()

    def stop(self) -> None:
        """End the command and remove its container, from any thread."""
        with self._news:
            self._stopped = True
            self._news.notify_all()
        if self._sandbox:
            self._sandbox.close()

    def _check(self) -> None:
        if self._stopped:
            raise SandboxError("The command was stopped before its end. Run it again.")

    def _next(self) -> Output | Notice | None:
        with self._news:
            while not self._backlog and self._ended is None:
                self._check()
                if (heard := self._heard) and time.monotonic() - heard > _SILENCE_SECONDS:
                    raise LimitError(f"No more of the copy came for {_SILENCE_SECONDS} s.")
                self._news.wait(1)
            return self._backlog.popleft() if self._backlog else None

    def _notice(self, text: str) -> None:
        self._check()
        with self._news:
            self._backlog.append(Notice(text))
            self._news.notify_all()

    def _output(self, descriptor: int, data: bytes) -> None:
        with self._news:
            # Far behind, the order between the two streams gives way to keeping few pieces.
            for back in range(1, min(len(self._backlog), 1 + (len(self._backlog) > _BACKLOG)) + 1):
                last = self._backlog[-back]
                if isinstance(last, Output) and last.descriptor == descriptor:
                    if len(last.data) < _PIECE_BYTES:
                        last.data.extend(data)
                        return
                    break
            self._backlog.append(Output(descriptor, bytearray(data)))
            self._news.notify_all()

    def _work(self, parts: Iterable[Part], request: Callable[[], Request]) -> None:
        ended: tuple[Request, Tree, Tree, End] | Exception
        try:
            with self._service.runner.slot(self._owner, lambda: not self._stopped):
                self._check()
                copy = execution_tree.receive(self._timed(parts), self._content, self._limits)
                ended = self._run(request(), copy)
        except Exception as error:
            ended = error
        with self._news:
            self._ended = ended
            self._news.notify_all()

    def _timed(self, parts: Iterable[Part]) -> Iterator[Part]:
        self._heard = time.monotonic()
        for part in parts:
            self._heard = time.monotonic()
            yield part
        self._heard = None

    def _run(self, request: Request, project: Tree) -> tuple[Request, Tree, Tree, End]:
        service, root, toolchain = self._service, COPY_ROOT, request.image
        if request.recovery:
            if project:
                raise BadInputError("Send a copy or name a recovery, but not both.")
            recovery = service.recoveries.get(self._owner, request.recovery)
            stored = self._resources.enter_context(closing(service.store.content(recovery.job.id)))
            self._content.under = stored
            project, root = execution_tree.recovered(
                service.store, recovery, request.checkpoint, stored
            )
            toolchain = toolchain or recovery.spec.image
        layout = execution_tree.layout_for(root)
        before = starting_tree(project, root, request.author, self._content)
        after = dict(before)

        if root == COPY_ROOT and not toolchain:
            self._sandbox = service.warm.take(self._content)
            # Last of all, since starting a container would slow this command down.
            self._resources.callback(service.warm.refill)
        if self._sandbox is None:
            image = service.docker.image(self._notice, toolchain)
            self._check()
            self._sandbox = service.docker.open(layout, self._content, image=image)
        with closing(self._sandbox) as sandbox:
            self._check()
            fill(sandbox, after, root)
            seconds = request.seconds or math.inf
            outcome = sandbox.run(
                Command(request.argv, root, seconds, stdin=request.stdin, on_output=self._output)
            )
        update(after, outcome)
        return request, before, after, End(outcome, root)

    def _conclude(self, request: Request, before: Tree, after: Tree, end: End) -> Iterator[Event]:
        if end.outcome.left_running:
            yield Notice("The command left processes running, which were ended with it.")
        yield from effects(before, after, end.root, self._content)
        if request.return_tree:
            tree, disabled = disarm(subtree(after, end.root), self._content)
            yield from (Disabled(each["path"], each["what"]) for each in disabled)
            yield from tarball(tree, self._content, gzip=True)
        yield end


def starting_tree(project: Tree, root: str, author: str, content: Content) -> Tree:
    """The project at `root`, and a home folder in which git knows the author."""
    tree = {f"{root}/{path}": entry for path, entry in project.items()}
    tree[root] = Entry("dir", 0o755)
    if author:
        if not (match := re.fullmatch(r"([^<>\n\0]+) <([^<>\n\0]*)>", author)):
            raise BadInputError("The author is not of the form 'Name <email>'.")
        config, file = ConfigFile(), io.BytesIO()
        config.set("user", "name", match[1].encode())
        config.set("user", "email", match[2].encode())
        config.write_to_file(file)
        identity = Entry("file", 0o644, 0, file.tell(), content.put(file.getvalue()))
        tree[f"{execution_tree.layout_for(root).home}/.gitconfig"] = identity
    return tree


def fill(sandbox: Sandbox, tree: Tree, root: str) -> None:
    """Put `tree` in the sandbox, and update it with what that changes."""
    sandbox.apply(tree)
    if f"{root}/.git/index" in tree:
        update(tree, sandbox.run(Command((*_REFRESH, "-q", "--refresh"), root, 120)))


def update(tree: Tree, outcome: Outcome) -> None:
    for path, entry in outcome.changes.items():
        if entry is None:
            tree.pop(path, None)
        else:
            tree[path] = entry
