"""Checks the tree against what the logs show, and heals it."""
