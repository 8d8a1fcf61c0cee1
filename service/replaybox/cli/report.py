"""replaybox report"""

from pathlib import Path

import click

from replaybox.cli import _flags, _server, _summary
from replaybox.cli._pasting import Rerun
from replaybox.cli._terminal import note, say, say_json
from replaybox.client import ReplayboxError


@click.command("report")
@_flags.job_id
@click.option(
    "--html",
    type=_flags.path,
    metavar="FILE",
    help="Write a page with the files, the timeline and each step's diff. It works offline.",
)
@_flags.as_json
@_server.options
def command(*, job_id: str, html: Path | None, as_json: bool) -> None:
    """Show what a recovery found: as a summary, as JSON or as a page for a browser."""
    with _server.chosen().connect() as client:
        if html:
            client.save_page(job_id, html)
            tell = note if as_json else say
            tell(f"Saved {html}. It holds text from the logs, so read it before you share it.")
            if not as_json:
                return
        report, roots = client.report(job_id), client.get(job_id).source_roots
    if as_json:
        say_json(report)
    elif report["status"] == "failed":
        raise ReplayboxError(f"Recovery {report['id']} failed: {report['error']['message']}")
    elif report.get("dry_run"):
        say(*_summary.decisions(report, listed=False))
    else:
        say(*_summary.summary(report, Rerun(server=_server.chosen(), roots=roots)))
        if halt := report["halt"]:
            say("", f"Halted at event {halt['event']}: {halt['reason']}")
