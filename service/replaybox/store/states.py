"""The life of a job, as one table."""

from enum import Enum, StrEnum


class State(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETE = "complete"
    HALTED = "halted"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"


ACTIVE = frozenset({State.QUEUED, State.RUNNING})


class Move(Enum):
    """Each legal change: the states that it may leave, and the one that it reaches."""

    START = {State.QUEUED}, State.RUNNING
    FINISH = {State.RUNNING}, State.COMPLETE
    HALT = {State.RUNNING}, State.HALTED
    FAIL = {*ACTIVE, State.INTERRUPTED}, State.FAILED
    CANCEL = ACTIVE, State.CANCELLED
    INTERRUPT = ACTIVE, State.INTERRUPTED
    REQUEUE = {*ACTIVE, State.INTERRUPTED}, State.QUEUED  # with no one asking
    RESUME = {State.HALTED, State.FAILED, State.CANCELLED, State.INTERRUPTED}, State.QUEUED

    def __init__(self, sources: set[State], target: State) -> None:
        self.sources = frozenset(sources)
        self.target = target
