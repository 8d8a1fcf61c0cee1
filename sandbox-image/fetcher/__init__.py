"""Runs in the one container that has a network. It is given names and versions, and no logs."""
