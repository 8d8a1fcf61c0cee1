"""Where results go. Every path is checked before any work."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import msgspec

from replaybox.cli import _server
from replaybox.cli._pasting import write_command
from replaybox.cli._terminal import say
from replaybox.cli._wording import Report
from replaybox.client import BadInputError, Client
from replaybox.local.errors import reading, writing
from replaybox.local.files import replacing


class _Judged(msgspec.Struct):
    verdict: str


class _ReportShape(msgspec.Struct):
    """What every report has had."""

    version: Literal[1]
    id: str
    status: Literal["complete", "halted", "failed"]
    halt: dict[str, Any] | None
    loss: dict[str, Any] | None
    files: dict[Any, _Judged]
    commits: list[_Judged]


class Destination(msgspec.Struct, frozen=True):
    target: Path | None
    output: Path | None
    report: Path | None
    replace_target: bool = False
    replace_output: bool = False

    def flags(self) -> list[str]:
        return [word for flag, path in self._named() for word in (flag, str(path))]

    def places(self) -> list[str]:
        return [str(path) for path in (self.target, self.output) if path]

    def require_tree(self) -> None:
        if not self.places():
            raise BadInputError("Say where the project goes: --target DIR or --output FILE.tar.gz.")

    def check(self, inputs: Sequence[tuple[str, Path]]) -> None:
        """`inputs` describes each file or folder that must stay as it is."""
        others = list(inputs)
        for flag, path in self._named():
            with reading(path):
                for name, other in others:
                    if _holds(path, other) or _holds(other, path):
                        raise BadInputError(
                            f"{flag} {path} overlaps {name} ({other}). Choose a path outside it."
                        )
                _check_writable(flag, path)
            others.append((flag, path))
        with reading("the destination"):
            self._check_nothing_is_lost()

    def deliver(self, client: Client, job_id: str, checkpoint: int | None = None) -> Path | None:
        """Fetch the tree, and return the backup of what the target held, if it held anything."""
        unpacked = client.download(
            job_id,
            target=self.target,
            output=self.output,
            checkpoint=checkpoint,
            replace=self.replace_target or self.replace_output,
        )
        if unpacked and unpacked.backup:
            say(f"What {unpacked.target} held before is now in {unpacked.backup}")
        if unpacked and unpacked.linked:
            words = ["restore", job_id, "--into", str(unpacked.target)]
            say(
                "It is still linked to its repository, whose branches and index are as they were. "
                "To add the recovered commits there:",
                f"  {write_command(_server.chosen(), words)}",
            )
        for wanted, given in unpacked.renamed if unpacked else ():
            say(f"{wanted} is saved as {given}, since its name collides with another.")
        return unpacked.backup if unpacked else None

    def save_report(self, report: Report) -> None:
        if not self.report:
            return
        text = json.dumps(report, indent=2) + "\n"
        with writing(self.report):
            if self.report.exists() and not self.report.is_file():  # a pipe or a terminal
                self.report.write_text(text)
                return
            with replacing(self.report) as partial:
                partial.write_text(text)
                _check_report(self.report)  # it may have been made while the job ran

    def _named(self) -> list[tuple[str, Path]]:
        paths = {"--target": self.target, "--output": self.output, "--report": self.report}
        return [(flag, path) for flag, path in paths.items() if path]

    def _check_nothing_is_lost(self) -> None:
        if self.target and has_content(self.target):
            if not self.replace_target:
                raise BadInputError(
                    f"--target {self.target} is not empty. Choose a new or empty folder. To start "
                    "from what survived there, also give it to `recover` as --baseline."
                )
            if not os.access(self.target.resolve().parent, os.W_OK):
                raise BadInputError(
                    f"Cannot back up {self.target}: the folder above it is not writable. "
                    "Choose another --target."
                )
        if self.output and self.output.exists():
            occupied = self.output.stat().st_size and not self.replace_output
            if occupied or not self.output.is_file():
                raise BadInputError(f"--output {self.output} exists. Choose another name.")
        if self.report:
            _check_report(self.report)


def has_content(folder: Path) -> bool:
    with reading(folder):
        return folder.is_dir() and any(folder.iterdir())


def _holds(outer: Path, inner: Path) -> bool:
    outer, inner = Path(os.path.realpath(outer)), Path(os.path.realpath(inner))
    if not os.path.exists(outer):
        return inner.is_relative_to(outer)
    # By identity, since a disk may ignore case.
    return any(os.path.exists(p) and p.samefile(outer) for p in (inner, *inner.parents))


def _check_writable(flag: str, path: Path) -> None:
    if path.is_symlink() and not path.exists():
        raise BadInputError(f"{flag} {path} is a broken symlink. Choose another path.")
    nearest = next(p for p in (path, *path.parents) if p.exists())
    if nearest.is_dir() != (flag == "--target" or nearest != path):
        kind = "a folder" if nearest.is_dir() else "not a folder"
        raise BadInputError(f"{flag} {path}: {nearest} is {kind}. Choose another path.")
    if not os.access(nearest, os.W_OK):
        raise BadInputError(f"{flag} {path}: {nearest} is not writable. Choose another path.")


def _check_report(path: Path) -> None:
    if not path.is_file():
        return
    with path.open("rb") as file:
        first = file.read(1)
    if first and not (first == b"{" and _is_report(path.read_bytes())):
        raise BadInputError(
            f"--report {path} exists and is not a replaybox report. Choose another name."
        )
    if not os.access(folder := path.resolve().parent, os.W_OK):
        raise BadInputError(f"--report {path}: {folder} is not writable. Choose another path.")


def _is_report(data: bytes) -> bool:
    try:
        msgspec.convert(json.loads(data), _ReportShape)
    except (ValueError, RecursionError):
        return False
    return True
