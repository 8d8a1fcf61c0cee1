"""Proves the store's invariants: every hash, and every reference. It only notes damaged uploads."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec

from replaybox.store.errors import StoreError
from replaybox.store.manifests import Manifests
from replaybox.store.records import Job
from replaybox.store.snapshots import SnapshotRows, snapshot_owners
from replaybox.store.store import Store

# A job's own references, which the store cannot see: the digests of manifests, and of other blobs.
Roots = Callable[[Job], tuple[Iterable[str], Iterable[str]]]


@dataclass
class Findings:
    jobs: int = 0
    blobs: int = 0
    bytes: int = 0
    faults: list[str] = field(default_factory=list)


def check(store: Store, roots: Roots) -> Findings:
    found = Findings()
    with _noting(found, "The database"):
        found.faults += (f"The database: {fault}" for fault in store.database.faults())
        _check_uploads(store, found)
        for owner in snapshot_owners(store.database):
            with _noting(found, subject := f"The snapshots of {owner}"):
                faults = SnapshotRows(store.database, owner).faults()
                found.faults += (f"{subject}: {fault}" for fault in faults)
        with store.database.read() as connection:
            names = connection.column("SELECT id FROM jobs")
        for name in names:
            if job := store.records.get(name):
                before = len(found.faults)
                with _noting(found, f"Job {name}"):
                    _check_job(store, job, roots, found)
                if store.records.get(name) is None:  # it was deleted meanwhile
                    del found.faults[before:]
    return found


@contextmanager
def _noting(found: Findings, subject: str) -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        found.faults.append(f"{subject}: {error.fault or error}")
    except KeyError as error:
        found.faults.append(f"{subject}: it names {error}, which is not stored")
    except msgspec.DecodeError:
        found.faults.append(f"{subject}: a record cannot be decoded")


def _check_uploads(store: Store, found: Findings) -> None:
    with store.database.read() as connection:
        packs = connection.column("SELECT DISTINCT pack FROM uploads")
        for kind, table, name in (
            ("Job", "needs", "job"),
            ("The archive of", "archived_needs", "owner"),
            ("Snapshot", "snapshot_needs", "snapshot"),
        ):
            query = (
                f"SELECT {name}, hash FROM {table} need WHERE NOT EXISTS "
                "(SELECT 1 FROM uploads WHERE owner = need.owner AND hash = need.hash)"
            )
            for whose, which in connection.each(query):
                found.faults.append(f"{kind} {whose}: its upload {which} is not stored")
    for pack in packs:
        for blob in store.uploads.within(pack):
            found.blobs, found.bytes = found.blobs + 1, found.bytes + blob.size
            try:
                store.uploads.read(blob)
            except StoreError as error:
                if store.uploads.find(blob.owner, [blob.hash]):  # or it was just collected
                    fault = error.fault or error
                    found.faults.append(f"Upload {blob.hash} of {blob.owner}: {fault}")


def _check_job(store: Store, job: Job, roots: Roots, found: Findings) -> None:
    found.jobs += 1
    content = store.content(job.id)  # read after `job`, so it holds all that `job` names
    for digest in content:
        with _noting(found, f"Job {job.id}, blob {digest}"):
            found.blobs += 1
            found.bytes += len(content.get(digest))
    checkpoints = store.records.checkpoints(job.id, 0, job.checkpoints)
    if [each.number for each in checkpoints] != list(range(1, job.checkpoints + 1)):
        found.faults.append(f"Job {job.id}: a checkpoint is missing")
    trees, blobs = roots(job)
    named = {*blobs, *(each.state for each in checkpoints)}
    named |= Manifests(content).digests([*trees, *(each.manifest for each in checkpoints)])
    for digest in sorted(named):
        if digest not in content:
            found.faults.append(f"Job {job.id}: it names {digest}, which is not stored")
