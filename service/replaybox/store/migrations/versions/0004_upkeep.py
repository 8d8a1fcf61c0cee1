"""Damage, sharing between jobs, working jobs, what each caller's packs weigh, and snapshots."""

import msgspec
import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _add_snapshots() -> None:
    op.create_table(
        "snapshots",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("owner", "key")),
        sa.Column("root", sa.LargeBinary(), nullable=False),
        sa.Column("time", sa.BigInteger(), nullable=False),
        sa.Column("base", sa.Text(), nullable=False),
        sa.Column("fingerprint", sa.Text(), nullable=False),
        sa.Column("protected", sa.Boolean(), nullable=False),
        sa.Column("record", sa.LargeBinary(), nullable=False),
        sa.Column("changes", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "snapshot_needs",
        *(sa.Column(name, sa.Text(), primary_key=True) for name in ("owner", "snapshot", "hash")),
        sa.ForeignKeyConstraint(
            ["owner", "snapshot"], ["snapshots.owner", "snapshots.key"], ondelete="CASCADE"
        ),
        sqlite_with_rowid=False,
    )
    op.create_index("snapshot_needs_by_upload", "snapshot_needs", ["owner", "hash"])


def upgrade() -> None:
    _add_snapshots()
    for table, name, kind, default in (
        ("uploads", "damaged", sa.Boolean(), sa.false()),
        ("upload_packs", "owner", sa.Text(), ""),
        ("upload_packs", "checked", sa.BigInteger(), "0"),
        ("jobs", "working", sa.Boolean(), sa.false()),
        ("packs", "length", sa.BigInteger(), "0"),
        ("notes", "name", sa.Text(), ""),
    ):
        op.add_column(table, sa.Column(name, kind, nullable=False, server_default=default))
    op.add_column("packs", sa.Column("shared", sa.LargeBinary()))
    op.execute(
        "UPDATE upload_packs SET owner = coalesce("
        "(SELECT min(owner) FROM uploads WHERE uploads.pack = upload_packs.name), '')"
    )
    connection = op.get_bind()
    read = sa.text("SELECT contents FROM packs WHERE job = :job AND name = :name")
    write = sa.text("UPDATE packs SET length = :length WHERE job = :job AND name = :name")
    for job, name in connection.execute(sa.text("SELECT job, name FROM packs")).all():
        key = {"job": job, "name": name}
        try:
            listing = msgspec.msgpack.decode(
                connection.execute(read, key).scalar_one(), type=list[tuple[str, int, int]]
            )
        except msgspec.DecodeError:  # one damaged job must not lock the others away
            continue
        connection.execute(write, key | {"length": sum(length for _, _, length in listing)})
