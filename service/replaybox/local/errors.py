"""Turns a failure to read or write a local file into an error that names the next step."""

from collections.abc import Iterator
from contextlib import contextmanager

from replaybox.core.errors import BadInputError, ReplayboxError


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
