"""replaybox sessions"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
import msgspec

from replaybox.cli import _flags, _server, _session_tables
from replaybox.cli._progress import patiently
from replaybox.cli._terminal import note, say, say_json, table
from replaybox.core.errors import BadInputError
from replaybox.core.sessions import ENDINGS
from replaybox.core.times import read_age
from replaybox.display import facts
from replaybox.local.paths import claude_folder

if TYPE_CHECKING:
    from replaybox.client import Client
    from replaybox.local.archive import LocalArchive

_ONLY_ARCHIVED = "Only the archive was read. `replaybox archive sync` adds this machine's logs."

_session = click.argument("id", metavar="[SESSION]", type=_flags.text, default="latest")
_filters = _flags.group(
    click.option(
        "--project",
        type=_flags.text,
        default="",
        metavar="PATH|NAME",
        help="Only sessions in this folder, or whose folder has this in its path.",
    ),
    click.option(
        "--cause",
        "ending",
        type=_flags.text,
        default="",
        metavar="ENDING",
        help=f"Only those that ended so: {', '.join(ENDINGS)}.",
    ),
    click.option("--since", type=read_age, metavar="AGE|TIME", help="Such as 7d, or a date."),
    click.option("--tag", type=_flags.text, default="", help="Only those with this tag."),
)


@contextmanager
def _client() -> Iterator["Client"]:
    with _server.chosen().connect() as client, patiently():
        yield client


@contextmanager
def _reader() -> Iterator["Client | LocalArchive"]:
    if _server.chosen().address:
        with _client() as client:
            yield client
    else:
        from replaybox.local.archive import LocalArchive

        with patiently():
            yield LocalArchive()


def _limit(default: int, help: str) -> Callable[[_flags.F], _flags.F]:
    return click.option("--limit", type=_flags.number, default=str(default), metavar="N", help=help)


@click.group("sessions")
def command() -> None:
    """Look through the archive. Secrets of known shapes are masked.

    A SESSION is an id, a unique prefix of one, a name, or `latest`, which is the default.
    """


@command.command("list")
@_filters
@_limit(50, "The most to list, or 0 for all.  [default: 50]")
@_flags.as_json
@_server.options
def list_command(limit: int, as_json: bool, **filters: Any) -> None:
    """List sessions, the last to be active first."""
    with _reader() as client:
        found = client.sessions(limit=limit and limit + 1, **filters)
    shown = found[: limit or None]
    if as_json:
        say_json({"version": 1, "sessions": list(map(facts.plain, shown)), "more": shown != found})
    elif not found:
        note(f"No sessions. {_ONLY_ARCHIVED}")
    else:
        say(*_session_tables.listing(shown))
        if shown != found:
            note("", "There are more. --limit 0 lists all.")


@command.command()
@_flags.log_folders
@_flags.as_json
@_server.options
def status(claude_dir: Path | None, logs_dirs: tuple[Path, ...], as_json: bool) -> None:
    """Show what is archived, what is not yet, and the latest session."""
    from rich.filesize import decimal

    from replaybox.cli._recording import check_recording

    with _client() as client:
        held = client.archive_status(claude_dir=claude_dir, logs_dirs=logs_dirs)
        latest = next(iter(client.sessions(limit=1)), None)
    recording = check_recording(claude_folder(claude_dir))
    if as_json:
        parts = {"archive": msgspec.to_builtins(held), "recording": asdict(recording)}
        say_json({"version": 1, **parts, "latest": latest and facts.plain(latest)})
        return
    rows = [
        ("Archived", f"sessions: {held.sessions:,}, files: {held.files:,}, {decimal(held.size)}"),
        ("Last added", facts.when(held.last_added) if held.last_added else "never"),
        (
            "Not archived",
            f"files: {held.waiting:,}" + ("; run `replaybox archive sync`" if held.waiting else ""),
        ),
        ("Recording", recording.detail),
    ]
    say(*table([*rows, ("", ""), *facts.insights(latest)] if latest else rows))


@command.command()
@click.argument("words", metavar="[QUERY]", type=_flags.text, nargs=-1)
@click.option("--tool", type=_flags.text, default="", help="Only this tool's calls and results.")
@_filters
@_limit(20, "The most to show, up to 1,000.  [default: 20]")
@_flags.as_json
@_server.options
def search(words: tuple[str, ...], limit: int, as_json: bool, **filters: Any) -> None:
    """Find the events that hold every word, in any case, the best match first.

    Punctuation is matched as it is. For a phrase, quote it twice: '"no such file"'.
    Put -- before a word that starts with a dash. With filters and no word, the newest come first.
    """
    if not 1 <= limit <= 1000:
        raise BadInputError("Give --limit from 1 to 1,000.")
    with _reader() as client:
        found = client.search(" ".join(words), limit=limit, **filters)
    if as_json:
        say_json({"version": 1, "events": msgspec.to_builtins(found)})
    elif not found:
        note(f"No match. {_ONLY_ARCHIVED}")
    else:
        say(*_session_tables.hits(found))
        if len(found) == limit:
            note("", "There may be more. Raise --limit, or add a word or a filter.")


@command.command()
@_session
@_flags.as_json
@_server.options
def insights(id: str, as_json: bool) -> None:
    """Show a session's duration, calls, errors, files, tokens and ending."""
    with _reader() as client:
        session = client.session(id)
    if as_json:
        say_json({"version": 1} | facts.plain(session))
        return
    say(*table(facts.insights(session)))
    if session.outline and session.outline.files:
        say("", "Files changed by file tools:", *(f"  {path}" for path in session.outline.files))


