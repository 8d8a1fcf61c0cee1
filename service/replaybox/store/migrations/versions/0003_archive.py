"""The archive of logs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def _keys(*names: str) -> list[sa.Column[str]]:
    return [sa.Column(name, sa.Text(), primary_key=True) for name in names]


def upgrade() -> None:
    op.create_table(
        "archived",
        *_keys("owner", "id"),
        sa.Column("path", sa.LargeBinary(), nullable=False),
        sa.Column("session", sa.Text(), nullable=False),
        sa.Column("is_log", sa.Boolean(), nullable=False),
        sa.Column("size", sa.BigInteger(), nullable=False),
        sa.Column("chunks", sa.LargeBinary(), nullable=False),
        sa.Column("sent_size", sa.BigInteger(), nullable=False),
        sa.Column("sent_mtime", sa.BigInteger(), nullable=False),
        sa.Column("created", sa.BigInteger(), nullable=False),
        sa.Column("mark", sa.BigInteger(), nullable=False),
    )
    op.create_index("archived_by_path", "archived", ["owner", "path"])
    op.create_index("archived_by_session", "archived", ["owner", "is_log", "session", "mark"])
    op.create_table(
        "archived_needs",
        *_keys("owner", "edition", "hash"),
        sa.ForeignKeyConstraint(
            ["owner", "edition"], ["archived.owner", "archived.id"], ondelete="CASCADE"
        ),
        sqlite_with_rowid=False,
    )
    op.create_index("archived_needs_by_upload", "archived_needs", ["owner", "hash"])
    op.create_table("tags", *_keys("owner", "session", "tag"))
    op.create_table(
        "notes", *_keys("owner", "session"), sa.Column("text", sa.Text(), nullable=False)
    )
