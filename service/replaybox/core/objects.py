"""Git's names for things, and its paths as text."""

import hashlib
import re

from replaybox.core.patterns import regex

# How git announces a commit: the branch, whether it is the first, its id and its subject.
COMMIT_LINE = regex(
    r"^\[(detached HEAD|\S+) (\(root-commit\) )?([0-9a-f]{7,40})\] (.*)$", re.MULTILINE
)


def object_id(kind: bytes, data: bytes) -> str:
    return hashlib.sha1(b"%s %d\0%s" % (kind, len(data), data)).hexdigest()


def text_of(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def bytes_of(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
