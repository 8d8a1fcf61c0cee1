"""What Claude Code's hooks run. A tool call waits for it, so it imports nothing slow."""
