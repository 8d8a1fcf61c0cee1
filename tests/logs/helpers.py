import io
import json
from functools import partial
from pathlib import Path

from replaybox.logs.discover import find_logs
from replaybox.logs.timeline import read_timeline

ROOT = "/home/dev/app"
CORPUS = Path(__file__).parents[1] / "corpus"


def timeline_of(*logs, files=(), root=ROOT):
    contents = {log.name: b"".join(log.lines()) for log in logs} | dict(files)
    return read_timeline(
        {name: partial(io.BytesIO, data) for name, data in contents.items()}, [root]
    )


def events_of(*logs, **options):
    timeline = timeline_of(*logs, **options)
    events = list(timeline)
    timeline.close()
    return events


def corpus_case(name):
    truth = json.loads((CORPUS / name / "truth.json").read_text())
    found = find_logs(CORPUS / name / "claude", [truth["source_root"]], [])
    files = {key: partial(path.open, "rb") for key, path in found.items()}
    return read_timeline(files, [truth["source_root"]]), truth


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]
