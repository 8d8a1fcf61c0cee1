"""What this machine says of its user. The logs seldom name the identity or zone of a commit."""

import os
import time
from pathlib import Path

import tzlocal
from dulwich.config import ConfigFile, match_glob_pattern


def default_author(root: str) -> str:
    """`Name <email>` as the global git config gives it for a repository at `root`, or ""."""
    home = Path.home()
    paths = [Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config", "git/config")]
    paths.append(home / ".gitconfig")
    if chosen := os.environ.get("GIT_CONFIG_GLOBAL"):
        paths = [Path(chosen)]

    def holds_root(pattern: str) -> bool:
        pattern = os.path.expanduser(pattern) + ("**" if pattern.endswith("/") else "")
        return match_glob_pattern(
            f"{root}/.git", pattern if pattern[:1] == "/" else f"**/{pattern}"
        )

    user: dict[bytes, bytes] = {}
    for path in paths:
        try:
            config = ConfigFile.from_path(
                path, condition_matchers={"gitdir:": holds_root, "gitdir/i:": holds_root}
            )
        except (OSError, ValueError):  # only a hint, so never a reason to fail
            continue
        user.update((key.lower(), value) for key, value in config.items((b"user",)))
    if not user.get(b"name") or not user.get(b"email"):
        return ""
    return (b"%s <%s>" % (user[b"name"], user[b"email"])).decode(errors="replace")


def zone_hint() -> str:
    """The local zone's IANA name, which knows summer time, or else its present offset."""
    try:
        return tzlocal.get_localzone_name() or time.strftime("%z")
    except (LookupError, ValueError):
        return time.strftime("%z")
