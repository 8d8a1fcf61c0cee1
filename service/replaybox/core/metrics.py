"""What the jobs tell whoever keeps count."""

from typing import Protocol


class Metrics(Protocol):
    def job_ended(self, state: str, seconds: float) -> None: ...

    def job_retried(self) -> None: ...
