"""replaybox doctor"""

from dataclasses import asdict, replace
from pathlib import Path

import click

from replaybox.cli import _flags, _server
from replaybox.cli._recording import recording_checks
from replaybox.cli._terminal import Exit, say, say_json, table
from replaybox.client import Check, ReplayboxError
from replaybox.core.execution import WITHOUT_SANDBOX
from replaybox.local.logs import projects
from replaybox.local.paths import claude_folder
from replaybox.local.user import default_author


def _local_checks(claude: Path) -> list[Check]:
    count, author = len(projects(claude)), default_author("")
    logs = f"projects with logs in {claude}: {count}"
    return [
        Check(name="logs", status="ok", detail=logs)
        if count
        else Check(name="logs", status="warning", detail=f"none in {claude}; give --claude-dir"),
        Check(
            name="identity",
            status="ok" if author else "warning",
            detail=author or "none in the global git config; give `recover` --author",
        ),
        *recording_checks(claude),
    ]


def _with_way_out(check: Check) -> Check:
    if (check.name, check.status) == ("docker", "failed"):
        return replace(check, detail=f"{check.detail}\n{WITHOUT_SANDBOX}")
    return check


@click.command("doctor")
@_flags.claude_dir
@_flags.as_json
@_server.options
def command(claude_dir: Path | None, as_json: bool) -> None:
    """Check the logs, the git identity, recording, the store, Docker and the sandbox image."""
    checks = _local_checks(claude_folder(claude_dir))
    try:
        with _server.chosen().connect() as client:
            checks += map(_with_way_out, client.checks())
    except ReplayboxError as error:
        checks.append(Check(name="service", status="failed", detail=str(error)))
    if as_json:
        say_json([asdict(check) for check in checks])
    else:
        say(*table([(check.status, check.name, check.detail) for check in checks]))
    if any(check.status == "failed" for check in checks):
        raise SystemExit(Exit.FAILED)
