"""Looks into a finished replay: its steps, their diffs, and each version of a file."""
