"""Runs a command on a copy, and gathers what it did."""

import os
import stat
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import grpc

from replaybox.client._connection import Connection
from replaybox.client._copy import PIECE_BYTES, Copy
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.core.execution import MAX_STDIN_BYTES
from replaybox.local.errors import writing
from replaybox.local.files import new_file
from replaybox.v1 import execution_pb2 as pb
from replaybox.v1 import info_pb2


@dataclass(frozen=True, kw_only=True)
class PathChange:
    path: str
    """Relative to the project, or absolute if it lies outside."""
    change: str
    """added, changed or deleted."""
    kind: str
    """file, folder or symlink: what it is now, or was before it was deleted."""
    old_mode: int | None
    new_mode: int | None
    """Permission bits."""


@dataclass(frozen=True, kw_only=True)
class RefChange:
    repository: str
    """Its folder within the project; "." for the project's own."""
    name: str
    old: str | None
    new: str | None
    """An object id or, for a HEAD on a branch, the branch's full name."""


@dataclass(frozen=True, kw_only=True)
class UnreachableCommit:
    repository: str
    id: str
    subject: str
    destroyed: bool
    """Its object is gone too, so no reflog can bring it back."""


@dataclass(frozen=True, kw_only=True)
class Execution:
    exit_code: int
    limit: str | None
    """What ended the command, if not itself: time, memory, disk, processes or output."""
    reason: str
    """That limit in words."""
    root: str
    """Where the project was in the container."""
    stdout: bytes
    stderr: bytes
    """Each is empty if it went to a callback."""
    paths: tuple[PathChange, ...]
    refs: tuple[RefChange, ...]
    unreachable: tuple[UnreachableCommit, ...]
    left_out: tuple[tuple[str, str], ...]
    """Each path that the copy lacks, and why."""
    disabled: tuple[tuple[str, str], ...]
    """Each path in the saved tree that git would have run something from, and what."""
    notices: tuple[str, ...]


def execute(
    connection: Connection,
    spec: pb.ExecutionSpec,
    copy: Copy,
    stdin: bytes,
    output: Path | None,
    on_stdout: Callable[[bytes], object] | None,
    on_stderr: Callable[[bytes], object] | None,
    on_notice: Callable[[str], object],
) -> Execution:
    _refuse_too_much(connection, copy, stdin)
    stdout, stderr, notices = bytearray(), bytearray(), []
    effects, end = pb.Effects(), None
    with ExitStack() as stack:
        tree = stack.enter_context(new_file(output, replace=False)) if output else None
        for response in _responses(connection, spec, copy, stdin, stack):
            match response.WhichOneof("event"):
                case "stdout":
                    (on_stdout or stdout.extend)(response.stdout)
                case "stderr":
                    (on_stderr or stderr.extend)(response.stderr)
                case "notice":
                    notices.append(response.notice)
                    on_notice(response.notice)
                case "effects":
                    effects.MergeFrom(response.effects)
                case "tree" if tree:
                    with writing(output):
                        tree.write(response.tree)
                case "end":
                    end = response.end
        if end is None:
            raise ReplayboxError("The server did not say how the command ended. Run it again.")
    return Execution(
        exit_code=end.exit_code,
        limit=end.limit or None,
        reason=end.reason,
        root=os.fsdecode(end.root),
        stdout=bytes(stdout),
        stderr=bytes(stderr),
        paths=tuple(map(_path, effects.paths)),
        refs=tuple(map(_ref, effects.refs)),
        unreachable=tuple(map(_commit, effects.unreachable)),
        left_out=tuple(copy.left_out),
        disabled=tuple((os.fsdecode(item.path), item.what) for item in effects.disabled),
        notices=tuple(notices),
    )


def _refuse_too_much(connection: Connection, copy: Copy, stdin: bytes) -> None:
    """The server would too, but only after all that fits had been read and sent."""
    if len(stdin) > MAX_STDIN_BYTES:
        raise BadInputError(
            f"Standard input is past the limit of {MAX_STDIN_BYTES:,} bytes. "
            "Put it in the copy instead.",
            reason="LIMIT_EXCEEDED",
        )
    sizes = {
        name: len(local.source) if isinstance(local.source, bytes) else local.status.st_size
        for name, local in copy.entries.items()
        if stat.S_ISREG(local.status.st_mode)
    }
    total = sum(sizes.values())
    if total < PIECE_BYTES and len(copy.entries) < 1000:
        return  # sending it is as quick as asking
    limits = connection.call(connection.info.GetServerInfo, info_pb2.GetServerInfoRequest()).limits
    largest = max(sizes, key=sizes.__getitem__, default="")
    for amount, limit, what in (
        (len(copy.entries), limits.max_files, "paths"),
        (sizes.get(largest, 0), limits.max_baseline_file_bytes, f"bytes in one file, {largest!r}"),
        (total, limits.max_tree_bytes, "bytes"),
    ):
        if amount > limit:
            raise BadInputError(
                f"The copy is past the limit of {limit:,} {what}. Choose a smaller folder.",
                reason="LIMIT_EXCEEDED",
            )


def _responses(
    connection: Connection, spec: pb.ExecutionSpec, copy: Copy, stdin: bytes, stack: ExitStack
) -> Iterator[pb.ExecuteResponse]:
    unread: list[ReplayboxError] = []

    def requests() -> Iterator[pb.ExecuteRequest]:
        try:
            yield from copy.messages()
        except ReplayboxError as error:  # gRPC would swallow it; with no spec, nothing runs
            unread.append(error)
            return
        for start in range(0, len(stdin), PIECE_BYTES):
            yield pb.ExecuteRequest(stdin=stdin[start : start + PIECE_BYTES])
        yield pb.ExecuteRequest(spec=spec)

    def begin() -> Iterator[pb.ExecuteResponse]:
        call = connection.executions.Execute(requests())
        stack.callback(call.cancel)
        return chain([next(call, pb.ExecuteResponse())], call)

    # Until something has been passed on, starting again repeats nothing that anyone saw.
    try:
        yield from connection.retry(begin)
    except ReplayboxError as error:
        raise (unread[0] if unread else error) from None
    except grpc.RpcError as error:
        failure = connection.translate(error)
        failure.args = (f"{failure}\nThe original is untouched, so it is safe to run this again.",)
        raise failure from None


def _path(wire: pb.PathChange) -> PathChange:
    old, new = wire.old_mode, wire.new_mode
    kinds = {stat.S_IFDIR: "folder", stat.S_IFLNK: "symlink"}
    return PathChange(
        path=os.fsdecode(wire.path),
        change="changed" if old and new else "added" if new else "deleted",
        kind=kinds.get(stat.S_IFMT(new or old), "file"),
        old_mode=stat.S_IMODE(old) if old else None,
        new_mode=stat.S_IMODE(new) if new else None,
    )


def _ref(wire: pb.RefChange) -> RefChange:
    return RefChange(
        repository=os.fsdecode(wire.repository),
        name=os.fsdecode(wire.name),
        old=os.fsdecode(wire.old_value) or None,
        new=os.fsdecode(wire.new_value) or None,
    )


def _commit(wire: pb.UnreachableCommit) -> UnreachableCommit:
    return UnreachableCommit(
        repository=os.fsdecode(wire.repository),
        id=wire.id,
        subject=wire.subject,
        destroyed=wire.destroyed,
    )
