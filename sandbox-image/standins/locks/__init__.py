"""Runs cargo and uv in the sandbox, against the package indexes as they stood at a step's time."""
