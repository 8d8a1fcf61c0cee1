"""The tables, in types that SQLite and PostgreSQL share. Times are nanoseconds since 1970."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    false,
)

REVISION = "0004"

metadata = MetaData()

# Named and shaped as Alembic expects, so that a migration can start from it.
version = Table("alembic_version", metadata, Column("version_num", Text, primary_key=True))

uploads = Table(
    "uploads",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("hash", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("pack", Text, nullable=False),
    Column("start", BigInteger, nullable=False),
    Column("length", BigInteger, nullable=False),
    Column("compressed", Boolean, nullable=False),
    # How many callers were told that it is here and have made no job of it yet, and when last.
    Column("claims", Integer, nullable=False),
    Column("claimed", BigInteger, nullable=False),
    # As last read. The row stays, since jobs and archives name it, until it is sent again.
    Column("damaged", Boolean, nullable=False, server_default=false()),
    Index("uploads_by_pack", "pack", "length"),
    sqlite_with_rowid=False,
)

upload_packs = Table(
    "upload_packs",
    metadata,
    Column("name", Text, primary_key=True),
    Column("length", BigInteger, nullable=False),  # of all its blobs, wanted or not
    Column("owner", Text, nullable=False, server_default=""),
    Column("checked", BigInteger, nullable=False, server_default="0"),  # last written or verified
)

# One row. It labels this store's containers.
identity = Table("identity", metadata, Column("id", Text, primary_key=True))

jobs = Table(
    "jobs",
    metadata,
    Column("id", Text, primary_key=True),
    Column("owner", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("request_id", Text),
    Column("fingerprint", Text, nullable=False),
    Column("resume_id", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("run", Integer, nullable=False),
    Column("holder", Text, nullable=False),
    Column("served", Boolean, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("fence", BigInteger, nullable=False),
    Column("spec", LargeBinary, nullable=False),
    Column("status", LargeBinary, nullable=False),
    Column("checkpoints", Integer, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("updated", BigInteger, nullable=False),
    Column("working", Boolean, nullable=False, server_default=false()),
    UniqueConstraint("owner", "request_id", name="jobs_by_request"),
    Index("jobs_by_age", "owner", "created", "id"),
    Index("jobs_by_state", "state", "updated"),
)


def _job() -> Column[str]:
    return Column("job", Text, ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)


# Apart from `jobs`, whose rows are rewritten with each step of progress.
inputs = Table("inputs", metadata, _job(), Column("data", LargeBinary, nullable=False))

needs = Table(
    "needs",
    metadata,
    _job(),
    Column("hash", Text, primary_key=True),  # of an upload
    Column("owner", Text, nullable=False),
    Index("needs_by_upload", "owner", "hash"),
    sqlite_with_rowid=False,
)

packs = Table(
    "packs",
    metadata,
    _job(),
    Column("name", Text, primary_key=True),
    Column("contents", LargeBinary, nullable=False),
    Column("length", BigInteger, nullable=False, server_default="0"),
    Column("shared", LargeBinary),
)

checkpoints = Table(
    "checkpoints",
    metadata,
    _job(),
    Column("number", Integer, primary_key=True),
    Column("next_event", BigInteger, nullable=False),
    Column("manifest", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("root", LargeBinary, nullable=False),
    Column("created", BigInteger, nullable=False),
)

messages = Table(
    "messages",
    metadata,
    _job(),
    Column("number", Integer, primary_key=True),
    Column("run", Integer, nullable=False),
    Column("lines", LargeBinary, nullable=False),
)

tokens = Table(
    "tokens",
    metadata,
    Column("name", Text, nullable=False),
    Column("hash", Text, primary_key=True),  # the hex SHA-256 of the token
    Column("created", BigInteger, nullable=False),
    Column("revoked", BigInteger),
)

answers = Table(
    "answers",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("value", LargeBinary, nullable=False),
    Column("job", Text, nullable=False),  # that paid for it, which it outlives
    Column("created", BigInteger, nullable=False),
)

archived = Table(
    "archived",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("path", LargeBinary, nullable=False),
    Column("session", Text, nullable=False),
    Column("is_log", Boolean, nullable=False),
    Column("size", BigInteger, nullable=False),
    Column("chunks", LargeBinary, nullable=False),
    # Of the file as it was last sent, so that a client can tell whether it has changed.
    Column("sent_size", BigInteger, nullable=False),
    Column("sent_mtime", BigInteger, nullable=False),
    Column("created", BigInteger, nullable=False),
    Column("mark", BigInteger, nullable=False),  # 40 bits of `id`, whose sum shows any change
    Index("archived_by_path", "owner", "path"),
    Index("archived_by_session", "owner", "is_log", "session", "mark"),
)

archived_needs = Table(
    "archived_needs",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("edition", Text, primary_key=True),
    Column("hash", Text, primary_key=True),  # of an upload
    ForeignKeyConstraint(
        ["owner", "edition"], ["archived.owner", "archived.id"], ondelete="CASCADE"
    ),
    Index("archived_needs_by_upload", "owner", "hash"),
    sqlite_with_rowid=False,
)

snapshots = Table(
    "snapshots",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("root", LargeBinary, nullable=False),
    Column("time", BigInteger, nullable=False),
    Column("base", Text, nullable=False),  # the key of the one that its changes count from, or ""
    Column("fingerprint", Text, nullable=False),
    Column("protected", Boolean, nullable=False),  # from thinning
    Column("record", LargeBinary, nullable=False),
    Column("changes", LargeBinary, nullable=False),
)

snapshot_needs = Table(
    "snapshot_needs",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("snapshot", Text, primary_key=True),
    Column("hash", Text, primary_key=True),  # of an upload
    ForeignKeyConstraint(
        ["owner", "snapshot"], ["snapshots.owner", "snapshots.key"], ondelete="CASCADE"
    ),
    Index("snapshot_needs_by_upload", "owner", "hash"),
    sqlite_with_rowid=False,
)

tags = Table(
    "tags",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("session", Text, primary_key=True),
    Column("tag", Text, primary_key=True),
)

notes = Table(
    "notes",
    metadata,
    Column("owner", Text, primary_key=True),
    Column("session", Text, primary_key=True),
    Column("text", Text, nullable=False),
    Column("name", Text, nullable=False, server_default=""),
)
