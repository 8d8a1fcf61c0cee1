"""Which project a folder belongs to."""

import os
import pwd
from contextlib import suppress

from replaybox.recorder.folder import Folder
from replaybox.recorder.values import RefusedError, StrPath, within

_SHARED = """/tmp /var/tmp /var /usr /usr/local /etc /opt /srv /mnt /media /root /home /Users
    /Volumes /private /private/tmp /private/var /private/etc""".split()
_SYSTEM = ("/proc", "/sys")


def resolved(path: StrPath) -> str:
    return os.path.realpath(os.path.expanduser(path))


def _too_wide(path: str) -> bool:
    homes = [resolved("~")]
    with suppress(KeyError):
        homes.append(resolved(pwd.getpwuid(os.getuid()).pw_dir))
    parts = path.split("/")[1:]
    if parts[0] == "mnt" and parts[1:] and len(parts[1]) == 1:  # a Windows drive
        if not parts[2:] or (parts[2].lower() == "users" and len(parts) <= 4):
            return True
    return path in (*_SHARED, "/dev") or any(within(home, path) for home in homes)


def root_of(folder: Folder, start: StrPath) -> str:
    """The nearest folder that is a repository or was one, or else `start` itself."""
    path = start = resolved(start)
    while not _too_wide(path):
        if os.path.lexists(f"{path}/.git") or ((was := folder.project(path)) and was.repository):
            return path
        path = os.path.dirname(path)
    return start


def admit(folder: Folder, root: str, excluded: tuple[str, ...]) -> None:
    if _too_wide(root) or any(within(root, path) for path in (*_SYSTEM, folder.path)):
        raise RefusedError(
            f"{root} is a home or system folder, so it is not recorded. Start Claude Code in a "
            "project's own folder.",
            reason="NOT_A_PROJECT",
        )
    if any(within(root, path) for path in excluded):
        raise RefusedError(f"{root} is excluded from snapshots.", reason="EXCLUDED")
    if not os.path.isdir(root) and not folder.project(root):
        raise RefusedError(f"{root} is not a folder.", reason="NOT_A_PROJECT")
