"""replaybox recover-file"""

import os
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from replaybox.cli import _flags, _history, _server
from replaybox.cli._progress import display
from replaybox.cli._terminal import note, say, say_json, table
from replaybox.client import BadInputError, FileVersion
from replaybox.core.times import read_time
from replaybox.local.paths import unquoted
from replaybox.lookup import replayed_for


@click.command("recover-file")
@click.argument("typed", metavar="PATH", type=unquoted)
@click.option("--list", "listing", is_flag=True, help="List its versions, with sizes and losses.")
@click.option("--before", type=read_time, metavar="TIME", help="Ignore steps from this time on.")
@click.option("--step", type=_flags.number, metavar="N", help="Take the version as of step N.")
@click.option("--output", type=_flags.path, metavar="FILE", help="Save it as this new file.")
@_history.source_roots
@_flags.logs
@_flags.sources
@_flags.baseline
@_flags.fetch_tools
@_flags.as_json
@_server.options
def command(
    *,
    typed: str,
    listing: bool,
    before: datetime | None,
    step: int | None,
    output: Path | None,
    source_roots: tuple[str, ...],
    claude_dir: Path | None,
    logs_dirs: tuple[Path, ...],
    archived: bool,
    baseline: tuple[Path, str] | None,
    fetch_tools: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Print a file with accidents undone, even a deleted or renamed one, or list its versions."""
    if not typed:
        raise BadInputError("The path is empty. Name the file as it was in the project.")
    if listing and (output or step is not None):
        raise BadInputError("--list shows every version. Drop it to take one.")
    if before and step is not None:
        raise BadInputError("Give --before or --step, not both.")
    if output and os.path.lexists(output):
        raise BadInputError(f"{output} exists. Choose another name.", reason="OUTPUT_EXISTS")
    with _server.chosen().connect() as client:
        with display(trace=False) as show:
            job, root, path = replayed_for(
                client,
                typed,
                claude_dir,
                logs_dirs,
                source_roots,
                archived=archived,
                baseline=baseline,
                fetch_tools=fetch_tools,
                on_progress=show,
                **options,
            )
        if listing:
            _list(root, client.file_versions(job, path, before=before), as_json=as_json)
            return
        if step is not None:  # it may have had another name then
            versions = client.file_versions(job, path)
            names = [v.path for v in versions if not v.step or v.step.number <= step]
            path = names[-1] if names else path
        file = client.read_file(job, path, step=step, before=before)
    if file.content is not None and not as_json:
        since = f" as of step {file.step.number}, {_history.when(file.step)}" if file.step else ""
        fate = f" ({file.reason})" if file.reason and file.state == "present" else ""
        if since or fate:
            note(f"{file.path}{since}{fate}")
    _history.show_file(file, output, as_json=as_json)


def _list(root: str, versions: list[FileVersion], *, as_json: bool) -> None:
    if as_json:
        plain = list(map(_history.plain_version, versions))
        say_json({"version": 1, "root": root, "versions": plain})
        return
    header = ("STEP", "TIME", "TOOL", "STATE", "BYTES", "PATH", "NOTE")
    say(*table([header, *map(_row, versions)]))
    note("", "To print one, put --step N in place of --list.")


def _row(file: FileVersion) -> tuple[str, ...]:
    step = file.step
    source = (str(step.number), _history.when(step), step.tool) if step else ("-", "-", "baseline")
    notes = [f"loss ({file.loss})" if file.loss else "", file.reason]
    size = str(file.size) if file.mode else "-"
    return *source, file.state, size, file.path, "; ".join(filter(None, notes))
