"""replaybox download"""

from pathlib import Path

import click

from replaybox.cli import _flags, _server, _summary
from replaybox.cli._destination import Destination
from replaybox.cli._terminal import say
from replaybox.client import BadInputError
from replaybox.local.paths import claude_folder


@click.command("download")
@_flags.job_id
@click.option(
    "--checkpoint",
    type=_flags.number,
    metavar="N",
    help="Fetch this checkpoint, not the result; `replaybox jobs show ID` lists them.",
)
@_flags.destination
@_server.options
def command(
    *,
    job_id: str,
    checkpoint: int | None,
    target: Path | None,
    output: Path | None,
    report: Path | None,
) -> None:
    """Fetch a recovery's result, one of its checkpoints, or its report."""
    destination = Destination(target, output, report)
    if checkpoint and report:
        raise BadInputError("A report describes the result, not a checkpoint. Fetch it separately.")
    if not report:
        destination.require_tree()
    destination.check([("Claude Code's folder", claude_folder()), *_server.chosen().store()])
    with _server.chosen().connect() as client:
        if report:
            destination.save_report(client.report(job_id))
        if target or output:
            destination.deliver(client, job_id, checkpoint)
            if not checkpoint:
                say(*_summary.describe_autorun(client.report(job_id)))
    say(*(f"Saved {path}" for path in (target, output, report) if path))
