"""Copies a store on disk into a cluster's. A second run adds only what is new."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from replaybox.core.errors import BadInputError
from replaybox.store import schema
from replaybox.store.s3 import S3Packs
from replaybox.store.sql import Transaction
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
        names = old.column("SELECT name FROM upload_packs UNION SELECT name FROM packs")
        held = {pack.name for pack in target.packs.listing()}
        packs = sorted(set(names) - held)
        # As everywhere, packs are durable before any row names them.
        for name in packs:
            target.packs.put(name, folder / "packs" / name)
        owners = {owner, *old.column("SELECT DISTINCT owner FROM uploads")}
        with target.database.write(*map(uploads_lock, owners)) as new:
            known = set(new.column("SELECT id FROM jobs"))
            requests = set(map(tuple, new.each("SELECT owner, request_id FROM jobs")))
            jobs = 0
            for table in schema.TABLES:
                if table in ("alembic_version", "identity"):
                    continue
                for rows in _rows(old, table, owner, known):
                    if table == "jobs":
                        rows = [_adopted(row, requests) for row in rows]
                        jobs += len(rows)
                    new.insert(table, *rows, if_new=True)
    return Copied(jobs, len(packs))


def _other_holders(source: Store, folder: Path) -> set[str]:
    return {path.name for path in (folder / "holders").iterdir()} - {source.presence.name}


def _rows(
    old: Transaction, table: str, owner: str, known: set[str]
) -> Iterator[list[dict[str, Any]]]:
    """A job that the target has already may have moved on there, so its rows are left out."""
    job = {"jobs": "id", "answers": ""}.get(table, "job")
    columns = old.rows("SELECT name, type = 'BOOLEAN' FROM pragma_table_info(?)", table)
    named = (
        {name: bool(v) if flag else v for (name, flag), v in zip(columns, row, strict=True)}
        for row in old.each(f"SELECT * FROM {table}")
    )
    while part := list(islice(named, _ROWS_AT_ONCE)):
        rows = [row for row in part if row.get(job) not in known]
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
