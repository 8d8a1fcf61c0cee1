"""What this process needs of its system, settled before the modules that depend on it load."""

import os

from replaybox.core.errors import ReplayboxError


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
