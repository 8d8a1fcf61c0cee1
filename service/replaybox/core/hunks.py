"""One stretch of a diff."""

import msgspec


class Hunk(msgspec.Struct, frozen=True, gc=False):
    old_start: int
    new_start: int
    lines: tuple[str, ...]  # each starts with " ", "-", "+" or "\\" (no newline at end of file)
