"""Garbage collection, expiry, the check and migrations."""

import hashlib
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from obstore.store import LocalStore
from sqlalchemy import inspect

from replaybox.core.errors import BadInputError
from replaybox.core.tree import Entry
from replaybox.jobs.service import tidy
from replaybox.settings import Settings
from replaybox.store import migrate, schema, uploads
from replaybox.store.check import check
from replaybox.store.garbage import collect
from replaybox.store.manifests import Manifests
from replaybox.store.records import Checkpoint
from replaybox.store.states import Move
from replaybox.store.store import open_store


def name(data):
    return hashlib.sha256(data).hexdigest()


def send(store, *blobs):
    """As a client does: ask first, then upload the rest."""
    held = store.uploads.locate("ann", map(name, blobs))
    absent = [data for data in blobs if name(data) not in held]
    store.uploads.add("ann", [uploads.Blob(name(data), len(data), data) for data in absent])


def create(store, *blobs, served=True):
    job, _ = store.records.create(
        **dict.fromkeys(("request_id", "fingerprint", "holder"), ""),
        **dict.fromkeys(("spec", "status", "inputs"), blobs[0] * 1000),
        owner="ann",
        kind="test",
        needs=[name(data) for data in blobs],
        served=served,
    )
    return store.records.write(job, move=Move.START)


def on_disk(store, folder, data):
    if bucket := getattr(store.packs, "bucket", None):
        return any(data in bytes(bucket.get(pack.name).bytes()) for pack in store.packs.listing())
    # Not in this process, where closing the database's file would drop SQLite's locks on it.
    return subprocess.run(["grep", "-rqF", data, folder]).returncode == 0


def overwrite(store, folder, old, new):
    """Returns the name of the one pack that held `old`."""
    bucket = getattr(store.packs, "bucket", None) or LocalStore(folder / "packs")
    held = {pack.name: bytes(bucket.get(pack.name).bytes()) for pack in store.packs.listing()}
    (name,) = (name for name, data in held.items() if old in data)
    bucket.put(name, held[name].replace(old, new))
    return name


def faults(store):
    return check(store, lambda _: ((), ())).faults


def test_deleted_data_leaves_the_disk_and_a_reader_follows_the_rest(store, folder):
    send(store, b"the secret", b"shared")
    first = create(store, b"the secret", b"shared")
    send(store, b"shared")
    second = create(store, b"shared")
    before = store.uploads.find("ann", [name(b"shared")])[name(b"shared")]
    assert on_disk(store, folder, b"the secret")
    store.delete(first)
    collect(store)
    assert not on_disk(store, folder, b"the secret")
    assert (store.uploads.read(before), faults(store)) == (b"shared", [])
    store.delete(second)
    collect(store)
    assert store.packs.listing() == []


def test_an_upload_waits_for_its_job_but_not_for_ever(store, monkeypatch):
    send(store, b"log")
    send(store, b"log")
    store.delete(create(store, b"log"))
    collect(store)
    assert store.uploads.find("ann", [name(b"log")])
    monkeypatch.setattr(uploads, "CLAIM_SECONDS", 0)
    collect(store)
    assert store.packs.listing() == []
    with pytest.raises(BadInputError, match="expired"):
        create(store, b"log")


def test_an_open_pack_is_garbage_only_once_its_writer_is_gone(local, folder):
    with closing(open_store(folder)) as other:
        other.packs.create("uploads").seal()
        collect(local)
        assert len(local.packs.listing()) == 1
    collect(local)
    assert local.packs.listing() == []


def test_a_pack_that_no_row_names_goes_after_a_day(store, monkeypatch):
    store.packs.create("uploads").seal()
    collect(store)
    assert len(store.packs.listing()) == 1
    later = time.time() + 86_500
    monkeypatch.setattr(time, "time", lambda: later)
    collect(store)
    assert store.packs.listing() == []


