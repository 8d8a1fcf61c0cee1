"""A recovery as one HTML page that needs nothing else."""

import base64
import hashlib
import json
from collections.abc import Iterator
from importlib.resources import files
from string import Template

from replaybox.history.page.masking import Mask
from replaybox.history.page.steps import Json, steps
from replaybox.history.versions import Versions
from replaybox.logs.timeline import Timeline


def render(report: Json, timeline: Timeline, versions: Versions) -> Iterator[str]:
    """The page, in parts. Text from the logs enters it only as JSON, with secrets masked."""
    style, script = _asset("page.css"), _asset("list.js") + _asset("page.js")
    head, tail = (
        Template(_asset("page.html"))
        .substitute(style=style, script=script, style_hash=_hash(style), script_hash=_hash(script))
        .split("<!-- data -->")
    )
    touched = [
        [path, [version.event for version in versions.by_path.get(path, ()) if version.event >= 0]]
        for path in report["files"]
    ]
    mask = Mask(timeline, versions)
    yield head
    yield f'{{"report":{_json(mask.report(report))},"touched":{_json(touched)},"steps":['
    for index, step in enumerate(steps(timeline, versions, mask)):
        yield ("," if index else "") + _json(step)
    yield "]}" + tail


def _asset(name: str) -> str:
    return files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()


def _json(value: object) -> str:
    """With no `<`, nothing in it can end the script element that holds it."""
    return json.dumps(value, separators=(",", ":")).replace("<", "\\u003c")
