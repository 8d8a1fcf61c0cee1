import json
from pathlib import Path

import jsonschema
import pytest

from replaybox.core.errors import BadInputError
from replaybox.replay.files.record import Aspect, Cause
from replaybox.replay.state import report_format
from replaybox.replay.state.checkpoint import Moment, ReplayState
from replaybox.replay.state.stored import decode, encode
from tests.logbuilder import Log

SCHEMA = json.loads((Path(__file__).parents[2] / "docs/report.schema.json").read_text())


def stored(version, value):
    return json.dumps({"version": version, "value": value}).encode()


def test_the_published_schema_is_current():
    assert json.loads(report_format.schema()) == SCHEMA


@pytest.mark.parametrize("flags", [(), ("--dry-run",)])
def test_a_report_fits_the_schema(recover, flags):
    log = Log("/home/dev/app").write("a.py", "a\n").bash("black .").read("b.py", "b", 2, 9)
    jsonschema.validate(recover(log, *flags).report, SCHEMA)


@pytest.mark.parametrize("data", [stored(3, {"root": "/a"}), stored(2, {"root": "/a", "new": 1})])
def test_state_that_would_be_lost_is_refused(data):
    with pytest.raises(BadInputError, match="Upgrade"):
        decode(data, ReplayState)


def test_version_1_keeps_what_only_its_messages_said():
    script = "it is a script, and the logs do not show whether it was executable"
    note = {"event": 1, "reason": "", "origin": "seen"}
    old = {
        "root": "/a",
        "notes": {
            "/a/run": note | {"doubt": {"event": 1, "reason": script, "lasting": True}},
            "/a/both": note | {"doubt": {"event": 2, "reason": "`fmt`", "lasting": True}},
            "/a/log": note | {"appended": True, "sketch": {"lines": {"3": "x"}}},
        },
        "remarks": ["The baseline already holds the work before event 12."],
    }
    state = decode(stored(1, {"tree": {}, "state": old}), Moment).state
    run, both, log = state.files.records.values()
    assert run.doubts[0].about == Aspect.MODE
    assert Aspect.TEXT | Aspect.MODE in both.doubts[0].about
    assert (log.doubts[0].cause, log.lines.lines) == (Cause.APPENDED, {3: "x"})
    assert state.baseline.merged_at == 12
    assert decode(encode(state), ReplayState) == state