def test_collectors_run_beside_each_other_and_beside_jobs(store, reopen):
    def churn(lane):
        with reopen() as own:
            for turn in range(15):
                blobs = [b"own %d %d" % (lane, turn), b"shared %d" % (turn // 2)]
                send(own, *blobs)
                collect(own)
                job = create(own, *blobs)
                found = own.uploads.find("ann", map(name, blobs))
                collect(own)
                assert [own.uploads.read(found[name(data)]) for data in blobs] == blobs
                own.delete(job)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(churn, range(3)))
    collect(store)
    assert store.packs.listing() == []


def test_expiry_spares_running_jobs_and_unasked_embedded_ones(store, monkeypatch):
    send(store, b"log")
    running, served, own = (create(store, b"log", served=flag) for flag in (True, True, False))
    for job in (served, own):
        store.records.write(job, move=Move.FINISH)
    assert tidy(store, Settings(), embedded=False) == []
    later = time.time_ns() + 400 * 86_400 * 10**9
    monkeypatch.setattr(time, "time_ns", lambda: later)
    assert tidy(store, Settings(retention_days=0), embedded=False) == []
    assert tidy(store, Settings(), embedded=True) == []
    assert tidy(store, Settings(), embedded=False) == [served.id]
    assert tidy(store, Settings(retention_days=1), embedded=True) == [own.id]
    assert store.records.get(running.id)


def checkpointed(store, digest=None):
    send(store, b"uploaded")
    job = create(store, b"uploaded")
    content = store.content(job.id)
    tree = {"/a": Entry("file", 0o644, 0, 8, digest or content.put(b"replayed"))}
    checkpoint = Checkpoint(1, 1, Manifests(content).save(tree), content.put(b"state"), b"/", 0)
    store.records.write(job, pack=content.seal(), checkpoint=checkpoint)


@pytest.mark.parametrize("data", [b"uploaded", b"replayed"])
def test_the_check_finds_a_changed_byte_and_a_lost_pack(store, reopen, folder, cli, data):
    checkpointed(store)
    assert faults(store) == []
    pack = overwrite(store, folder, data, data.title())
    assert f"{pack} has changed" in cli("store", "check", expect=1).stdout
    store.packs.delete(pack)
    with reopen() as other:
        assert "is gone" in faults(other)[0]


def test_the_check_finds_a_dangling_reference(store):
    checkpointed(store, "0" * 64)
    assert "0" * 64 in faults(store)[0]


def shape(store):
    """Each table's columns, keys and indexes, as the server has them."""
    with store.database.altering() as connection:
        seen = inspect(connection)
        return {
            table: [
                [(c["name"], str(c["type"]), c["nullable"], bool(c["default"])) for c in columns],
                seen.get_pk_constraint(table)["constrained_columns"],
                seen.get_indexes(table),
                seen.get_unique_constraints(table),
                seen.get_foreign_keys(table),
            ]
            for (_, table), columns in seen.get_multi_columns().items()
            if table != "alembic_version"
        }


@pytest.mark.parametrize("revision", ["0001", "0002", "0003"])
def test_the_migrations_lead_to_the_schema(store, reopen, monkeypatch, revision):
    fresh = shape(store)
    assert set(fresh) == set(schema.TABLES) - {"alembic_version"}
    with store.database.altering() as connection, monkeypatch.context() as patch:
        for table in reversed(schema.TABLES):
            connection.exec_driver_sql(f"DROP TABLE {table}")
        patch.setattr(schema, "REVISION", revision)
        migrate.upgrade(connection, None, "here")
    with reopen() as newer:
        assert shape(newer) == fresh


NEXT = """
import sqlalchemy as sa
from alembic import op
revision, down_revision = "next", {!r}
def upgrade():
    rebuild = "always" if op.get_bind().dialect.name == "sqlite" else "never"
    with op.batch_alter_table("jobs", recreate=rebuild) as table:
        table.add_column(sa.Column("added", sa.Text))
    {}
"""


def test_an_older_store_is_migrated_wholly_or_not_at_all(store, reopen, tmp_path, monkeypatch):
    def columns():
        with store.database.altering() as connection:
            return {column["name"] for column in inspect(connection).get_columns("jobs")}

    checkpointed(store)
    current = schema.REVISION
    monkeypatch.setattr(migrate, "SCRIPTS", shutil.copytree(migrate.SCRIPTS, tmp_path / "100%"))
    monkeypatch.setattr(schema, "REVISION", "next")
    script = migrate.SCRIPTS / "versions/next.py"
    script.write_text(NEXT.format(current, "1 / 0"))
    with pytest.raises(ZeroDivisionError):
        reopen()
    assert "added" not in columns()
    script.write_text(NEXT.format(current, ""))
    with reopen() as newer:
        found = check(newer, lambda _: ((), ()))
    assert "added" in columns()
    assert (found.jobs, found.blobs, found.faults) == (1, 4, [])
