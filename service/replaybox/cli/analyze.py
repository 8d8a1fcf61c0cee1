"""replaybox analyze"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import click

from replaybox.cli import _flags, _server
from replaybox.cli._terminal import note, relay, say, table
from replaybox.client import BadInputError
from replaybox.local.errors import writing
from replaybox.local.files import new_file

_Format = Literal["jsonl", "csv", "statistics"]
_SUFFIXES: dict[str, _Format] = {".csv": "csv", ".json": "statistics"}
_COUNTS = ("calls", "ok", "failed", "denied", "interrupted", "unknown")


@click.command("analyze")
@click.option(
    "--source-root",
    "source_roots",
    type=_flags.text,
    multiple=True,
    metavar="ROOT",
    help="Where the project is or was. Repeat if it moved.  [default: the current directory]",
)
@_flags.logs
@click.option(
    "--format",
    "form",
    type=click.Choice(["jsonl", "csv", "statistics"], case_sensitive=False),
    help="What to write.  [default: by the name of --output, else statistics]",
)
@click.option("--output", type=_flags.path, metavar="FILE", help="Write to this new file.")
@_flags.as_json
@_server.options
def command(*, form: _Format | None, output: Path | None, as_json: bool, **logs: Any) -> None:
    """Export every tool call in a project's logs, or print statistics. Needs no Docker."""
    if not form:
        form = _SUFFIXES.get(output.suffix.lower(), "jsonl") if output else "statistics"
    if as_json and form == "csv":
        raise BadInputError("Ask for CSV or for --json, not both.")
    with _server.chosen().connect() as client:
        pieces = client.analyze(form, on_progress=lambda news: note(*news.messages), **logs)
        if output:
            with new_file(output, replace=False) as file, writing(output):
                file.writelines(pieces)
            note(f"Saved {output}")
        elif form == "statistics" and not as_json:
            say(*_summary(json.loads(b"".join(pieces))))
        else:
            write = relay(sys.stdout)
            for piece in pieces:
                write(piece)


def _summary(counts: dict[str, Any]) -> Iterator[str]:
    yield (
        f"Tool calls: {counts['calls']:,}, by subagents: {counts['subagent_calls']:,}, "
        f"sessions: {counts['sessions']:,}."
    )
    if not counts["calls"]:
        return
    yield from (f"From {counts['first']} to {counts['last']}.", "")
    rows = [
        [row["tool"], *(f"{row[name]:,}" for name in _COUNTS), f"{row['seconds']:,.1f}"]
        for row in counts["tools"]
    ]
    yield from table([[name.upper() for name in ("tool", *_COUNTS, "seconds")], *rows])
    if edited := [[f"{row['edits']:,}", row["path"]] for row in counts["most_edited"]]:
        yield from ("", *table([["EDITS", "FILE"], *edited]))
    yield from ("", "For each call, add --format jsonl or --format csv.")
