"""Copies a store on disk into a cluster's. A second run adds only what is new."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Table, select

from replaybox.core.errors import BadInputError
from replaybox.store import schema
from replaybox.store.s3 import S3Packs
from replaybox.store.states import ACTIVE
from replaybox.store.store import Store
from replaybox.store.tokens import LOCAL_CALLER
from replaybox.store.uploads import uploads_lock

_ROWS_AT_ONCE = 200


@dataclass(frozen=True)
class Copied:
    jobs: int
    packs: int


def copy_store(source: Store, folder: Path, target: Store, owner: str = LOCAL_CALLER) -> Copied:
    """What was made without a token goes to `owner`. The source is only read."""
    assert isinstance(target.packs, S3Packs)
    if any(map(source.presence.alive, _other_holders(source, folder))):
        raise BadInputError(
            f"Another replaybox process is using {folder}. Stop it, and copy again.",
            reason="STORE_IN_USE",
        )
    with source.database.read() as old:
        names = select(schema.upload_packs.c.name).union(select(schema.packs.c.name))
        held = {pack.name for pack in target.packs.listing()}
        packs = sorted(set(old.scalars(names)) - held)
        # As everywhere, packs are durable before any row names them.
        for name in packs:
            target.packs.put(name, folder / "packs" / name)
        owners = {owner, *old.scalars(select(schema.uploads.c.owner).distinct())}
        with target.database.write(*map(uploads_lock, owners)) as new:
            known = set(new.scalars(select(schema.jobs.c.id)))
            requests = {*new.execute(select(schema.jobs.c.owner, schema.jobs.c.request_id))}
            jobs = 0
            for table in schema.metadata.sorted_tables:
                if table in (schema.version, schema.identity):
                    continue
                for rows in _rows(old, table, owner, known):
                    if table is schema.jobs:
                        rows = [_adopted(row, requests) for row in rows]
                        jobs += len(rows)
                    new.execute(target.database.insert_new(table), rows)
    return Copied(jobs, len(packs))


def _other_holders(source: Store, folder: Path) -> set[str]:
    return {path.name for path in (folder / "holders").iterdir()} - {source.presence.name}


def _rows(
    old: Connection, table: Table, owner: str, known: set[str]
) -> Iterator[list[dict[str, Any]]]:
    """A job that the target has already may have moved on there, so its rows are left out."""
    job = "id" if table is schema.jobs else "job" if table.foreign_keys else ""
    for part in old.execute(select(table)).mappings().partitions(_ROWS_AT_ONCE):
        rows = [dict(row) for row in part if row.get(job) not in known]
        for row in rows:
            if row.get("owner") == LOCAL_CALLER:
                row["owner"] = owner
        if rows:
            yield rows


def _adopted(job: dict[str, Any], requests: set[Any]) -> dict[str, Any]:
    if (request := (job["owner"], job["request_id"])) in requests:
        job["request_id"] = None
    requests.add(request)
    if job["state"] in ACTIVE:
        job |= {"holder": "", "served": True}  # so that a worker takes it up
    return job
