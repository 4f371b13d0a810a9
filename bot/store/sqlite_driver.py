"""An aiosqlite connection that visits its thread once for each statement.

aiosqlite makes four trips for a query: to open a cursor, execute, fetch and close. Each trip costs
more CPU than a typical query of ours.
"""

import sqlite3
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

import aiosqlite

PREFETCHED_ROWS = 256
BEGIN_READING = "BEGIN"
"""This statement takes no lock and touches no file, so it needs no thread."""


class Connection(aiosqlite.Connection):
    def __init__(self, file: Path, *, read_only: bool) -> None:
        # The driver's own BEGIN would come too late, so `isolation_level=None` turns it off.
        connect = partial(sqlite3.connect, file, isolation_level=None, check_same_thread=False)
        super().__init__(connect, PREFETCHED_ROWS)
        self._thread.daemon = True
        self._read_only = read_only

    def cursor(self) -> Any:
        return _Cursor(self._conn.cursor(), self._execute)

    async def rollback(self) -> None:
        if self._read_only or not self.in_transaction:
            self._conn.rollback()
        else:
            await super().rollback()


class _Cursor:
    """The part of an aiosqlite cursor that SQLAlchemy uses."""

    def __init__(self, cursor: sqlite3.Cursor, in_thread: Callable[..., Any]) -> None:
        self._cursor, self._in_thread = cursor, in_thread
        self._rows: list[Any] = []
        self._exhausted = True

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    async def __aenter__(self) -> Self:
        return self

    async def execute(self, sql: str, parameters: Sequence[Any] = ()) -> Self:
        if sql == BEGIN_READING:
            self._cursor.execute(sql)
        else:
            self._exhausted = False
            rows = await self._in_thread(
                lambda: self._cursor.execute(sql, parameters).fetchmany(PREFETCHED_ROWS)
            )
            self._rows, self._exhausted = rows, len(rows) < PREFETCHED_ROWS
        return self

    async def executemany(self, sql: str, parameters: Sequence[Any]) -> Self:
        await self._in_thread(self._cursor.executemany, sql, parameters)
        return self

    async def fetchone(self) -> Any:
        return next(iter(await self.fetchmany(1)), None)

    async def fetchmany(self, size: int | None = None) -> list[Any]:
        size = size or PREFETCHED_ROWS
        if len(self._rows) < size and not self._exhausted:
            self._rows += await self._in_thread(self._cursor.fetchmany, size)
        rows, self._rows = self._rows[:size], self._rows[size:]
        return rows

    async def fetchall(self) -> list[Any]:
        rest = [] if self._exhausted else await self._in_thread(self._cursor.fetchall)
        rows, self._rows, self._exhausted = self._rows + rest, [], True
        return rows

    async def close(self) -> None:
        if not self._exhausted:  # An unfinished statement holds its lock.
            await self._in_thread(self._cursor.close)
