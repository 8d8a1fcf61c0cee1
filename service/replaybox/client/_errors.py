"""The client's errors. Programs branch on the type and on `reason`, never on the text."""

from collections.abc import Iterator
from contextlib import contextmanager

from replaybox.core.errors import BadInputError, ReplayboxError

__all__ = ["BadInputError", "ReplayboxError", "reading", "writing"]


@contextmanager
def reading(what: object) -> Iterator[None]:
    """Report a failure to read an input as the caller's to fix."""
    try:
        yield
    except OSError as error:
        raise BadInputError(
            f"Cannot read {error.filename or what}: {error.strerror or error}. "
            "Check the path and its permissions.",
            reason="UNREADABLE",
        ) from error


@contextmanager
def writing(what: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ReplayboxError(
            f"Cannot write {what}: {error.strerror or error}. "
            "Check the free space and permissions, or choose another place.",
            reason="UNWRITABLE",
        ) from error
