"""replaybox snapshots"""

import os
from collections import defaultdict
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

import click
from rich.filesize import decimal

from replaybox.cli import _deleting, _flags, _server
from replaybox.cli._terminal import note, say, say_json, table
from replaybox.client import BadInputError, Client, Snapshot
from replaybox.core.sizes import read_size
from replaybox.core.times import read_exact_age
from replaybox.display.facts import when
from replaybox.recorder import snapshots as recorder
from replaybox.recorder.values import within
from replaybox.settings import load_settings

_SHOWN = 20
_LEAST_QUOTA = 10**6
_path = click.argument("path", type=_flags.path)


@click.group("snapshots", invoke_without_command=True)
@_flags.as_json
@_server.options
@click.pass_context
def command(ctx: click.Context, as_json: bool) -> None:
    """List, exclude and delete the snapshots of working trees that the hooks take."""
    ctx.meta["replaybox.as_json"] = as_json
    if not ctx.invoked_subcommand:
        ctx.invoke(list_command)


@command.command("list")
@click.argument("project", type=_flags.path, required=False)
@_flags.as_json
@_server.options
def list_command(project: Path | None, as_json: bool) -> None:
    """List the recorded projects, or the snapshots of PROJECT."""
    home = load_settings().home
    with _server.chosen().connect() as client:
        found = _of(client, project) if project else client.snapshots(on_damage=note)
    used, quota, excluded = recorder.usage(home), recorder.quota(home), recorder.excluded(home)
    kept = recorder.protected(home)
    for root in {each.project for each in found if each.local}:
        kept |= recorder.before_accidents(home, root)
    if as_json or click.get_current_context().meta["replaybox.as_json"]:
        rows = [asdict(s) | {"time": s.time.isoformat(), "protected": s.id in kept} for s in found]
        say_json(
            {"version": 1, "snapshots": rows, "excluded": excluded, "used": used, "quota": quota}
        )
    elif project:
        say(found[0].project, *_listing(found, kept))
    else:
        none = "No snapshots. After `replaybox archive install`, the next session takes them."
        say(*_projects(found) if found else [none])
        say(f"They take {decimal(used)} of {decimal(quota)} in {home / 'snapshots'}.")
        say(*(f"Excluded: {path}" for path in excluded))


def _projects(found: list[Snapshot]) -> list[str]:
    by_root = defaultdict(list)
    for each in found:
        by_root[each.project].append(each)
    rows = [(when(some[-1].time), _deleting.places(some), root) for root, some in by_root.items()]
    return table([("LAST", "SNAPSHOTS", "PROJECT"), *sorted(rows, reverse=True)])


def _listing(found: list[Snapshot], kept: set[str]) -> list[str]:
    def row(each: Snapshot) -> tuple[str, ...]:
        marks = {"here": each.local, "server": each.on_server, "protected": each.id in kept}
        counts = f"{each.files:,}", decimal(each.size), f"{each.changed:,}"
        where = ", ".join(name for name, holds in marks.items() if holds)
        return each.id, when(each.time), each.reason, *counts, where

    lines = table([("ID", "TAKEN", "WHY", "FILES", "SIZE", "CHANGED", "KEPT"), *map(row, found)])
    if left_out := list(found[-1].left_out.items()):
        lines.append("Left out of the last one:")
        lines += (f"  {p or '.'}: {recorder.WHY.get(why, why)}" for p, why in left_out[:_SHOWN])
        if len(left_out) > _SHOWN:
            lines.append(f"  and {len(left_out) - _SHOWN:,} more, which --json lists")
    return lines


@command.command()
@_path
def exclude(path: Path) -> None:
    """Record and send nothing at or under PATH: a project, or a file or folder in one."""
    if not os.path.lexists(path) and set("*?[") & set(str(path)):
        raise BadInputError(f"{path} does not exist. Name a file or a folder, not a pattern.")
    recorder.exclude(load_settings().home, path)
    say(f"Excluded {path}{'' if os.path.lexists(path) else ', which does not exist yet'}.")
    note("Earlier snapshots may still hold it. `replaybox snapshots delete PATH` erases it.")


@command.command()
@_path
def include(path: Path) -> None:
    """Record PATH again."""
    home = load_settings().home
    was = recorder.include(home, path)
    if above := [each for each in recorder.excluded(home) if within(str(path.resolve()), each)]:
        raise BadInputError(f"{path} lies in {above[0]}, which is excluded. Include that.")
    say(f"{path} is recorded again." if was else f"{path} was not excluded.")


