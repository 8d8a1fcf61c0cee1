"""Gets the finished recovery that a front end reads a step or a file from. Not public."""

from collections.abc import Callable, Sequence
from pathlib import Path

from replaybox.client import BadInputError, Client, Progress
from replaybox.local.logs import find_file, find_file_under, log_folders
from replaybox.local.paths import claude_folder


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
    on_progress: Callable[[Progress], None] = lambda _: None,
) -> tuple[str, str, str]:
    """`replayed` for the project that held a file; its root; and the file's path."""
    if archived:
        claude, folders = claude_folder(claude_dir), list(logs_dirs)
        root, path = _find_archived(client, typed, claude, folders, roots)
    else:
        claude, folders = log_folders(claude_dir, logs_dirs)
        root, path = find_file(typed, claude, folders, roots)
    job = replayed(
        client,
        roots or (root,),
        claude,
        folders,
        on_progress,
        archived=archived,
        baseline=baseline,
        list_edits=list_edits,
    )
    return job, root, path


def replayed(
    client: Client,
    roots: Sequence[str],
    claude: Path,
    folders: Sequence[Path],
    on_progress: Callable[[Progress], None],
    *,
    archived: bool = False,
    baseline: tuple[Path, str] | None = None,
    list_edits: bool = False,
) -> str:
    """The id of a recovery of the whole project. `baseline` is a path and a revision."""
    survivor, revision = baseline or (None, "")
    job = client.start(
        source_roots=roots,
        claude_dir=claude if archived or claude.is_dir() else None,
        logs_dirs=folders,
        archived=archived,
        baseline=survivor,
        revision=revision,
        list_edits=list_edits,
        reuse=True,
        on_progress=on_progress,
    )
    if job.state in ("failed", "cancelled", "interrupted"):
        job = client.resume(job.id)
    return client.wait(job.id, on_progress=on_progress).id


def _find_archived(
    client: Client, typed: str, claude: Path, folders: Sequence[Path], roots: Sequence[str]
) -> tuple[str, str]:
    starts = [] if roots else sorted(filter(None, client.session_stats().projects))
    if found := find_file_under(typed, starts):
        return found
    try:
        return find_file(typed, claude, folders, roots)
    except BadInputError as error:
        if error.reason != "NO_LOGS":
            raise
    raise BadInputError(
        f"No archived session started in a folder above {typed}. Give its full path as it was, or "
        "name its project with --source-root; `replaybox sessions stats` lists them.",
        reason="NO_LOGS",
    )
