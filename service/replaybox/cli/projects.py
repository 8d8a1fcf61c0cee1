"""replaybox projects"""

import os
from datetime import UTC, datetime
from pathlib import Path

import click

from replaybox.cli import _flags
from replaybox.cli._terminal import note, say, say_json, table
from replaybox.display.facts import when
from replaybox.local.archive import LocalArchive
from replaybox.local.logs import log_folders, recorded_projects, surveyed, unreadable


@click.command("projects")
@_flags.logs
@_flags.as_json
def command(
    claude_dir: Path | None, logs_dirs: tuple[Path, ...], archived: bool, as_json: bool
) -> None:
    """List the projects in the logs and this machine's archive and snapshots, most recent first.

    FILES counts those that Claude's file tools wrote; commands may have made more. COMMITS counts
    the `git commit` commands that did not fail. With no logs, FILES counts those of the last
    snapshot that held any.
    """
    local = LocalArchive()
    with local.files(wanted=archived) as archive:
        recorded = recorded_projects(local.home)
        claude, folders = log_folders(claude_dir, logs_dirs, has_archive=bool(archive or recorded))
        projects = surveyed(claude, folders, archive, recorded)
    if claude_dir and not os.path.isdir(claude):
        note(f"{claude} is not a folder, so its logs are not listed.")
    note(*unreadable(claude, folders), *(f"{f} is damaged." for f in archive if f.is_damaged))
    if as_json:
        say_json(
            [
                {
                    "root": project.root,
                    "first": _moment(project.first).isoformat(timespec="seconds"),
                    "last": _moment(project.last).isoformat(timespec="seconds"),
                    "files": project.files,
                    "commits": project.commits,
                    "snapshots": len(recorded.get(project.root, ())),
                    "exists": os.path.isdir(project.root),
                }
                for project in projects
            ]
        )
    elif projects:
        rows = [
            (
                *(when(_moment(time)) for time in (p.first, p.last)),
                str(p.files),
                str(p.commits),
                str(len(recorded.get(p.root, ()))),
                "yes" if os.path.isdir(p.root) else "no",
                p.root,
            )
            for p in projects
        ]
        header = ("FIRST", "LAST", "FILES", "COMMITS", "SNAPSHOTS", "EXISTS", "ROOT")
        say(*table([header, *rows]))
        note("", "To get one back: replaybox recover --source-root ROOT --target NEW_FOLDER")
    else:
        places = ", ".join(map(str, [claude, *folders]))
        say(f"No project has logs in {places}. Name their place with --claude-dir or --logs-dir.")


def _moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
