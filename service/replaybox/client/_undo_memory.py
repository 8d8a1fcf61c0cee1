"""What earlier undos did in a checkout, so that none is done a second time."""

import hashlib
import json
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from replaybox.client._restore_files import BlockedError, Survivor, git_mode
from replaybox.client._undo_saves import SavedSide, Saves, saved_side


def point_key(point: Mapping[str, Any]) -> str:
    """Names a restore point for good. Its number shifts as logs are added or expire."""
    command = point.get("command", "")
    return hashlib.sha256(json.dumps([point["time"], command]).encode()).hexdigest()[:16]


_UNLOGGED = point_key({"time": None})  # whatever has gone since the logs end, each time anew


class Memory:
    def __init__(self, saves: Saves, folder: Path, *, again: bool) -> None:
        """With `again`, a file that is back as it was before an undo counts as not undone."""
        survivor = Survivor(folder)
        self.points: dict[str, str] = {}  # the save that undid each
        self.done: set[tuple[str, str]] = set()  # a point, and a path
        self.as_written: set[str] = set()  # paths that are still as an undo left them
        for save in saves.standing(folder):
            if not save.finished:
                for parent in {PurePosixPath(path).parent for path in save.files}:
                    survivor.sweep(parent.parts, saves.scratch(save))
            if save.reverts:
                continue
            self.points |= dict.fromkeys(save.ref_points, save.id)
            for path, file in save.files.items():
                now = None
                with suppress(BlockedError):
                    now = _compared(saved_side(survivor.side(path)))
                if now == _compared(file.new):
                    self.as_written.add(path)
                elif not file.written or (
                    (again or file.points == [_UNLOGGED]) and now == _compared(file.old)
                ):
                    continue
                self.points |= dict.fromkeys(file.points, save.id)
                self.done.update((point, path) for point in file.points)


def _compared(side: SavedSide) -> SavedSide:
    return side[0] and git_mode(side[0]), side[1]
