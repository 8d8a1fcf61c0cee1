"""The recorder's folder, `<home>/snapshots`, which only its owner can read.

settings.json   the quota, the exclusions and the protected snapshots
projects/NAME   a project's root and journal
journals/NAME   the snapshots (see `journal`)
outcomes/NAME   how the last attempt ended; overwritten in place, which a full disk allows
cache/NAME      what the last scan saw; it may be deleted at any time
locks/NAME      held by a journal's one writer
"""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from replaybox.core.durable import sync, sync_path
from replaybox.recorder.values import DamageError, LeftOut, Outcome, RecorderError, StrPath, name_of

DEFAULT_QUOTA = 10 << 30
PATIENCE = 120.0
_OUTCOME_BYTES = 4096


class Project(NamedTuple):
    root: str
    journal: str  # its name
    repository: bool  # whether it has ever been one


class Settings(NamedTuple):
    quota: int = DEFAULT_QUOTA
    excluded: tuple[str, ...] = ()
    protected: tuple[str, ...] = ()


class Folder:
    def __init__(self, home: StrPath) -> None:
        self.home = os.path.realpath(os.path.expanduser(home))
        self.path = f"{self.home}/snapshots"

    def file(self, part: str, name: str) -> str:
        return f"{self.path}/{part}/{name}"

    def names(self, part: str) -> list[str]:
        try:
            return sorted(name for name in os.listdir(f"{self.path}/{part}") if "." not in name)
        except FileNotFoundError:
            return []

    def create(self) -> None:
        if not os.path.isdir(f"{self.path}/locks"):
            os.makedirs(self.home, 0o700, exist_ok=True)
        for part in ("", "projects", "journals", "outcomes", "cache", "locks"):
            with suppress(FileExistsError):
                os.mkdir(f"{self.path}/{part}", 0o700)

    @contextmanager
    def lock(self, name: str, patience: float = PATIENCE) -> Iterator[None]:
        self.create()
        fd = os.open(self.file("locks", name), os.O_RDWR | os.O_CREAT, 0o600)
        try:
            deadline = time.monotonic() + patience
            while True:
                with suppress(BlockingIOError):
                    fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    break
                if time.monotonic() >= deadline:
                    raise RecorderError(
                        "Another snapshot of this project is still being taken. Try again later.",
                        reason="SNAPSHOT_BUSY",
                    )
                time.sleep(0.005)
            yield
        finally:
            os.close(fd)

    def settings(self) -> Settings:
        found = _load(f"{self.path}/settings.json", quota=int, excluded=list, protected=list)
        return Settings(found[0], tuple(found[1]), tuple(found[2])) if found else Settings()

    def save_settings(self, settings: Settings) -> None:
        _save(f"{self.path}/settings.json", settings._asdict())

    def project(self, root: str) -> Project | None:
        return self.project_named(name_of(root))

    def project_named(self, name: str) -> Project | None:
        found = _load(self.file("projects", name), root=str, journal=str, repository=bool)
        return Project(*found) if found else None

    def projects(self) -> list[Project]:
        found = []
        for name in self.names("projects"):
            with suppress(DamageError):  # `check` reports it
                found.append(self.project_named(name))
        return sorted(filter(None, found))

    def save_project(self, project: Project) -> None:
        _save(self.file("projects", name_of(project.root)), project._asdict())

    def forget(self, root: str) -> None:
        for part in ("cache", "outcomes", "projects"):
            remove(self.file(part, name_of(root)))

    def outcome(self, root: str) -> Outcome | None:
        try:
            with open(self.file("outcomes", name_of(root)), "rb") as file:
                time_ns, error, warning, left_out, count = json.load(file)
            return Outcome(
                root, time_ns, error, warning, tuple(map(LeftOut._make, left_out)), count
            )
        except (OSError, ValueError, TypeError):
            return None

    def save_outcome(self, outcome: Outcome) -> None:
        while len(text := json.dumps(outcome[1:])) > _OUTCOME_BYTES:
            outcome = outcome._replace(
                error=outcome.error[:300],
                warning=outcome.warning[:300],
                left_out=outcome.left_out[:-1],
            )
        with suppress(OSError):
            path = self.file("outcomes", name_of(outcome.project))
            fd = os.open(path, os.O_WRONLY | os.O_CREAT, 0o600)
            try:
                os.pwrite(fd, text.ljust(_OUTCOME_BYTES).encode(), 0)
            finally:
                os.close(fd)

    def set_aside(self, journal: str) -> list[str]:
        """Damaged files that a journal was salvaged from."""
        names = sorted(os.listdir(f"{self.path}/journals"))
        return [self.file("journals", n) for n in names if n.startswith(f"{journal}.damaged")]

    def usage(self) -> int:
        total = 0
        for part in ("journals", "cache"):
            with suppress(FileNotFoundError), os.scandir(f"{self.path}/{part}") as entries:
                for entry in entries:
                    with suppress(FileNotFoundError):
                        total += entry.stat().st_size
        return total


def remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def publish(path: str) -> None:
    """Put `path`.new, which is synced, in the place of `path`."""
    os.replace(f"{path}.new", path)
    sync_path(os.path.dirname(path))


def _save(path: str, fields: dict[str, Any]) -> None:
    with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as file:
        file.write(json.dumps({"format": 1, **fields}, indent=2).encode())
        file.flush()
        sync(file.fileno())
    publish(path)


def _load(path: str, **types: type) -> list[Any] | None:
    try:
        with open(path, "rb") as file:
            found = json.load(file)
        if found["format"] > 1:
            raise RecorderError(
                f"{path} was written by a later replaybox. Upgrade this one.",
                reason="SNAPSHOT_TOO_NEW",
            )
        if all(isinstance(found[key], kind) for key, kind in types.items()):
            return [found[key] for key in types]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (ValueError, KeyError, TypeError):
        pass
    raise DamageError(f"{path} is damaged. Repair or delete it.")
