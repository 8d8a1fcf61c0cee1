"""The parts of a store, put together."""

from pathlib import Path

from replaybox.store.contents import JobContent, job_folder
from replaybox.store.database import Database, Sqlite
from replaybox.store.errors import explained
from replaybox.store.packs import FilePacks, Packs, make_private_folder
from replaybox.store.presence import FilePresence, Presence
from replaybox.store.records import Job, Records
from replaybox.store.uploads import Uploads


class Store:
    def __init__(self, database: Database, packs: Packs, presence: Presence) -> None:
        self.database = database
        self._packs = packs
        self.presence = presence
        self.records = Records(database)
        self.uploads = Uploads(database, packs)

    def content(self, job: str) -> JobContent:
        return JobContent(self._packs, job, self.records.packs(job))

    def delete(self, job: Job) -> None:
        # The record goes first, so that a crash leaves garbage and no dangling reference.
        self.records.delete(job)
        self._packs.remove(job_folder(job.id))

    def probe(self) -> None:
        """Raise `StoreError` unless bytes can be written and records locked."""
        pack = self._packs.create("uploads")
        try:
            pack.seal()
        finally:
            pack.discard()
        with self.database.write():
            pass

    def close(self) -> None:
        self.presence.close()
        self.database.close()


def open_store(home: Path) -> Store:
    """The store in this folder, made if need be. Several processes may share it."""
    with explained(home):
        make_private_folder(home)
        database = Sqlite(home / "store.db")
        return Store(database, FilePacks(home / "packs"), FilePresence(home / "holders"))
