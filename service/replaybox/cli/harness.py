"""replaybox harness"""

import shlex
from dataclasses import replace
from pathlib import Path

import click

from replaybox.cli import _flags
from replaybox.cli._terminal import note, say, say_json, table
from replaybox.core.errors import BadInputError
from replaybox.fork.cases import project_around
from replaybox.fork.harness import of_project, read_harness, save_harness, saved_harnesses


@click.group("harness")
def command() -> None:
    """Save and list sets of instruction files with a model, for `replay --harness`."""


@command.command()
@click.argument("typed", metavar="NAME|DIR", type=_flags.text)
@click.option("--model", type=_flags.text, default="", help="[default: each session's own]")
@click.option(
    "--from", "project", type=_flags.path, metavar="DIR", help="[default: the project you are in]"
)
@click.option("--replace", "overwrite", is_flag=True, help="Replace the set of this name.")
def save(typed: str, model: str, project: Path | None, overwrite: bool) -> None:
    """Save the project's and your own instruction files, rules and skills as they are now.

    A name with a slash in it is a new folder to save them in.
    """
    project = project or project_around(Path.cwd())
    if not project.is_dir():
        raise BadInputError(f"{project} is not a folder. Give --from the project's top folder.")
    harness = replace(of_project(project), model=model.strip())
    folder = save_harness(harness, typed, overwrite=overwrite)
    say(f"Saved in {folder}", f"  Model: {harness.model or 'that of the session'}")
    say(*(f"  {name}" for name in harness.instructions or ["No instruction files."]))
    note(f"To use it: replaybox replay SESSION --step N --fork --harness {shlex.quote(typed)}")


@command.command("list")
@_flags.as_json
def list_sets(as_json: bool) -> None:
    """List the saved sets. To change or delete one, edit or remove its folder."""
    sets = [(name, folder, read_harness(folder)) for name, folder in saved_harnesses().items()]
    if as_json:
        plain = [
            {"name": name, "model": each.model, "files": [*each.instructions], "folder": str(place)}
            for name, place, each in sets
        ]
        say_json({"version": 1, "harnesses": plain})
    elif sets:
        rows = [(n, h.model or "-", str(len(h.instructions)), str(place)) for n, place, h in sets]
        say(*table([("NAME", "MODEL", "FILES", "FOLDER"), *rows]))
    else:
        say("No sets yet. `replaybox harness save NAME` saves one.")
