"""A stored job reads its logs again, so the numbers of their events are stored data too.

numbering.json holds what the first release's own code gave for the corpus.
"""

import hashlib
import json
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from replaybox.logs.discover import find_logs
from replaybox.logs.kinds import FIRST_RELEASE_KINDS
from replaybox.logs.timeline import read_timeline
from replaybox.plan.plan import Overrides, make_plan

RELEASED = json.loads(Path(__file__).with_name("numbering.json").read_text())
CORPUS = Path(__file__).parents[1] / "corpus"


def describe_case(name):
    roots = [json.loads((CORPUS / name / "truth.json").read_text())["source_root"]]
    found = find_logs(CORPUS / name / "claude", roots, [])
    files = {key: partial(path.open, "rb") for key, path in found.items()}
    with closing(read_timeline(files, roots, kinds=FIRST_RELEASE_KINDS)) as timeline:
        events = [f"{head.kind.__name__} {head.time:.3f}" for head in timeline.heads]
        return {
            "events": len(events),
            "kinds_and_times": hashlib.sha256("\n".join(events).encode()).hexdigest()[:16],
            "cuts": [batch.stop for batch in make_plan(timeline, Overrides()).batches],
        }


@pytest.mark.parametrize("case", RELEASED)
def test_events_keep_their_numbers_and_batches(case):
    assert describe_case(case) == RELEASED[case]
