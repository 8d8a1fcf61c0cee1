"""Bytes to one ordered timeline of events. Only this package knows Claude Code's log format."""
