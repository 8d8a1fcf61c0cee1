"""Statements in the SQL that SQLite and PostgreSQL share."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

_KEYS_PER_QUERY = 900

Row = Sequence[Any]
"""From SQLite, a boolean is 0 or 1. From PostgreSQL, a sum is a `Decimal`."""


class Cursor(Protocol):
    @property
    def rowcount(self) -> int: ...

    def __iter__(self) -> Iterator[Any]: ...


class Driver(Protocol):
    def execute(self, sql: str, values: Row, /) -> Cursor: ...

    def executemany(self, sql: str, rows: Sequence[Row], /) -> Cursor: ...


class Transaction:
    """Each `?` stands for one value, which never enters the text. `IN ?` takes a list or a set."""

    def __init__(self, driver: Driver) -> None:
        self._driver = driver

    def run(self, sql: str, *values: object) -> int:
        """Returns how many rows it changed."""
        return self._execute(sql, values).rowcount

    def run_each(self, sql: str, rows: Sequence[Row]) -> int:
        return self._driver.executemany(sql, rows).rowcount if rows else 0

    def each(self, sql: str, *values: object) -> Iterator[Row]:
        """The rows as they come, to be read before the transaction ends."""
        return iter(self._execute(sql, values))

    def rows(self, sql: str, *values: object) -> list[Row]:
        return list(self.each(sql, *values))

    def column(self, sql: str, *values: object) -> list[Any]:
        return [row[0] for row in self.each(sql, *values)]

    def value(self, sql: str, *values: object) -> Any:
        """The first, or None."""
        return next(iter(self.column(sql, *values)), None)

    def insert(self, table: str, *rows: Mapping[str, object], if_new: bool = False) -> int:
        """With `if_new`, rows whose key is taken are passed over. Returns how many were added."""
        names = list(rows[0]) if rows else []
        sql = f"INSERT INTO {table} ({', '.join(names)}) VALUES {_marks(len(names))}"
        sql += " ON CONFLICT DO NOTHING" if if_new else ""
        return self.run_each(sql, [tuple(row[name] for name in names) for row in rows])

    def update(self, table: str, changes: Mapping[str, object], where: str, *values: object) -> int:
        settings = ", ".join(f"{name} = ?" for name in changes)
        return self.run(f"UPDATE {table} SET {settings} WHERE {where}", *changes.values(), *values)

    def _execute(self, sql: str, values: Row) -> Cursor:
        text, *rest = sql.split("?")
        flat: list[object] = []
        for value, after in zip(values, rest, strict=True):
            if isinstance(value, list | set | frozenset):
                flat += value
                text += (_marks(len(value)) if value else "(NULL)") + after
            else:
                flat.append(value)
                text += "?" + after
        return self._driver.execute(text, tuple(flat))


def few(keys: Iterable[str | bytes]) -> Iterator[list[str | bytes]]:
    """Lists that are short enough for one statement."""
    listed = list(keys)
    return (listed[at : at + _KEYS_PER_QUERY] for at in range(0, len(listed), _KEYS_PER_QUERY))


def _marks(count: int) -> str:
    return f"({', '.join('?' * count)})"