@command.command()
@_path
@click.option("--id", "ids", multiple=True, metavar="ID", help="Only this snapshot.")
@click.option(
    "--older-than",
    "before",
    type=read_exact_age,
    metavar="AGE|TIME",
    help="Such as 30d, or a date.",
)
@_deleting.yes
@_server.options
def delete(path: Path, ids: tuple[str, ...], before: datetime | None, yes: bool) -> None:
    """Delete the snapshots of the project at PATH, here and on the --server.

    If PATH is a file or folder in a project, erase only that, from all its snapshots.
    """
    with _server.chosen().connect() as client:
        home, real = load_settings().home, str(path.resolve())
        if real in recorder.projects(home) and not client.snapshots(path, on_damage=note):
            say(f"No snapshot of {real} can be read.")
            if not (ids or before) and (yes or _deleting.agreed("Delete what is left of them?")):
                recorder.delete(home, real)
                say("Deleted what was left of them.")
            return
        found = _of(client, path)
        root = found[0].project
        # The last part stays as typed: a link in the project is not the file that it points to.
        spellings = [path, path.parent.resolve() / path.name, path.resolve()]
        part = os.path.relpath(next(p for p in spellings if p.is_relative_to(root)), root)
        if part != ".":
            if ids or before:
                raise BadInputError(f"--id and --older-than need the project's root, {root}.")
            if not client.snapshots_hold(root, part):
                raise BadInputError(f"No snapshot of {root} holds {part}. Check its spelling.")
            say(f"Snapshots of {root}: {_deleting.places(found)}.")
            if yes or _deleting.agreed(f"Erase {part} from them for good?"):
                client.delete_snapshots(found, path=part)
                say(f"Erased {part}. What git has committed or staged of it stays in their .git.")
                note("To keep it out of later ones, run `replaybox snapshots exclude PATH`.")
            return
        found = (
            list({each.key: each for each in (_named(found, id) for id in ids)}.values()) or found
        )
        found = [each for each in found if not before or each.time.timestamp() < before.timestamp()]
        say(f"Snapshots of {root} to delete: {_deleting.places(found)}.")
        if found and (yes or _deleting.agreed()):
            client.delete_snapshots(found)
            say(f"Deleted snapshots: {len(found):,}.")


@command.command()
@click.argument("id")
@click.option("--remove", is_flag=True, help="Let this machine's quota take it again.")
def protect(id: str, remove: bool) -> None:
    """Never let a quota take snapshot ID."""
    home = load_settings().home
    with Client() as client:
        chosen = _named(client.snapshots(on_damage=note), id)
    for each in recorder.list_snapshots(home, chosen.project):
        if each.id == chosen.id:
            recorder.protect(home, each, not remove)
    say(f"Snapshot {chosen.id} is {'no longer ' if remove else ''}protected.")


def _size(typed: str) -> int:
    try:
        size = read_size(typed)
    except ValueError:
        size = 0
    if size < _LEAST_QUOTA:
        raise ValueError(f"{typed!r} is not a size of 1MB or more, with its unit, such as 5GB.")
    return size


@command.command()
@click.argument("size", type=_size, required=False)
def quota(size: int | None) -> None:
    """Show the room that snapshots may take on this machine, or set it and thin them to fit."""
    home = load_settings().home
    if size and (warning := recorder.set_quota(home, size)):
        note(warning)
    say(f"Snapshots take {decimal(recorder.usage(home))} of {decimal(recorder.quota(home))}.")


def _of(client: Client, path: Path) -> list[Snapshot]:
    if not (found := client.snapshots(path)):
        raise BadInputError(
            f"There are no snapshots of {path}. `replaybox snapshots` lists the recorded projects, "
            "and with --server those on a server.",
            reason="NOT_FOUND",
        )
    return found


def _named(found: list[Snapshot], typed: str) -> Snapshot:
    prefix = typed.strip().lower()
    if len(matches := [each for each in found if prefix and each.id.startswith(prefix)]) != 1:
        raise BadInputError(
            f"{'Several snapshots have' if matches else 'No snapshot has'} an id that starts with "
            f"{typed!r}. `replaybox snapshots list PROJECT` shows them."
        )
    return matches[0]
