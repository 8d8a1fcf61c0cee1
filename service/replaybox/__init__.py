"""Recover a lost project from Claude Code's logs. The public API is `replaybox.client`."""

import sys

if sys.platform == "darwin":  # elsewhere, a program that imports the client keeps gRPC's default
    from replaybox.core.system import spare_children

    spare_children()
