"""The model classifier's answers, kept per caller so that each batch is paid for once."""

import time

from sqlalchemy import delete, insert, select

from replaybox.store.database import Database
from replaybox.store.schema import answers


class Answers:
    """With `own_only`, a job sees just what it stored, so it asks again once and not per run."""

    def __init__(self, database: Database, owner: str, job: str, *, own_only: bool) -> None:
        self._database, self._owner, self._job = database, owner, job
        self._visible = [answers.c.owner == owner, *([answers.c.job == job] if own_only else [])]

    def get(self, key: str) -> bytes | None:
        query = select(answers.c.value).where(answers.c.key == key, *self._visible)
        with self._database.read() as connection:
            value: bytes | None = connection.scalar(query)
        return value

    def put(self, key: str, value: bytes) -> None:
        name = {"owner": self._owner, "key": key}
        row = {"value": value, "job": self._job, "created": time.time_ns()}
        with self._database.write(f"answers {self._owner}") as connection:
            connection.execute(delete(answers).filter_by(**name))
            connection.execute(insert(answers).values(name | row))


def expire_answers(database: Database, before: int) -> None:
    with database.write() as connection:
        connection.execute(delete(answers).where(answers.c.created < before))
