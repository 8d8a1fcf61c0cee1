"""The parts of a store, put together."""

from pathlib import Path

from replaybox.core.errors import needs_extra
from replaybox.settings import Settings
from replaybox.store.contents import JobContent, job_folder
from replaybox.store.database import Database, Sqlite
from replaybox.store.errors import despite_full_disk, explained
from replaybox.store.packs import FilePacks, Packs, make_private_folder
from replaybox.store.presence import FilePresence, Presence, Presumed
from replaybox.store.quota import Quota
from replaybox.store.records import Job, Records
from replaybox.store.sharing import Shared
from replaybox.store.uploads import Uploads


class Store:
    def __init__(
        self,
        database: Database,
        packs: Packs,
        presence: Presence,
        quota: int = 0,
        folder: Path | None = None,
    ) -> None:
        """`folder` holds all of it, unless it is a cluster's."""
        self.folder = folder
        self.database = database
        self.packs = packs
        self.presence = presence
        self.records = Records(database)
        self.quota = Quota(database, quota)
        self.uploads = Uploads(database, packs, self.quota)

    def identity(self) -> str:
        """Tells this store from others, also from one at the same path in another container."""
        with self.database.read() as connection:
            return str(connection.value("SELECT id FROM identity"))

    def content(self, job: str) -> JobContent:
        record, packs = self.records.get(job), self.records.packs(job)
        listings = (pack.shared for pack in packs if pack.shared)
        shared = Shared(self.uploads, record.owner if record else "", job, listings)
        return JobContent(self.packs, job, packs, shared)

    def delete(self, job: Job) -> None:
        # The record goes first, so that a crash leaves garbage and no dangling reference.
        despite_full_disk(lambda: self.records.delete(job))
        self.packs.remove(job_folder(job.id))

    def probe(self) -> None:
        """Raise `StoreError` unless bytes can be written and records locked."""
        pack = self.packs.create("uploads")
        try:
            pack.seal()
        finally:
            pack.discard()
        with self.database.write():
            pass

    def close(self) -> None:
        self.presence.close()
        self.database.close()


def open_store(home: Path, quota: int = 0) -> Store:
    """The store in this folder, made if need be. Several processes may share it."""
    with explained(home):
        make_private_folder(home)
        database = Sqlite(home / "store.db")
        presence = FilePresence(home / "holders")
        return Store(database, FilePacks(home / "packs", presence.name), presence, quota, home)


def open_configured(settings: Settings, quota: int = 0) -> Store:
    """The cluster's store if the settings name one, and else the one in `home`."""
    if not settings.database_url:
        return open_store(settings.home, quota)
    with explained(settings.home):
        make_private_folder(settings.home)
    with needs_extra("cluster", "A cluster"):
        from replaybox.store.postgres import Postgres
        from replaybox.store.s3 import S3Packs

        presence = Presumed()
        packs = S3Packs(settings.blobs_url, settings.blobs_endpoint, settings.home, presence.name)
        database = Postgres(settings.database_url, settings.lease_seconds)
        return Store(database, packs, presence, quota)
