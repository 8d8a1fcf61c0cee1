"""Recover projects from Python.

with Client() as client:
    job = client.wait(client.start(source_roots=["~/code/app"]).id)
    client.download(job.id, target="app-recovered")
"""

from replaybox.client._client import Client
from replaybox.client._errors import BadInputError, ReplayboxError
from replaybox.client._execution import Execution, PathChange, RefChange, UnreachableCommit
from replaybox.client._unpack import Unpacked
from replaybox.client._values import Check, Checkpoint, Progress, Recovery

__all__ = [
    "BadInputError",
    "Check",
    "Checkpoint",
    "Client",
    "Execution",
    "PathChange",
    "Progress",
    "Recovery",
    "RefChange",
    "ReplayboxError",
    "Unpacked",
    "UnreachableCommit",
]
