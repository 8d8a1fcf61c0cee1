"""Git's three-way merge of one file, on bytes."""

import tempfile
from typing import NamedTuple


class Merged(NamedTuple):
    data: bytes
    conflict: bool  # both sides are in `data`, between git's markers


def merge_file(base: bytes, ours: bytes, theirs: bytes) -> Merged | None:
    """`ours` is the file now, and `theirs` the one to bring back. None if they are not text."""
    if base in (ours, theirs) or ours == theirs:
        return Merged(theirs if base == ours else ours, False)
    if any(b"\0" in side for side in (base, ours, theirs)):
        return None
    import pygit2  # slow to import, and seldom needed

    # Latin-1 keeps every byte through the library's text.
    sides = [side.decode("latin-1").encode() for side in (base, ours, theirs)]
    with tempfile.TemporaryDirectory() as folder:
        scratch = pygit2.init_repository(folder, bare=True)
        old, now, restored = (
            pygit2.IndexEntry(name, scratch.create_blob(side), pygit2.enums.FileMode.BLOB)
            for name, side in zip(("base", "now", "restored"), sides, strict=True)
        )
        result = scratch.merge_file_from_index(old, now, restored)
    return Merged(result.contents.encode("latin-1"), not result.automergeable)
