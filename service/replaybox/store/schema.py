"""The tables, in types that SQLite and PostgreSQL share. Times are nanoseconds since 1970."""

REVISION = "0004"

_OF_JOB = "FOREIGN KEY (job) REFERENCES jobs (id) ON DELETE CASCADE"

# Each comes after those that it refers to.
TABLES = {
    # Named and shaped as Alembic expects, so that a migration can start from it.
    "alembic_version": "version_num TEXT NOT NULL PRIMARY KEY",
    "identity": "id TEXT NOT NULL PRIMARY KEY",  # one row, which labels this store's containers
    "uploads": """
        owner TEXT NOT NULL,
        hash TEXT NOT NULL,
        size BIGINT NOT NULL,
        pack TEXT NOT NULL,
        start BIGINT NOT NULL,
        length BIGINT NOT NULL,
        compressed BOOLEAN NOT NULL,
        -- How many callers were told that it is here and have made no job of it yet, and when last.
        claims INTEGER NOT NULL,
        claimed BIGINT NOT NULL,
        -- As last read. The row stays, since jobs and archives name it, until it is sent again.
        damaged BOOLEAN NOT NULL DEFAULT FALSE,
        PRIMARY KEY (owner, hash)""",
    "upload_packs": """
        name TEXT NOT NULL PRIMARY KEY,
        length BIGINT NOT NULL,  -- of all its blobs, wanted or not
        owner TEXT NOT NULL DEFAULT '',
        checked BIGINT NOT NULL DEFAULT 0  -- last written or verified
        """,
    "jobs": """
        id TEXT NOT NULL PRIMARY KEY,
        owner TEXT NOT NULL,
        kind TEXT NOT NULL,
        request_id TEXT,
        fingerprint TEXT NOT NULL,
        resume_id TEXT NOT NULL,
        state TEXT NOT NULL,
        run INTEGER NOT NULL,
        holder TEXT NOT NULL,
        served BOOLEAN NOT NULL,
        attempts INTEGER NOT NULL,
        fence BIGINT NOT NULL,
        spec BLOB NOT NULL,
        status BLOB NOT NULL,
        checkpoints INTEGER NOT NULL,
        created BIGINT NOT NULL,
        updated BIGINT NOT NULL,
        working BOOLEAN NOT NULL DEFAULT FALSE,
        CONSTRAINT jobs_by_request UNIQUE (owner, request_id)""",
    # Apart from `jobs`, whose rows are rewritten with each step of progress.
    "inputs": f"job TEXT NOT NULL PRIMARY KEY, data BLOB NOT NULL, {_OF_JOB}",
    "needs": f"""
        job TEXT NOT NULL,
        hash TEXT NOT NULL,  -- of an upload
        owner TEXT NOT NULL,
        PRIMARY KEY (job, hash),
        {_OF_JOB}""",
    "packs": f"""
        job TEXT NOT NULL,
        name TEXT NOT NULL,
        contents BLOB NOT NULL,
        length BIGINT NOT NULL DEFAULT 0,
        shared BLOB,
        PRIMARY KEY (job, name),
        {_OF_JOB}""",
    "checkpoints": f"""
        job TEXT NOT NULL,
        number INTEGER NOT NULL,
        next_event BIGINT NOT NULL,
        manifest TEXT NOT NULL,
        state TEXT NOT NULL,
        root BLOB NOT NULL,
        created BIGINT NOT NULL,
        PRIMARY KEY (job, number),
        {_OF_JOB}""",
    "messages": f"""
        job TEXT NOT NULL,
        number INTEGER NOT NULL,
        run INTEGER NOT NULL,
        lines BLOB NOT NULL,
        PRIMARY KEY (job, number),
        {_OF_JOB}""",
    "tokens": """
        name TEXT NOT NULL,
        hash TEXT NOT NULL PRIMARY KEY,  -- the hex SHA-256 of the token
        created BIGINT NOT NULL,
        revoked BIGINT""",
    "answers": """
        owner TEXT NOT NULL,
        key TEXT NOT NULL,
        value BLOB NOT NULL,
        job TEXT NOT NULL,  -- that paid for it, which it outlives
        created BIGINT NOT NULL,
        PRIMARY KEY (owner, key)""",
    "archived": """
        owner TEXT NOT NULL,
        id TEXT NOT NULL,
        path BLOB NOT NULL,
        session TEXT NOT NULL,
        is_log BOOLEAN NOT NULL,
        size BIGINT NOT NULL,
        chunks BLOB NOT NULL,
        -- Of the file as it was last sent, so that a client can tell whether it has changed.
        sent_size BIGINT NOT NULL,
        sent_mtime BIGINT NOT NULL,
        created BIGINT NOT NULL,
        mark BIGINT NOT NULL,  -- 40 bits of the id, whose sum shows any change
        PRIMARY KEY (owner, id)""",
    "archived_needs": """
        owner TEXT NOT NULL,
        edition TEXT NOT NULL,
        hash TEXT NOT NULL,  -- of an upload
        PRIMARY KEY (owner, edition, hash),
        FOREIGN KEY (owner, edition) REFERENCES archived (owner, id) ON DELETE CASCADE""",
    "snapshots": """
        owner TEXT NOT NULL,
        key TEXT NOT NULL,
        root BLOB NOT NULL,
        time BIGINT NOT NULL,
        base TEXT NOT NULL,  -- the key of the one that its changes count from, or empty
        fingerprint TEXT NOT NULL,
        protected BOOLEAN NOT NULL,  -- from thinning
        record BLOB NOT NULL,
        changes BLOB NOT NULL,
        PRIMARY KEY (owner, key)""",
    "snapshot_needs": """
        owner TEXT NOT NULL,
        snapshot TEXT NOT NULL,
        hash TEXT NOT NULL,  -- of an upload
        PRIMARY KEY (owner, snapshot, hash),
        FOREIGN KEY (owner, snapshot) REFERENCES snapshots (owner, key) ON DELETE CASCADE""",
    "tags": """
        owner TEXT NOT NULL,
        session TEXT NOT NULL,
        tag TEXT NOT NULL,
        PRIMARY KEY (owner, session, tag)""",
    "notes": """
        owner TEXT NOT NULL,
        session TEXT NOT NULL,
        text TEXT NOT NULL,
        name TEXT NOT NULL DEFAULT '',
        PRIMARY KEY (owner, session)""",
}
NEEDS = ("needs", "archived_needs", "snapshot_needs")  # their rows keep uploads from collection

_INDEXES = (
    "uploads_by_pack ON uploads (pack, length)",
    "jobs_by_age ON jobs (owner, created, id)",
    "jobs_by_state ON jobs (state, updated)",
    "archived_by_path ON archived (owner, path)",
    "archived_by_session ON archived (owner, is_log, session, mark)",
    *(f"{table}_by_upload ON {table} (owner, hash)" for table in NEEDS),
)


def statements(*, sqlite: bool) -> list[str]:
    """Those that make an empty store."""
    tables = [
        f"CREATE TABLE {name} ({columns if sqlite else columns.replace(' BLOB', ' BYTEA')})"
        + (" WITHOUT ROWID" if sqlite and name in ("uploads", *NEEDS) else "")
        for name, columns in TABLES.items()
    ]
    return [*tables, *(f"CREATE INDEX {index}" for index in _INDEXES)]