@command.command()
@_filters
@_flags.as_json
@_server.options
def stats(as_json: bool, **filters: Any) -> None:
    """Add up sessions, by project, ending and tool."""
    with _reader() as client:
        found = client.session_stats(**filters)
    if as_json:
        say_json({"version": 1} | msgspec.to_builtins(found))
    elif not found.total.sessions:
        note(f"No sessions. {_ONLY_ARCHIVED}")
    else:
        say(*_session_tables.stats(found))


@command.command()
@click.argument("a", type=_flags.text)
@click.argument("b", type=_flags.text)
@_flags.as_json
@_server.options
def diff(a: str, b: str, as_json: bool) -> None:
    """Compare two sessions: their figures, tools and files."""
    with _reader() as client:
        found = facts.difference(client.session(a), client.session(b))
    if as_json:
        say_json({"version": 1} | found)
    else:
        say(*_session_tables.difference(found))


@command.command()
@click.argument("id", metavar="SESSION", type=_flags.text)
@click.argument("tags", metavar="[TAG]...", type=_flags.text, nargs=-1)
@click.option("--remove", is_flag=True, help="Take these tags away.")
@click.option("--clear", is_flag=True, help="Take all its tags away first.")
@click.option("--name", type=_flags.text, help="Name it, and use that as SESSION. '' removes it.")
@_flags.as_json
@_server.options
def tag(
    id: str, tags: tuple[str, ...], remove: bool, clear: bool, name: str | None, as_json: bool
) -> None:
    """Give a session tags or a name, or show those it has."""
    if clear and remove:
        raise BadInputError("Give --remove to take some tags away, or --clear for all, not both.")
    named = [each for typed in tags for each in typed.split(",") if each.strip()]
    with _client() as client:
        add, take = ([], named) if remove else (named, [])
        session = client.update_session(
            id, add_tags=add, remove_tags=take, name=name, clear_tags=clear
        )
    if as_json:
        say_json({"version": 1, "id": session.id, "name": session.name, "tags": session.tags})
    else:
        say(f"Tags of {session.id}: {', '.join(session.tags) or 'none'}")
        if session.name:
            say(f"Name: {session.name}")


@command.command()
@_session
@_flags.as_json
@_server.options
def brief(id: str, as_json: bool) -> None:
    """Print a note to paste into a new session: aim, work done, next steps and files."""
    from replaybox.display import transcripts

    with _reader() as client:
        text = transcripts.brief(client.session(id))
    if as_json:
        say_json({"version": 1, "brief": text})
    else:
        click.echo(text, nl=False)


@command.command()
@_session
@click.option(
    "--format",
    "form",
    type=click.Choice(["html", "json", "md"], case_sensitive=False),
    help="[default: by the name of --output, else md]",
)
@click.option("--output", type=_flags.path, metavar="FILE", help="Write to this new file.")
@_server.options
def export(id: str, form: facts.Format | None, output: Path | None) -> None:
    """Write a whole session as one document."""
    if output:
        with _client() as client:
            client.save_session(id, output, form)
        note(facts.saved(output))
        return
    with _server.chosen().connect() as client:
        with patiently():
            pieces = client.export_session(id, form or "md")
        sys.stdout.buffer.writelines(map(str.encode, pieces))
