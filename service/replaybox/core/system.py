"""What this process needs of its system, settled before the modules that depend on it load."""

import os
from pathlib import Path

from replaybox.core.errors import ReplayboxError


def default_home() -> Path:
    data = Path(os.environ.get("XDG_DATA_HOME", ""))
    # The XDG specification says to ignore a relative path.
    return (data if data.is_absolute() else Path.home() / ".local/share") / "replaybox"


def require_posix() -> None:
    try:
        import fcntl  # noqa: F401
    except ImportError:
        raise ReplayboxError(
            "replaybox does not run on Windows itself: run it in WSL (`wsl --install`), with "
            "--claude-dir /mnt/c/Users/NAME/.claude",
            reason="UNSUPPORTED_SYSTEM",
        ) from None


def spare_children() -> None:
    """Turn off gRPC's fork handlers. It reads the setting once, as it loads.

    Where `subprocess` really forks, as on macOS, they run in each child, and print into its
    output, hang it or crash it. No child of ours uses gRPC before its `exec`.
    """
    os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
