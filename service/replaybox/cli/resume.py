"""replaybox resume"""

from pathlib import Path

import click

from replaybox.cli import _flags, _server
from replaybox.cli._destination import Destination
from replaybox.cli._run import Follower
from replaybox.client import Client, Recovery
from replaybox.local.paths import claude_folder


@click.command("resume")
@_flags.job_id
@_flags.destination
@_flags.replay
@_server.options
def command(
    *,
    job_id: str,
    target: Path | None,
    output: Path | None,
    report: Path | None,
    on_halt: str | None,
    strict: bool,
    strict_reads: bool,
    skip: tuple[int, ...],
    execute: tuple[tuple[int, str | None], ...],
    debug: bool,
    require_clean: bool,
) -> None:
    """Go on from a recovery's last checkpoint, in a fresh container.

    It keeps its earlier flags, except that --on-halt resume also lifts --strict and
    --strict-reads. What is already at --target or --output is backed up beside it first.
    """
    destination = Destination(target, output, report, replace_target=True, replace_output=True)
    destination.check([("Claude Code's folder", claude_folder()), *_server.chosen().store()])

    def begin(client: Client, _: object) -> Recovery:
        job = client.get(job_id)
        if not job.dry_run:
            destination.require_tree()
        # Only the watching or the download may have been cut short.
        if (job.state == "complete" or not job.done) and not (skip or execute):
            return job
        unless_given = False if on_halt == "resume" else None
        return client.resume(
            job.id,
            skip=skip,
            execute=dict(execute),
            stop_on_halt=on_halt == "stop" or unless_given,
            strict=strict or unless_given,
            strict_reads=strict_reads or unless_given,
            debug=debug,
        )

    follower = Follower(
        destination=destination, server=_server.chosen(), debug=debug, require_clean=require_clean
    )
    raise SystemExit(follower.follow(begin, is_new=False))
