"""Gets the finished recovery that a front end reads a step or a file from. Not public."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from replaybox.client import BadInputError, Client, Progress
from replaybox.local.entire import read_checkpoints
from replaybox.local.logs import find_file, log_folders


def replayed_for(
    client: Client,
    typed: str,
    claude_dir: Path | None,
    logs_dirs: Sequence[Path],
    roots: Sequence[str],
    *,
    archived: bool,
    baseline: tuple[Path, str] | None = None,
    list_edits: bool = False,
    fetch_tools: bool = False,
    on_progress: Callable[[Progress], None] = lambda _: None,
    **options: Any,
) -> tuple[str, str, str]:
    """`replayed` for the project that held a file; its root; and the file's path."""
    archive = client.archived_files() if archived else []
    if baseline:
        archive = [*archive, *read_checkpoints(baseline[0], claude_dir, logs_dirs, archive).logs]
    recordings = client.recordings() if options.get("snapshots", True) else None
    has_others = bool(archive or (recordings and recordings.projects))
    claude, folders = log_folders(claude_dir, logs_dirs, has_archive=has_others)
    here = os.path.abspath(os.path.expanduser(typed))
    if not roots and recordings and (root := recordings.holder(os.path.dirname(here))):
        path = os.path.join(os.path.realpath(os.path.dirname(here)), os.path.basename(here))
    else:
        try:
            root, path = find_file(typed, claude, folders, roots, archive)
        except BadInputError:
            if not recordings or len(recordings.projects) != 1 or here == typed:
                raise
            root, path = recordings.projects[0], typed
    job = replayed(
        client,
        roots or (root,),
        claude_dir,
        folders,
        on_progress,
        archived=archived,
        baseline=baseline,
        list_edits=list_edits,
        fetch_tools=fetch_tools,
        **options,
    )
    return job, root, path


def replayed(
    client: Client,
    roots: Sequence[str],
    claude_dir: Path | None,
    folders: Sequence[Path],
    on_progress: Callable[[Progress], None],
    *,
    archived: bool,
    baseline: tuple[Path, str] | None = None,
    list_edits: bool = False,
    fetch_tools: bool = False,
    **options: Any,
) -> str:
    """The id of a recovery of the whole project. `baseline` is a path and a revision.

    The other options are those of `Client.start`.
    """
    survivor, revision = baseline or (None, "")
    job = client.start(
        source_roots=roots,
        claude_dir=claude_dir,
        logs_dirs=folders,
        archived=archived,
        baseline=survivor,
        revision=revision,
        list_edits=list_edits,
        fetch_tools=fetch_tools,
        reuse=True,
        working=True,
        on_progress=on_progress,
        **options,
    )
    if job.state in ("failed", "cancelled", "interrupted"):
        job = client.resume(job.id)
    return client.wait(job.id, on_progress=on_progress).id
