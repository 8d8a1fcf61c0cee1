"""The model classifier's answers, kept per caller so that each batch is paid for once."""

import time

from replaybox.store.database import Database


class Answers:
    """With `own_only`, a job sees just what it stored, so it asks again once and not per run."""

    def __init__(self, database: Database, owner: str, job: str, *, own_only: bool) -> None:
        self._database, self._owner, self._job = database, owner, job
        self._own_only = own_only

    def get(self, key: str) -> bytes | None:
        query = "SELECT value FROM answers WHERE owner = ? AND key = ? AND (job = ? OR NOT ?)"
        with self._database.read() as connection:
            value: bytes | None = connection.value(
                query, self._owner, key, self._job, self._own_only
            )
        return value

    def put(self, key: str, value: bytes) -> None:
        name = {"owner": self._owner, "key": key}
        row = {"value": value, "job": self._job, "created": time.time_ns()}
        with self._database.write(f"answers {self._owner}") as connection:
            connection.run("DELETE FROM answers WHERE owner = ? AND key = ?", self._owner, key)
            connection.insert("answers", name | row)


def expire_answers(database: Database, before: int) -> None:
    with database.write() as connection:
        connection.run("DELETE FROM answers WHERE created < ?", before)
