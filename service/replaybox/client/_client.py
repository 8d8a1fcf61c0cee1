"""One method for each thing that the service does."""

from replaybox.client._analysis import AnalysisCalls
from replaybox.client._calls import RecoveryCalls
from replaybox.client._commits import CommitCalls
from replaybox.client._history import HistoryCalls
from replaybox.client._page import PageCalls
from replaybox.client._restore import RestoreCalls
from replaybox.client._sessions import SessionCalls
from replaybox.client._snapshots_calls import SnapshotCalls
from replaybox.client._undo import UndoCalls
from replaybox.client._work import WorkCalls


class Client(
    SessionCalls,
    SnapshotCalls,
    CommitCalls,
    AnalysisCalls,
    RestoreCalls,
    UndoCalls,
    WorkCalls,
    HistoryCalls,
    PageCalls,
    RecoveryCalls,
):
    """Talks to the server at `address` or, with none, hosts the service in this process.

    A hosted service stops with the client, and leaves unfinished recoveries resumable. Every
    method raises `BadInputError` for what the caller can fix, and `ReplayboxError` otherwise.
    Any unique prefix of a recovery's id will do.
    """
