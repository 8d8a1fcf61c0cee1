"""replaybox jobs"""

from dataclasses import asdict
from datetime import datetime

import click

from replaybox.cli import _flags, _server, _summary
from replaybox.cli._pasting import Rerun
from replaybox.cli._terminal import say, say_json, table
from replaybox.client import Checkpoint, Recovery
from replaybox.display.facts import when


def _plain(value: Recovery | Checkpoint) -> dict[str, object]:
    fields = asdict(value).items()
    return {key: item.isoformat() if isinstance(item, datetime) else item for key, item in fields}


def _listing(jobs: list[Recovery]) -> list[str]:
    rows = [
        (
            job.id,
            job.state + (" (dry run)" if job.dry_run else ""),
            when(job.created),
            ", ".join(job.source_roots),
        )
        for job in jobs
    ]
    return table([("ID", "STATE", "STARTED", "PROJECT"), *rows])


@click.group("jobs", invoke_without_command=True)
@_flags.as_json
@_server.options
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """List recoveries, newest first, or act on one. Any unique prefix of an ID will do."""
    if ctx.invoked_subcommand:
        return
    with _server.chosen().connect() as client:
        jobs = list(client.recoveries())
    if as_json:
        say_json([_plain(job) for job in jobs])
    else:
        say(*_listing(jobs) if jobs else ["No recoveries yet."])


@command.command()
@_flags.job_id
@_flags.as_json
@_server.options
@click.pass_context
def show(ctx: click.Context, job_id: str, as_json: bool) -> None:
    """Show a recovery, its checkpoints and its summary."""
    with _server.chosen().connect() as client:
        job = client.get(job_id)
        checkpoints = list(client.checkpoints(job.id))
        if as_json or (ctx.parent and ctx.parent.params["as_json"]):
            say_json(_plain(job) | {"checkpoints": [_plain(each) for each in checkpoints]})
            return
        say(*_listing([job]))
        if job.cause:
            halt = "" if job.halt_event is None else f"Halted at event {job.halt_event}: "
            say("", halt + job.cause)
        if checkpoints:
            rows = [(str(each.number), str(each.next_event)) for each in checkpoints]
            say("", *table([("CHECKPOINT", "NEXT EVENT"), *rows]))
        if job.state in ("complete", "halted") and not job.dry_run:
            rerun = Rerun(server=_server.chosen(), roots=job.source_roots)
            say("", *_summary.summary(client.report(job.id), rerun))


@command.command()
@_flags.job_id
@_server.options
def cancel(job_id: str) -> None:
    """Stop a recovery. It can be resumed."""
    with _server.chosen().connect() as client:
        job = client.cancel(job_id)
    say(f"Recovery {job.id} is {job.state}.")


@command.command()
@_flags.job_id
@_server.options
def delete(job_id: str) -> None:
    """Remove a recovery, with its checkpoints and result."""
    with _server.chosen().connect() as client:
        job = client.get(job_id)
        client.delete(job.id)
    say(f"Deleted recovery {job.id}.")
