"""Counts the lines that a change adds and removes."""


def count_lines(old: bytes, new: bytes) -> tuple[int, int]:
    """The fewest insertions and deletions. git's may both be higher, by the same number."""
    if b"\0" in old[:8000] or b"\0" in new[:8000]:
        return 0, 0
    before, after = _lines(old), _lines(new)
    places: dict[bytes, int] = {}
    for number, line in enumerate(before):
        places[line] = places.get(line, 0) | 1 << number
    # The longest common subsequence, a row of its table at a time: each zero bit is a line kept.
    row = full = (1 << len(before)) - 1
    for line in after:
        matches = row & places.get(line, 0)
        row = ((row + matches) | (row - matches)) & full
    removed = row.bit_count()
    return len(after) - len(before) + removed, removed


def _lines(data: bytes) -> list[bytes]:
    *whole, last = data.split(b"\n")
    return [*whole, last + b"\n"] if last else whole  # an unended line equals no ended one
