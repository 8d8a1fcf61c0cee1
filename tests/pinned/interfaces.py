"""Describes the command line and the Python client, and finds what a change to them would break.

`RELEASE/.venv/bin/python -m tests.pinned.interfaces` writes that release's interfaces.json.
"""

import dataclasses
import inspect
import json
import typing
from pathlib import Path

import click
import msgspec

import replaybox.client
from replaybox.cli import main

PINNED = Path(__file__).with_name("interfaces.json")
REQUIRED = "required"


def describe_commands(command=main, name="replaybox"):
    """Each command's parameters. An argument goes by its position, since its name is not typed."""
    arguments = [p for p in command.params if isinstance(p, click.Argument)]
    parameters = {f"argument {n}": _describe_flag(p) for n, p in enumerate(arguments)}
    for option in command.params:
        if isinstance(option, click.Option):
            parameters |= dict.fromkeys(option.opts + option.secondary_opts, _describe_flag(option))
    found = {name: parameters}
    if isinstance(command, click.Group):
        context = click.Context(command)
        # Claude Code's settings call `hook`, which the help does not list.
        for child in [*command.list_commands(context), "hook"]:
            if subcommand := command.get_command(context, child):
                found |= describe_commands(subcommand, f"{name} {child}")
    return found


def _describe_flag(parameter):
    """What may be typed for it."""
    traits = ["alone" if getattr(parameter, "is_flag", False) else "value"]
    if parameter.multiple or parameter.nargs == -1:
        traits.append("repeated")
    if isinstance(parameter.type, click.Choice):
        traits += [f"choice={choice}" for choice in parameter.type.choices]
    return [*traits, REQUIRED if parameter.required else "optional"]


def describe_client():
    """The members of each public class, and the parameters of what a program calls."""
    found = {}
    for name in replaybox.client.__all__:
        kind = getattr(replaybox.client, name)
        members = {m: [] for m in [*dir(kind), *_fields(kind)] if not m.startswith("_")}
        if issubclass(kind, Exception):
            members = {member: [] for member in vars(kind("message"))}
            members["bases"] = [base.__name__ for base in kind.__mro__[1:-1]]
        found[name] = members
    for name, method in inspect.getmembers(replaybox.client.Client, inspect.isfunction):
        if not name.startswith("_") or name.endswith("__"):
            found[f"Client.{name}"] = describe_parameters(method)
    for kind in (replaybox.client.CommitSlice,):  # the only value that programs make themselves
        found[f"{kind.__name__}()"] = describe_parameters(kind)
    return found


def _fields(kind):
    if dataclasses.is_dataclass(kind):
        return [field.name for field in dataclasses.fields(kind)]
    return kind.__struct_fields__ if issubclass(kind, msgspec.Struct) else ()


def describe_parameters(function):
    found = {}
    for position, (name, given) in enumerate(inspect.signature(function).parameters.items()):
        if given.kind is given.VAR_KEYWORD and typing.get_origin(given.annotation) is typing.Unpack:
            [options] = typing.get_args(given.annotation)
            found |= {option: ["keyword", "optional"] for option in options.__annotations__}
        elif given.kind in (given.VAR_KEYWORD, given.VAR_POSITIONAL):
            found["**" if given.kind is given.VAR_KEYWORD else "*"] = []
        elif name != "self":
            traits = [] if given.kind is given.KEYWORD_ONLY else [f"position={position}"]
            traits += [] if given.kind is given.POSITIONAL_ONLY else ["keyword"]
            traits.append(REQUIRED if given.default is given.empty else "optional")
            if isinstance(given.default, bool | int | float | str):
                traits.append(f"default={given.default!r}")
            found[name] = traits
    return found


def find_breaks(released, current):
    """What is gone or newly required. Anything else may be added."""
    breaks = [f"{owner} is gone" for owner in released if owner not in current]
    for owner in released.keys() & current.keys():
        old, new = released[owner], current[owner]
        breaks += [f"{owner}: {name} is gone" for name in old if name not in new]
        for name, traits in new.items():
            lost = set(old.get(name, ())) - {REQUIRED, *traits}
            breaks += [f"{owner}: {name} lost {trait}" for trait in lost]
            if REQUIRED in traits and name not in old:
                breaks.append(f"{owner}: {name} is new and required")
    return sorted(breaks)


def _format(described):
    """One line for each parameter or member, which keeps a diff readable."""
    owners = (
        f"  {json.dumps(owner)}: {{"
        + ",".join(f"\n   {json.dumps(name)}: {json.dumps(t)}" for name, t in members.items())
        + "\n  }"
        for owner, members in described.items()
    )
    return "{\n" + ",\n".join(owners) + "\n }"


if __name__ == "__main__":
    commands, client = _format(describe_commands()), _format(describe_client())
    PINNED.write_text(f'{{\n "commands": {commands},\n "client": {client}\n}}\n')
