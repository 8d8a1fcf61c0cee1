"""What `replay` and `recover-file` share: how they show a step or a file."""

import base64
import stat
import sys
from dataclasses import asdict
from pathlib import Path

import click

from replaybox.cli import _flags
from replaybox.cli._terminal import Exit, note, say_json
from replaybox.client import FileVersion, Step
from replaybox.core.text import visible
from replaybox.local.files import save_file

source_roots = click.option(
    "--source-root",
    "source_roots",
    type=_flags.text,
    multiple=True,
    metavar="ROOT",
    help="Where the project was. Repeat if it moved.  [default: found from the logs]",
)


def emit(data: bytes) -> None:
    """A pipe or file gets the exact bytes. A terminal is shown its control characters."""
    if sys.stdout.isatty():
        data = visible(data.decode(errors="replace")).encode()
    sys.stdout.flush()
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def when(step: Step) -> str:
    return f"{step.time.astimezone():%Y-%m-%d %H:%M:%S}"


def plain_step(step: Step) -> dict[str, object]:
    fields = {name: value for name, value in asdict(step).items() if name not in ("log", "line")}
    return fields | {"time": step.time.isoformat(timespec="milliseconds")}


def plain_version(file: FileVersion) -> dict[str, object]:
    names = ("path", "state", "reason", "mode", "sha256", "size", "loss")
    fields = {name: getattr(file, name) for name in names}
    return fields | {"step": file.step and plain_step(file.step)}


def plain_bytes(key: str, data: bytes | None) -> dict[str, str | None]:
    """Text where it is UTF-8, so that no byte is ever lost."""
    try:
        return {key: None if data is None else data.decode(), "encoding": "utf-8"}
    except UnicodeDecodeError as error:
        return {key: base64.b64encode(error.object).decode(), "encoding": "base64"}


def show_file(file: FileVersion, output: Path | None, *, as_json: bool) -> None:
    """Ends the command with a failure if there is no content."""
    if file.content is not None and output:
        save_file(output, file.content, file.mode)
    if as_json:
        say_json({"version": 1} | plain_version(file) | plain_bytes("content", file.content))
    if file.content is None:
        words = "did not exist" if file.state == "absent" else "is unknown"
        note(f"{file.path} {words}: {file.reason}.")
        raise SystemExit(Exit.FAILED)
    if file.state == "doubtful":
        note(f"Warning: {file.path} is doubtful: {file.reason}.")
    if stat.S_ISLNK(file.mode):
        note(f"{file.path} was a symbolic link, so this is its target's name.")
    if output:
        note(f"Saved {output}")
    elif not as_json:
        emit(file.content)
