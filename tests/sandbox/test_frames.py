import json
import struct
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from replaybox.core.errors import SandboxError
from replaybox.sandbox import frames

seeded = settings(derandomize=True, deadline=None, database=None)


def pieces(data, size):
    return [data[start : start + size] for start in range(0, len(data), size)]


def stdout(data):
    return struct.pack(">BxxxI", 1, len(data)) + data


@seeded
@given(st.lists(st.binary()), st.integers(1, 20), st.integers(1, 20))
def test_frames_survive_any_cut(payloads, inner, outer):
    sent = b"".join(frames.frame(frames.DATA, payload) for payload in payloads)
    stream, decoder = b"".join(map(stdout, pieces(sent, inner))), frames.Decoder()
    assert [got for piece in pieces(stream, outer) for _, got in decoder.feed(piece)] == payloads


@seeded
@given(st.sampled_from([b"", b"M\0\0\0", b"X\0\0\0"]), st.binary())
def test_noise_gives_frames_or_a_sandbox_error(start, noise):
    with suppress(SandboxError):
        assert all(kind in b"MRD" for kind, _ in frames.Decoder().feed(stdout(start + noise)))


def test_an_oversized_frame_is_refused_by_its_header():
    with pytest.raises(SandboxError, match="oversized"):
        frames.Decoder().feed(stdout(b"D\xff\xff\xff\xff"))


@pytest.mark.parametrize(
    "row",
    [
        *([path, None] for path in ("/w", "/wx/a", "/w/../etc", "/w//a", "/w/\0", "/w/\ud800")),
        ["/w/a", ["file", 0o644, 0, 1, "../x", ""]],
        ["/w/a", ["dir", 1 << 20, 0, 0, "", ""]],
        ["/w/a", ["\udcff", 0, 0, 0, "", ""]],
        7,
    ],
)
def test_unsound_rows_are_refused(row):
    with pytest.raises(SandboxError):
        frames.parse_rows(json.dumps([row]).encode(), ["/w"])
