"""Keeps both sides of a change to a folder, in this machine's store, before it is made."""

import hashlib
import json
import os
import secrets
import shutil
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from replaybox.core.durable import sync, sync_path
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.core.patterns import regex
from replaybox.local.errors import reading, writing

VERSION = 1
KEPT_DAYS = 30
_ID = regex(r"[0-9a-f]{8}")

Side = tuple[int, bytes]  # st_mode, which is 0 for no file, and the content or a link's target
SavedSide = tuple[int, str]  # with the content's SHA-256 in its place


@dataclass
class SavedFile:
    old: SavedSide
    new: SavedSide
    points: list[str]  # the restore points that it undoes
    written: bool = False  # false after a kill too, so then only the disk can tell


@dataclass(kw_only=True)
class Save:
    version: int = VERSION
    id: str
    folder: str
    time: float
    files: dict[str, SavedFile] = field(default_factory=dict)
    refs: dict[str, tuple[str, str]] = field(default_factory=dict)  # old and new; "" for none
    ref_points: list[str] = field(default_factory=list)  # the restore points that they undo
    new_folders: list[str] = field(default_factory=list)
    contents: dict[str, tuple[int, int]] = field(default_factory=dict)  # start and length
    reverts: str = ""  # the save that this one reverses
    finished: bool = False


def saved_side(side: Side) -> SavedSide:
    return side[0], hashlib.sha256(side[1]).hexdigest()


class Saves:
    def __init__(self) -> None:
        from replaybox.settings import load_settings

        self.home = load_settings().home
        self._place = self.home / "undo"

    def reserve(self) -> str:
        with writing(self._place):
            self.home.mkdir(0o700, parents=True, exist_ok=True)
            self._place.mkdir(0o700, exist_ok=True)
            while (self._place / (id := secrets.token_hex(4))).exists():
                pass
            (self._place / id).mkdir(0o700)
        return id

    def _expire(self) -> None:
        """Drop the contents of old saves. Their records stay, so that no undo is done twice."""
        before = time.time() - KEPT_DAYS * 86_400
        for folder in self._place.glob("*"):
            with suppress(OSError, ReplayboxError):
                if not _ID.fullmatch(folder.name):
                    continue
                if not (folder / "save.json").exists():  # killed before anything was changed
                    if folder.stat().st_mtime < before:
                        shutil.rmtree(folder)
                elif (folder / "contents").stat().st_mtime < before:
                    save = self._load(folder.name)
                    if save.finished and save.time < before:
                        (folder / "contents").unlink()

    def scratch(self, save: Save) -> Path:
        return self._place / save.id

    def create(self, save: Save, contents: Iterable[bytes]) -> None:
        """Once this returns, the save outlives a kill or a power cut."""
        with writing(self._place):
            with open(self.scratch(save) / "contents", "wb", opener=_private) as file:
                for data in contents:
                    if (digest := hashlib.sha256(data).hexdigest()) not in save.contents:
                        save.contents[digest] = file.tell(), len(data)
                        file.write(data)
                file.flush()
                sync(file.fileno())
            self.update(save)
            sync_path(self._place)
            sync_path(self.home)
        self._expire()

    def update(self, save: Save) -> None:
        folder = self.scratch(save)
        with writing(folder):
            with open(folder / "save.new", "w", opener=_private) as file:
                json.dump(msgspec.to_builtins(save), file)  # escapes a path that is not UTF-8
                file.flush()
                sync(file.fileno())
            os.replace(folder / "save.new", folder / "save.json")
            sync_path(folder)

    def side(self, save: Save, side: SavedSide) -> Side:
        path, (mode, digest) = self.scratch(save) / "contents", side
        if not path.exists():
            raise BadInputError(
                f"The files of save {save.id} are gone, so nothing was changed. They are kept for "
                f"{KEPT_DAYS} days. `replaybox recover` can rebuild what the logs hold.",
                reason="SAVE_EXPIRED",
            )
        start, length = save.contents[digest]
        with reading(path), path.open("rb") as file:
            file.seek(start)
            found = mode, file.read(length)
        if saved_side(found) != side:
            raise ReplayboxError(f"{path} is damaged, so nothing was changed.", reason="BAD_SAVE")
        return found

    def get(self, typed: str) -> Save:
        prefix = typed.strip().lower()
        ids = [id for id in self._ids() if prefix and id.startswith(prefix)]
        if len(ids) != 1:
            raise BadInputError(
                f"{'More than one' if ids else 'No'} save in {self._place} starts with {typed!r}. "
                "Give the id that `replaybox undo` printed; `replaybox undo --list` shows it too.",
                reason="NO_SUCH_SAVE",
            )
        return self._load(ids[0])

    def standing(self, folder: Path) -> list[Save]:
        """Those made in `folder` and not reversed since, oldest first."""
        saves = [save for save in map(self._load, self._ids()) if save.folder == str(folder)]
        saves.sort(key=lambda save: save.time)
        reversed_ids: set[str] = set()
        for save in reversed(saves):
            if save.id not in reversed_ids:
                reversed_ids.add(save.reverts)
        return [save for save in saves if save.id not in reversed_ids]

    def _ids(self) -> Iterator[str]:
        names = (path.parent.name for path in self._place.glob("*/save.json"))
        return filter(_ID.fullmatch, names)

    def _load(self, id: str) -> Save:
        path = self._place / id / "save.json"
        try:
            with reading(path):
                save = msgspec.convert(json.loads(path.read_bytes()), Save)
            if save.version == VERSION:
                return save
        except (ValueError, msgspec.ValidationError):
            pass
        raise ReplayboxError(
            f"{path} is damaged or from a newer release. Upgrade replaybox, or move that folder "
            "out of the store.",
            reason="BAD_SAVE",
        )


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
