"""Reads `--with` and `--system`, which say how a fork differs from the recorded session."""

import os
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from replaybox.core.errors import BadInputError
from replaybox.fork import instructions
from replaybox.fork.build import name_in
from replaybox.fork.instructions import USER, read_text
from replaybox.fork.values import Fork
from replaybox.local.paths import claude_folder, local_path, unquoted
from replaybox.logs.paths import home_of


@dataclass(frozen=True)
class Swap:
    dest: str
    text: str | None = None  # None drops the file
    as_it_is: bool = False


def read_swap(typed: str) -> Swap:
    """From `DEST=SRC`, `DEST=` or a bare path."""
    typed = unquoted(typed)
    if "=" not in typed or os.path.isfile(local_path(typed)):
        swap = Swap(typed, as_it_is=True)
    else:
        dest, source = map(unquoted, typed.split("=", 1))
        swap = Swap(dest, read_text(local_path(source)) if source else None)
    if not swap.dest:
        raise BadInputError("--with needs a file's name, as in --with CLAUDE.md=new.md.")
    return swap


def read_system(typed: str) -> str:
    text = read_text(local_path(unquoted(typed[1:]))) if typed.startswith("@") else typed
    if not text.strip():
        raise BadInputError("The system prompt is empty. Give --system some text, or @FILE.")
    return text


def swapped(fork: Fork, swaps: Sequence[Swap], roots: Sequence[str]) -> Fork:
    project = next((Path(root) for root in (fork.root, *roots) if os.path.isdir(root)), Path.cwd())
    changes: dict[str, str | None] = {}
    for swap in swaps:
        name = _name(swap.dest, [fork.root, *roots, str(project)])
        changes[name] = swap.text
        if swap.as_it_is:
            typed = local_path(swap.dest)
            is_whole = swap.dest.startswith(("/", "./", "../")) and typed.is_file()
            places = [typed] if is_whole else [instructions.place_of(name, project), typed]
            changes[name] = read_text(next(filter(os.path.isfile, places), places[0]))
    result = instructions.changed(fork, changes, instructions.on_disk(project))
    texts = {**fork.instructions, **result.instructions}
    imported = {each for name, text in texts.items() for each in instructions.imports(name, text)}
    for name, text in changes.items():
        if name in fork.instructions or name in imported:
            continue
        if not instructions.is_instruction(name):
            raise BadInputError(
                f"{name} is not an instructions file, rule or skill, and none imports it. Name "
                "one such as CLAUDE.md, .claude/rules/NAME.md, .claude/skills/NAME/SKILL.md or "
                f"{USER}CLAUDE.md. To use another file's text: --with CLAUDE.md=FILE"
            )
        if text is None:
            result = replace(result, notes=(*result.notes, f"There was no {name} to drop."))
    return result


def _name(typed: str, roots: Sequence[str]) -> str:
    """A relative path starts at the project, unless it starts with `./` or `../` inside it."""
    path = str(local_path(typed))
    if typed.startswith(("/", "~")):
        for folder in (claude_folder(), local_path(USER)):
            if name := name_in(path, [str(folder)]):
                return _skill(USER + name)
        if not (name := name_in(path, roots)):
            # Another checkout of the project, or the home folder of the machine that logged.
            before, mark, after = path.partition("/.claude/")
            is_home = mark and before == home_of(before)
            name = USER + after if is_home else name_in(path, [os.getcwd()]) or path
        return _skill(name)
    here = name_in(path, roots) if typed.startswith(("./", "../")) else None
    return _skill(here or posixpath.normpath(typed))


def _skill(name: str) -> str:
    """A skill may be named by its folder."""
    return f"{name}/SKILL.md" if instructions.skill_name(f"{name}/SKILL.md") else name
