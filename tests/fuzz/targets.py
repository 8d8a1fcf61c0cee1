"""Each target takes any bytes, and raises only if the reader is at fault."""

import io
import json
import struct
from contextlib import closing, suppress

from replaybox.core.errors import BadInputError, SandboxError
from replaybox.logs.timeline import read_timeline
from replaybox.sandbox import frames
from tests.logs.helpers import CORPUS

ODD_VALUES = [None, True, -1, 0, 10**30, 1.5, "", "\0", "\ud800", "..", [], [7], [{}], {}]
ODD_VALUES += ["0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59-23:00", "9" * 5000]


def logs(data):
    files = {"projects/p/s.jsonl": lambda: io.BytesIO(data)}
    with suppress(BadInputError), closing(read_timeline(files, ["/"])) as timeline:
        for head, event in zip(timeline.heads, timeline, strict=True):
            assert isinstance(event, head.kind)
        assert all(damage.line >= 1 for damage in timeline.damage)


def agent_frames(data):
    for stream in (data, struct.pack(">BxxxI", 1, len(data)) + data):
        with suppress(SandboxError):
            assert all(kind in b"MRD" for kind, _ in frames.Decoder().feed(stream))
    with suppress(SandboxError):
        assert 0 <= frames.parse_reply(data).exit_code <= 255
    with suppress(SandboxError):
        for path, _ in frames.parse_rows(data, ["/w"]):
            assert path.startswith("/w/") and ".." not in path.split("/")


def log_seeds():
    """Short stretches of the recorded logs."""
    for path in sorted((CORPUS / "recorded").rglob("*.jsonl")):
        lines = [line for line in path.read_bytes().splitlines(keepends=True) if len(line) < 3000]
        for start in range(0, len(lines), 12):
            yield b"".join(lines[start : start + 6])


def frame_seeds():
    rows = [["/w/a", ["file", 0o644, 0, 1, "0" * 64, ""]], ["/w/l", ["link", 0, 0, 0, "", "a"]]]
    for value in (rows, {"exit_code": 1, "limit": None, "errno": 2, "error": "x"}):
        yield json.dumps(value).encode()
        yield frames.frame(frames.MESSAGE, json.dumps(value).encode())


def with_odd_value(data, rng):
    """Still JSON, with one value swapped: byte mutations seldom get past the decoder."""
    lines = data.split(b"\n")
    at = rng.randrange(len(lines))
    with suppress(ValueError, RecursionError):
        slots, pending = [], [record := json.loads(lines[at])]
        while pending:
            if isinstance(value := pending.pop(), dict | list):
                keys = list(value) if isinstance(value, dict) else range(len(value))
                slots += [(value, key) for key in keys]
                pending += [value[key] for key in keys]
        if slots:
            holder, key = rng.choice(slots)
            holder[key] = rng.choice(ODD_VALUES)
            lines[at] = json.dumps(record).encode()
    return b"\n".join(lines)


TARGETS = {"logs": (logs, log_seeds), "frames": (agent_frames, frame_seeds)}
