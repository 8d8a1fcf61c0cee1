"""What can go wrong in the store."""

import errno
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from replaybox.core.errors import ReplayboxError


class StoreError(ReplayboxError):
    """The store cannot be read or written; the request is not at fault."""

    default_reason = "STORE_FAILED"
    fault = ""  # for damage: what is wrong, without the advice


class LeaseLostError(Exception):
    """The job was cancelled, interrupted or taken over, so this runner may write no more."""


def disk_full(place: Path | str) -> StoreError:
    return StoreError(
        f"The disk that holds {place} is full. Free some space and try again.", reason="DISK_FULL"
    )


def despite_full_disk(write: Callable[[], object]) -> None:
    """A transaction that meets a full disk frees the database's reserve, so a second may fit."""
    try:
        write()
    except StoreError as error:
        if error.reason != "DISK_FULL":
            raise
        write()


def damaged(what: str) -> StoreError:
    error = StoreError(
        f"The store is damaged: {what}. Start the recovery again, or run `replaybox archive sync`: "
        "they send what is damaged anew. `replaybox store check` lists all that is.",
        reason="STORE_DAMAGED",
    )
    error.fault = what
    return error


def unusable(place: Path, cause: object) -> StoreError:
    return StoreError(
        f"Cannot use the store at {place}: {cause}. "
        "Set REPLAYBOX_HOME to a folder that you can write to."
    )


def unavailable(place: str, cause: str, setting: str) -> StoreError:
    return StoreError(
        f"Cannot reach {place}: {cause}. Check that it is running, and check REPLAYBOX_{setting} "
        "and its credentials.",
        reason="STORE_UNAVAILABLE",
    )


@contextmanager
def explained(place: Path) -> Iterator[None]:
    """Turns a failed system call into an error that says what to do."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise disk_full(place) from error
        raise unusable(place, error.strerror) from error
