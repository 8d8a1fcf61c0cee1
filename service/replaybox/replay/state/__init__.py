"""Checkpoints, and the values that the parts of a replay share."""
