"""The event numbers and batch cuts of the corpus.

`RELEASE/.venv/bin/python -m tests.pinned.numbering` writes that release's numbering.json.
"""

import hashlib
import json
from contextlib import closing
from functools import partial
from pathlib import Path

from replaybox.logs.discover import find_logs
from replaybox.logs.timeline import read_timeline
from replaybox.plan.plan import Overrides, make_plan

PINNED = Path(__file__).with_name("numbering.json")
CORPUS = Path(__file__).parents[1] / "corpus"


def describe_case(name):
    roots = [json.loads((CORPUS / name / "truth.json").read_text())["source_root"]]
    found = find_logs(CORPUS / name / "claude", roots, [])
    files = {key: partial(path.open, "rb") for key, path in found.items()}
    with closing(read_timeline(files, roots)) as timeline:
        events = [f"{head.kind.__name__} {head.time:.3f}" for head in timeline.heads]
        return {
            "events": len(events),
            "kinds_and_times": hashlib.sha256("\n".join(events).encode()).hexdigest()[:16],
            "cuts": [batch.stop for batch in make_plan(timeline, Overrides()).batches],
        }


if __name__ == "__main__":
    names = sorted(t.parent.relative_to(CORPUS).as_posix() for t in CORPUS.glob("*/*/truth.json"))
    rows = (f" {json.dumps(name)}: {json.dumps(describe_case(name))}" for name in names)
    PINNED.write_text("{\n" + ",\n".join(rows) + "\n}\n")
