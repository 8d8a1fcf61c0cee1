"""Recover a lost project from Claude Code's logs. The public API is `replaybox.client`."""
