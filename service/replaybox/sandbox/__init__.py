"""Disposable containers, their image, and the host's side of the agent inside them."""

from replaybox.sandbox.engine import Docker
from replaybox.sandbox.fetching import Fetching
from replaybox.sandbox.limits import SandboxLimits

__all__ = ["Docker", "Fetching", "SandboxLimits"]
