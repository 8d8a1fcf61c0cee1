"""Recover projects from Python.

with Client() as client:
    job = client.wait(client.start(source_roots=["~/code/app"]).id)
    client.download(job.id, target="app-recovered")
"""

from replaybox.client._archive import ArchiveSize, ArchiveStatus, Synced
from replaybox.client._client import Client
from replaybox.client._commits import ChainCommit, CommitChain, CommitPlan, CommitSlice
from replaybox.client._execution import Execution, PathChange, RefChange, UnreachableCommit
from replaybox.client._history import Diff, FileVersion, Step
from replaybox.client._restore import Restoration, RestoredFile
from replaybox.client._snapshots_calls import Snapshot
from replaybox.client._undo_values import Undo, UndoneFile
from replaybox.client._unpack import Unpacked
from replaybox.client._values import Check, Checkpoint, Progress, Recovery, RestorePoint
from replaybox.client._work import Ran, Workplace
from replaybox.core.errors import BadInputError, ReplayboxError
from replaybox.core.sessions import (
    Session,
    SessionEvent,
    SessionOutline,
    SessionStats,
    SessionTotals,
    TokenUsage,
)

__all__ = [
    "ArchiveSize",
    "ArchiveStatus",
    "BadInputError",
    "ChainCommit",
    "Check",
    "Checkpoint",
    "Client",
    "CommitChain",
    "CommitPlan",
    "CommitSlice",
    "Diff",
    "Execution",
    "FileVersion",
    "PathChange",
    "Progress",
    "Ran",
    "Recovery",
    "RefChange",
    "ReplayboxError",
    "Restoration",
    "RestorePoint",
    "RestoredFile",
    "Session",
    "SessionEvent",
    "SessionOutline",
    "SessionStats",
    "SessionTotals",
    "Snapshot",
    "Step",
    "Synced",
    "TokenUsage",
    "Undo",
    "UndoneFile",
    "Unpacked",
    "UnreachableCommit",
    "Workplace",
]
