"""Sets of instruction files with a model. A set is a folder laid out as a project is."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from replaybox.core.errors import BadInputError
from replaybox.fork import instructions
from replaybox.fork.documents import checked_name, encoded, is_name, read_document
from replaybox.fork.values import Fork
from replaybox.local.errors import reading, writing
from replaybox.local.paths import local_path, unquoted

_RECORD = "harness.json"
_PLACES = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules/**/*.md")
_NOT_THE_PROJECTS = ("node_modules", "site-packages", "__pycache__")


@dataclass(frozen=True)
class Harness:
    instructions: Mapping[str, str]
    model: str = ""
    """Empty to keep the session's."""
    is_whole: bool = True
    """Otherwise it replaces only the project's files, and the user's own stay."""

    def over(self, files: Mapping[str, str]) -> "Harness":
        """The whole set, where it takes the place of these files."""
        kept = {n: text for n, text in files.items() if not (self.is_whole or _is_inside(n))}
        return Harness(kept | dict(self.instructions), self.model)


@dataclass(frozen=True)
class _Record:
    model: str = ""
    outside: Mapping[str, str] = field(default_factory=dict)
    """The files that do not lie in the project, such as the user's own."""


def of_project(project: Path) -> Harness:
    """What a session would be given there now."""
    nested = instructions.with_imports(_in_subfolders(project), instructions.on_disk(project))
    return Harness(instructions.present(project) | nested)


def with_harness(fork: Fork, harness: Harness) -> Fork:
    changes = dict.fromkeys(fork.instructions) | dict(harness.over(fork.instructions).instructions)
    result = instructions.changed(fork, changes, lambda _: None)
    return replace(result, model=harness.model or fork.model, notes=fork.notes)


def load_harness(typed: str) -> Harness:
    """A saved set's name, or a folder: a set's, or any with instruction files."""
    typed = unquoted(typed)
    folder = _home() / typed if is_name(typed) else None
    if not folder or not folder.is_dir():
        folder = local_path(typed)
    if not typed or not folder.is_dir():
        names = ", ".join(saved_harnesses())
        advice = (
            f"The saved ones are: {names}." if names else "Save one: replaybox harness save NAME"
        )
        raise BadInputError(
            f"{typed!r} is neither a saved set nor a folder. {advice}", reason="NO_SUCH_HARNESS"
        )
    return read_harness(folder)


def read_harness(folder: Path) -> Harness:
    is_whole = (folder / _RECORD).exists()
    record = read_document(folder / _RECORD, _Record, "saved set") if is_whole else _Record()
    on_disk = instructions.on_disk(folder)

    def read(name: str) -> str | None:
        return record.outside.get(name) if is_whole and not _is_inside(name) else on_disk(name)

    skills = (p.relative_to(folder).as_posix() for p in folder.glob(".claude/skills/*/SKILL.md"))
    names = [*record.outside, *_in_folder(folder, folder), *sorted(skills), *_in_subfolders(folder)]
    files = instructions.with_imports(names, read)
    if not files and not is_whole:
        raise BadInputError(
            f"{folder} holds no CLAUDE.md, rule or skill. Name a project's top folder or a saved "
            "set; to drop a file, use --with CLAUDE.md=",
            reason="NO_SUCH_HARNESS",
        )
    return Harness(files, record.model, is_whole)


def save_harness(harness: Harness, typed: str, *, overwrite: bool) -> Path:
    """Under a name, or in a new folder if `typed` is a path."""
    is_path = "/" in (typed := unquoted(typed))
    folder = local_path(typed) if is_path else _home() / checked_name(typed, "set")
    with writing(folder):
        occupied = folder.exists() and (not folder.is_dir() or any(folder.iterdir()))
        if occupied and (is_path or not overwrite):
            advice = "Choose a new folder." if is_path else "Choose another name, or add --replace."
            raise BadInputError(f"{folder} exists. {advice}", reason="OUTPUT_EXISTS")
        if not is_path:
            _home().parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        folder.parent.mkdir(mode=0o777 if is_path else 0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".replaybox-", dir=folder.parent) as scratch:
            new = Path(scratch, "new")
            new.mkdir()
            for name in filter(_is_inside, harness.instructions):
                (new / name).parent.mkdir(parents=True, exist_ok=True)
                (new / name).write_text(harness.instructions[name], "utf-8")
            outside = {n: text for n, text in harness.instructions.items() if not _is_inside(n)}
            (new / _RECORD).write_bytes(encoded(_Record(harness.model, outside)))
            if occupied:
                shutil.move(folder, Path(scratch, "old"))
            new.replace(folder)
    return folder


def saved_harnesses() -> dict[str, Path]:
    with reading(home := _home()):
        folders = sorted(home.iterdir()) if home.is_dir() else []
    return {folder.name: folder for folder in folders if is_name(folder.name) and folder.is_dir()}


def _home() -> Path:
    from replaybox.settings import load_settings  # slow to import

    return load_settings().home / "harnesses"


def _is_inside(name: str) -> bool:
    return not name.startswith(("~", "/", "../")) and name != _RECORD


def _in_folder(folder: Path, project: Path) -> Iterator[str]:
    for pattern in _PLACES:
        yield from (path.relative_to(project).as_posix() for path in sorted(folder.glob(pattern)))


def _in_subfolders(project: Path) -> Iterator[str]:
    for top, folders, files in os.walk(project):
        folder, names = Path(top), {*folders, *files}
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _NOT_THE_PROJECTS)
        if folder == project:
            continue
        if _RECORD in names:  # a set that is kept in the project
            folders.clear()
        elif not names.isdisjoint(("CLAUDE.md", "CLAUDE.local.md", ".claude")):
            yield from _in_folder(folder, project)
