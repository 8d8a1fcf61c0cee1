"""Finds logs that are past a limit before a job is made of them, at a fraction of a reading."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import BinaryIO

from replaybox.logs.limits import LogLimits, PastLimitError, nests_deeper
from replaybox.logs.lines import numbered_lines
from replaybox.logs.paths import Roots
from replaybox.logs.scan import scan
from replaybox.logs.spool import EMPTY
from replaybox.logs.timeline import is_log

Logs = Mapping[str, Callable[[], BinaryIO]]

_MOST_BYTES = 1 << 30  # so that a call stays short; the job's own reading meets the rest
_AT_ONCE = threading.Semaphore(2)  # each may hold a line of the greatest length


def require_within(files: Logs, roots: Sequence[str], limits: LogLimits) -> None:
    """Raises the `LimitError` that reading would. A quick look suspects, and the reader decides."""
    with _AT_ONCE:
        if not _suspect(files, limits):
            return
        project, count = Roots(roots), 0
        for name, stream in _opened(files):
            log = scan(name, stream, project, lambda _: EMPTY, limits, count)
            count += len(log.entries) + len(log.flaws)


def _suspect(files: Logs, limits: LogLimits) -> bool:
    lines = size = 0
    try:
        for _, stream in _opened(files):
            for _, line in numbered_lines(stream, limits.line_bytes):
                # An event takes a line or more, short of parallel calls in old logs.
                lines, size = lines + 1, size + len(line)
                if lines > limits.events or nests_deeper(line, limits.nesting):
                    return True
                if size > _MOST_BYTES:
                    return False
    except PastLimitError:
        return True
    return False


def _opened(files: Logs) -> Iterator[tuple[str, BinaryIO]]:
    for name in sorted(filter(is_log, files)):
        with files[name]() as stream:
            yield name, stream
