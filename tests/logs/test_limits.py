import io
import json

import pytest

from replaybox.core.errors import LimitError
from replaybox.logs.limits import LogLimits
from replaybox.logs.timeline import read_timeline
from replaybox.settings import Settings
from tests.api.wire import ROOT, log, write

ONE = log([write("a", "1")])


def count(*logs, **limits):
    files = {f"projects/p/{n}.jsonl": lambda d=data: io.BytesIO(d) for n, data in enumerate(logs)}
    timeline = read_timeline(files, [ROOT], limits=LogLimits(**limits))
    timeline.close()
    return len(timeline)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_line_length(encoding):
    data = (ONE.decode() + json.dumps({"x": "y" * 990}) + "\n").encode(encoding)
    assert count(data, line_bytes=1000) == 1
    with pytest.raises(LimitError, match=r"0\.jsonl, line 3: .* 999 bytes"):
        count(data, line_bytes=999)


def test_an_indented_record_counts_as_one_line():
    with pytest.raises(LimitError, match="line 3"):
        count(ONE + json.dumps({"x": [1] * 1000}, indent=2).encode(), line_bytes=1000)


@pytest.mark.parametrize(("opening", "closing"), [(b"[", b"]"), (b'{"]\\\\":', b"}")])
def test_nesting(opening, closing):
    def nested(depth):
        return ONE + b'{"x":' + opening * (depth - 1) + b"1" + closing * (depth - 1) + b"}\n"

    assert count(nested(50), nesting=50) == 1
    for depth in (51, 100_000):
        with pytest.raises(LimitError, match="line 3: JSON is nested"):
            count(nested(depth), nesting=50)


def test_brackets_in_text_are_not_nesting_even_in_a_broken_line():
    data = log([write("a", '\\"' + "[{" * 500)])
    assert count(data + data[data.index(b"[{[{") :], nesting=50) == 1


def test_events_add_up_across_logs():
    assert count(ONE, ONE, events=2) == 1
    with pytest.raises(LimitError, match=r"2\.jsonl, line 1: .* 2 events"):
        count(ONE, ONE, ONE, events=2)


def test_the_defaults_lie_above_real_logs():
    defaults = Settings()
    data = log([write("a", "x" * 12_000_000)])
    assert count(data, line_bytes=defaults.max_line_bytes, nesting=defaults.max_nesting) == 1
    assert defaults.max_upload_bytes > 3 << 30 and defaults.max_events > 400_000
