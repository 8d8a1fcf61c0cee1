"""All that stands behind the API, put together, with the chores that a server does by itself."""

import hashlib
import re
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from replaybox.core.errors import ReplayboxError
from replaybox.core.login import Login
from replaybox.core.metrics import Metrics
from replaybox.jobs.execution_tree import COPY_ROOT, layout_for
from replaybox.jobs.health import Check, check_health
from replaybox.jobs.indexer import QUIET_SECONDS, Indexer
from replaybox.jobs.recoveries import Recoveries
from replaybox.jobs.run import Log, describe, origin
from replaybox.jobs.runner import Runner
from replaybox.sandbox import Docker, Fetching, SandboxLimits
from replaybox.settings import Settings
from replaybox.store.garbage import collect, expire
from replaybox.store.store import Store, open_configured

if TYPE_CHECKING:
    from replaybox.archive.archive import Archive

_ADOPT_SECONDS = 2.0
_SWEEP_SECONDS = 10.0
_COLLECT_SECONDS = 600.0
_JOIN_SECONDS = 5.0
_RETENTION_DAYS = 30


def container_label(store: Store, settings: Settings) -> str:
    """The path tells a store from its copy, and the identity from another at the same path."""
    return hashlib.sha256(bytes(settings.home) + store.identity().encode()).hexdigest()[:16]


def tidy(store: Store, settings: Settings, *, embedded: bool) -> list[str]:
    """Expire jobs and collect garbage. Returns the ids of the jobs that expired."""
    # What someone recovered on their own machine expires only if they asked for that.
    asked = embedded and settings.retention_days is not None
    usual = 0 if embedded else _RETENTION_DAYS
    days = usual if settings.retention_days is None else settings.retention_days
    expired = expire(store, days, embedded_too=asked)
    collect(store)
    return expired


class Service:
    """An embedded one runs only the jobs that its user asks for, and has no background work."""

    def __init__(
        self,
        settings: Settings,
        log: Log,
        metrics: Metrics | None = None,
        *,
        embedded: bool,
        runner: type[Runner] = Runner,
        upkeep: bool = True,
        login: Login | None = None,
    ) -> None:
        """Without `upkeep` it only looks after its own containers, as a cluster's worker does."""
        self.settings = settings
        self._log = log
        self._embedded = embedded
        self.store = open_configured(settings, 0 if embedded else settings.quota_per_caller)
        limits = SandboxLimits(
            memory=settings.sandbox_memory,
            disk=settings.sandbox_disk,
            cpus=settings.sandbox_cpus,
            processes=settings.sandbox_processes,
            seconds=settings.sandbox_seconds,
            output=settings.sandbox_output,
            waived=tuple(re.findall(r"\w+", settings.waived_limits.lower())),
        )
        self.docker = Docker(
            container_label(self.store, settings),
            limits,
            settings.runtime or None,
            settings.images.replace(",", " ").split(),
            Fetching(settings.fetch_from, settings.fetch_volume, settings.fetch_network),
        )
        count = 0 if embedded else settings.warm_containers
        self.warm = self.docker.warm(layout_for(COPY_ROOT), count)
        self.runner = runner(
            self.store, self.docker, settings, log, metrics, served=not embedded, login=login
        )
        self.recoveries = Recoveries(self.store, self.runner)
        self._stopping = threading.Event()
        self.indexer = Indexer(self.archive, self._is_idle)
        self._chores: list[threading.Thread] = []
        if not embedded:
            self._repeat("sweep", self.docker.sweep, _SWEEP_SECONDS)
        if upkeep and not embedded:
            self._repeat("adopt", self.runner.adopt, _ADOPT_SECONDS)
            self._repeat("collect", self._tidy, _COLLECT_SECONDS)
            self._repeat("index", self._tidy_indexes, _COLLECT_SECONDS)
            self._repeat("arrivals", self.indexer.work, QUIET_SECONDS)

    def archive(self, owner: str, wanted: Callable[[], bool]) -> "Archive":
        from replaybox.archive.archive import Archive  # slow to import

        return Archive(self.store, self.settings, owner, wanted)

    def checks(self) -> list[Check]:
        return check_health(self.store, self.docker) + self.runner.checks()

    def drain(self) -> None:
        """Start no more jobs, give a server's running ones time to end, and hand back the rest."""
        self._stopping.set()
        self.runner.close(0 if self._embedded else self.settings.drain_seconds)
        self.warm.close()

    def close(self) -> None:
        self._stopping.set()
        self.runner.close()
        self.warm.close()
        for chore in self._chores:
            chore.join(_JOIN_SECONDS)
        if self._embedded:
            with suppress(ReplayboxError):
                self._tidy()
        self.store.close()
        self.docker.await_removals()

    def _is_idle(self) -> bool:
        return not (self._stopping.is_set() or self.runner.counts()[1])

    def _tidy(self) -> None:
        for job in tidy(self.store, self.settings, embedded=self._embedded):
            self._log("job expired", job=job)

    def _tidy_indexes(self) -> None:
        if (self.settings.home / "index").exists():
            from replaybox.archive.archive import tidy_indexes

            tidy_indexes(self.store, self.settings, lambda: not self._stopping.is_set())

    def _repeat(self, name: str, chore: Callable[[], None], seconds: float) -> None:
        def loop() -> None:
            while not self._stopping.is_set():
                try:
                    chore()
                except Exception as error:
                    reason = describe(error).reason
                    self._log("chore failed", chore=name, reason=reason, where=origin(error))
                self._stopping.wait(seconds)

        self._chores.append(threading.Thread(target=loop, name=name, daemon=True))
        self._chores[-1].start()
