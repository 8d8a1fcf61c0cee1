"""Runs this process's jobs on a few threads."""

import threading
import time
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue

from replaybox.jobs.model import Spec
from replaybox.jobs.run import Log, Run, origin
from replaybox.sandbox import Docker
from replaybox.store.errors import LeaseLostError, StoreError
from replaybox.store.records import Job
from replaybox.store.states import Move
from replaybox.store.store import Store

_STOP_SECONDS = 10.0


class Runner:
    def __init__(self, store: Store, docker: Docker, spool: Path, workers: int, log: Log) -> None:
        self._store = store
        self._docker = docker
        self._spool = spool
        self._workers = workers
        self._log = log
        self._queue: SimpleQueue[Job | None] = SimpleQueue()
        self._lock = threading.Lock()
        self._runs: dict[Run, str] = {}
        self._dropped: set[tuple[str, int]] = set()
        self._closed = False
        for number in range(workers):
            # Daemons, so that an image build that is deaf to `stop` cannot hold up the exit.
            threading.Thread(target=self._work, name=f"worker-{number}", daemon=True).start()

    def admit(self, spec: Spec) -> None:
        """Refuse at once what no run could do."""
        if spec.image:
            self._docker.require_toolchain(spec.image)

    def submit(self, job: Job) -> None:
        self._queue.put(job)

    def attends(self, job: Job) -> bool:
        """Whether anyone is left to move this queued or running job on."""
        return (job.id, job.run) not in self._dropped and self._store.presence.alive(job.holder)

    def stop(self, job: str | None = None) -> None:
        """End this job's run, or every run, and remove its container."""
        with self._lock:
            runs = [run for run, running in self._runs.items() if job in (None, running)]
        for run in runs:
            run.stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for run in runs:
            run.ended.wait(deadline - time.monotonic())

    def close(self) -> None:
        """Leave every unfinished job interrupted, and no container."""
        with self._lock:
            self._closed = True
        for _ in range(self._workers):
            self._queue.put(None)
        try:
            for job in self._store.records.held_by(self._store.presence.name):
                with suppress(LeaseLostError):
                    self._store.records.write(job, move=Move.INTERRUPT)
        except StoreError as error:
            # Whoever looks next finds the holder gone, and interrupts the jobs then.
            self._log("jobs left active", reason=error.reason)
        self.stop()

    def _work(self) -> None:
        while job := self._queue.get():
            try:
                self._run(job)
            except LeaseLostError:
                pass  # cancelled while it waited
            except Exception as error:
                # Not even its failure could be recorded, as on a full disk.
                self._dropped.add((job.id, job.run))
                self._log("job dropped", job=job.id, where=origin(error))

    def _run(self, job: Job) -> None:
        with self._lock:
            if self._closed:
                return
            job = self._store.records.write(job, move=Move.START)
            run = Run(self._store, self._docker, self._spool, job, self._log)
            self._runs[run] = job.id
        self._log("job started", job=job.id, run=job.run)
        try:
            run.execute()
        finally:
            with self._lock:
                del self._runs[run]
