"""Makes writes survive a power cut. Nothing else calls `os.fsync`."""

import errno
import fcntl
import os

_UNSUPPORTED = (errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY)


def sync(descriptor: int) -> None:
    # On macOS, fsync leaves the bytes in the drive's cache, which may write them in any order.
    if full := getattr(fcntl, "F_FULLFSYNC", None):
        try:
            fcntl.fcntl(descriptor, full)
        except OSError as error:
            if error.errno not in _UNSUPPORTED:  # as it is on network shares
                raise
        else:
            return
    os.fsync(descriptor)


def sync_path(path: str | os.PathLike[str]) -> None:
    """A file's content, or the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        sync(descriptor)
    finally:
        os.close(descriptor)
