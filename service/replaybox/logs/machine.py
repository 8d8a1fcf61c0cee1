"""What the logs show of the machine that wrote them."""

from collections.abc import Sequence
from typing import Literal

from replaybox.logs.entries import Log
from replaybox.logs.events import Machine
from replaybox.logs.paths import has_drive, home_of

_MAC_FOLDERS = ("/Users/", "/Volumes/", "/private/", "/var/folders/")


def machine_of(logs: Sequence[Log], roots: Sequence[str]) -> Machine:
    places = [*roots, *sorted({place for log in logs for place in log.places})]
    home = next(filter(None, map(home_of, places)), "/home/user")
    stated = next((log for log in logs if log.platform), Log(""))
    platform: Literal["linux", "darwin", "windows"] = "linux"
    if stated.platform.startswith("win") or any(has_drive(log.start) for log in logs):
        platform = "windows"
    elif stated.platform == "darwin" or (
        not stated.platform and (roots[0].startswith(_MAC_FOLDERS) or home.startswith("/Users/"))
    ):
        platform = "darwin"
    zsh = "zsh" in stated.shell if stated.shell else platform == "darwin"
    statuses = dict.fromkeys(status for log in logs for status in log.git_status)
    return Machine(platform, "zsh" if zsh else "bash", home, tuple(statuses))
