"""What a recovery hands back: its report, and the tree of its result or of a checkpoint."""

import hashlib
from collections.abc import Iterator
from contextlib import closing

from replaybox.core.errors import BadInputError
from replaybox.core.objects import text_of
from replaybox.core.tree import subtree
from replaybox.jobs.model import Recovery
from replaybox.jobs.tarball import FORM, tarball
from replaybox.replay.state.report_format import ErrorRow, Report
from replaybox.store.manifests import Manifests
from replaybox.store.store import Store


def read_report(store: Store, recovery: Recovery) -> bytes:
    job, status = recovery.job, recovery.status
    if failure := status.failure:
        # Made on demand, since a full disk may be the failure.
        error = ErrorRow(failure.reason, failure.message)
        return Report(id=job.id, status="failed", error=error).encode()
    if not status.report:
        raise BadInputError(
            f"Recovery {job.id} is {job.state}, so it has no report. Let it finish, or resume it.",
            reason="NO_REPORT",
        )
    return store.content(job.id).get(status.report)


def stream_tarball(
    store: Store, recovery: Recovery, number: int, *, gzip: bool, offset: int, etag: str
) -> Iterator[tuple[bytes, str]]:
    """Pieces of checkpoint `number`, or for 0 of the result, each with the tarball's etag."""
    manifest, root = source_tree(store, recovery, number)
    current = hashlib.sha256(repr((manifest, root, gzip, FORM)).encode()).hexdigest()[:32]
    if etag not in ("", current):
        raise BadInputError(
            "The tarball has changed since this download began. Download it from the start.",
            reason="TARBALL_CHANGED",
        )
    if offset < 0:
        raise BadInputError(f"Offset {offset} is negative.", reason="BAD_OFFSET")
    with closing(store.content(recovery.job.id)) as content:
        tree = Manifests(content).load(manifest)
        if root is not None:
            from replaybox.git.disarm import disarm

            tree = disarm(subtree(tree, root), content)[0]
        for piece in tarball(tree, content, gzip=gzip, offset=offset):
            yield piece, current


def source_tree(store: Store, recovery: Recovery, number: int) -> tuple[str, str | None]:
    """A manifest, and where the project is in it unless it holds the project alone."""
    job = recovery.job
    has = f"checkpoints 1 to {job.checkpoints}" if job.checkpoints else "no checkpoint"
    if number:
        known = 0 < number <= job.checkpoints
        checkpoint = store.records.checkpoint(job.id, number) if known else None
        if checkpoint is None:
            raise BadInputError(
                f"There is no checkpoint {number}: recovery {job.id} has {has}.",
                reason="CHECKPOINT_NOT_FOUND",
            )
        return checkpoint.manifest, text_of(checkpoint.root)
    if recovery.status.result:
        return recovery.status.result, None
    why = (
        "a dry run, so it has no files. Recover again without --dry-run"
        if recovery.spec.dry_run
        else f"{job.state}, so it has no result. Let it finish, or resume it; it has {has}"
    )
    raise BadInputError(f"Recovery {job.id} is {why}.", reason="NO_RESULT")
