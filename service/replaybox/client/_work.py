"""Runs commands one after another on a copy of the project as it was at some step."""

import io
import os
import queue
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc

from replaybox.client._calls import RecoveryCalls
from replaybox.client._connection import Connection
from replaybox.client._download import PieceReader
from replaybox.client._undo_checkout import Checkout
from replaybox.client._unpack import Unpacked, unpack
from replaybox.core.errors import ReplayboxError
from replaybox.local import user
from replaybox.local.paths import StrPath, claude_folder, local_path
from replaybox.v1 import execution_pb2 as pb


@dataclass(frozen=True, kw_only=True)
class Ran:
    exit_code: int
    output: bytes
    """Standard output and error, interleaved. Past 1 MiB, the middle is left out."""
    notes: bytes
    """What it appended to /run/replaybox/notes."""
    reason: str
    """The limit that ended it, if any, in words."""


class Workplace:
    """A container with no network, in which the project is at `root`, its original path."""

    def __init__(self, connection: Connection, on_notice: Callable[[str], object]) -> None:
        self._connection, self._on_notice = connection, on_notice
        self._requests: queue.SimpleQueue[pb.WorkRequest | None] = queue.SimpleQueue()
        self._call = connection.executions.Work(iter(self._requests.get, None))
        self.root = ""

    def run(
        self,
        argv: Sequence[str],
        *,
        stdin: bytes = b"",
        timeout: float | None = None,
        programs: Sequence[str] = (),
    ) -> Ran:
        """`programs` are fetched first, if the recovery was made with `fetch_tools`."""
        command = pb.WorkCommand(argv=map(os.fsencode, argv), stdin=stdin, programs=programs)
        if timeout:
            command.timeout.FromNanoseconds(round(timeout * 1e9))
        parts = list(self._ask(pb.WorkRequest(command=command)))
        return Ran(
            exit_code=parts[-1].end.exit_code,
            output=b"".join(part.output for part in parts),
            notes=b"".join(part.notes for part in parts),
            reason=parts[-1].end.reason,
        )

    def save(self, target: StrPath) -> Unpacked:
        """Put the project, as it now is, in a new or empty folder."""
        pieces = (part.tree for part in self._ask(pb.WorkRequest(send_tree=True)))
        return unpack(io.BufferedReader(PieceReader(pieces)), local_path(target))

    def _start(self, start: pb.WorkStart) -> None:
        self.root = os.fsdecode(list(self._ask(pb.WorkRequest(start=start)))[-1].end.root)

    def _ask(self, request: pb.WorkRequest) -> Iterator[pb.WorkResponse]:
        self._requests.put(request)
        try:
            for response in self._call:
                if response.HasField("notice"):
                    self._on_notice(response.notice)
                yield response
                if response.HasField("end"):
                    return
        except grpc.RpcError as error:
            raise self._connection.translate(error) from None
        raise ReplayboxError("The sandbox has ended. The original is untouched: run this again.")

    def _close(self) -> None:
        self._requests.put(None)
        self._call.cancel()


class WorkCalls(RecoveryCalls):
    def recover_before(self, step: int, *, checkout: StrPath | None = None, **options: Any) -> str:
        """The id of a working recovery of the project just before this step, with nothing undone.

        `checkout` is the project as it is now: what is older than the step is taken from it. The
        other options are those of `start`.
        """
        if checkout is not None:
            from replaybox.settings import load_settings

            private = [load_settings().home, claude_folder(options.get("claude_dir"))]
            tree = Checkout(Path(local_path(checkout)).resolve(), private).tree
            options |= {"baseline": tree, "from_checkout": True, "rewind_checkout": True}
        job = self._replayed(cutoff=step, **options)
        if job.state != "complete":
            raise ReplayboxError(f"Recovery {job.id} was {job.state}. Run this again.")
        return job.id

    @contextmanager
    def work(
        self,
        recovery: str,
        *,
        versions: Mapping[str, str] | None = None,
        on_notice: Callable[[str], object] = lambda _: None,
    ) -> Iterator[Workplace]:
        """A container with a copy of the recovery's result, for two hours at most.

        `versions` are the releases to prefer of programs that are fetched.
        """
        author = user.default_author("")
        place = Workplace(self._connection, on_notice)
        try:
            place._start(pb.WorkStart(recovery_id=recovery, author=author, versions=versions))
            yield place
        finally:
            place._close()
