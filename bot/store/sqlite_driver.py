"""An aiosqlite connection that uses its thread only for what may take long.

aiosqlite makes four trips to its thread for a query, and each trip costs more CPU than a typical
query of ours. Here a statement makes one trip. Once it has been quick several times, it runs in the
event loop. A commit, and a wait for another program's lock, always use the thread.
"""

import asyncio
import sqlite3
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Self

import aiosqlite

PREFETCHED_ROWS = 256
FEW_ROWS = 8
BUSY_MILLISECONDS = 5000
"""A writer waits this long for another program's lock."""
QUICK_SECONDS = 0.005
TRIAL_RUNS = 20
"""After this many quick runs in a row, a statement leaves the thread until it is slow again."""
BEGIN_READING, BEGIN_WRITING = "BEGIN", "BEGIN IMMEDIATE"


@dataclass
class _Record:
    quick_runs: int = 0


@lru_cache(maxsize=500)
def _record_of(_sql: str) -> _Record:
    return _Record()


class _RollsBackOnClose(sqlite3.Connection):
    """SQLite keeps a closed connection's locks until its last cursor has been freed.

    A cancelled task leaves its cursor to the garbage collector, so the transaction is ended first.
    """

    def close(self) -> None:
        with suppress(sqlite3.Error):
            self.rollback()
        super().close()


class Connection(aiosqlite.Connection):
    def __init__(self, file: Path, *, read_only: bool) -> None:
        # The driver's own BEGIN would come too late, so `isolation_level=None` turns it off.
        connect = partial(_RollsBackOnClose, file, isolation_level=None, check_same_thread=False)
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

    async def close(self) -> None:
        """aiosqlite's own `close` never returns if a second cancellation stops the thread."""
        if self._running and (stopped := self.stop()):
            await stopped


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
        def run() -> None:
            self._exhausted = False
            self._rows = self._cursor.execute(sql, parameters).fetchmany(PREFETCHED_ROWS)
            self._exhausted = len(self._rows) < PREFETCHED_ROWS

        if sql == BEGIN_READING:
            run()
        elif sql != BEGIN_WRITING:
            await self._inline_if_quick(sql, run)
        elif not self._take_free_write_lock():
            await self._in_thread(run)
        return self

    async def executemany(self, sql: str, parameters: Sequence[Any]) -> Self:
        run = partial(self._cursor.executemany, sql, parameters)
        few = len(parameters) <= FEW_ROWS
        await (self._inline_if_quick(sql, run) if few else self._in_thread(run))
        return self

    async def _inline_if_quick(self, sql: str, run: Callable[[], object]) -> None:
        record = _record_of(sql)

        def timed() -> None:
            began = time.perf_counter()
            run()
            quick = time.perf_counter() - began < QUICK_SECONDS
            record.quick_runs = record.quick_runs + 1 if quick else 0

        if record.quick_runs >= TRIAL_RUNS:
            timed()
        else:
            try:
                await self._in_thread(timed)
            except asyncio.CancelledError:
                self._cursor.connection.interrupt()  # A plugin's statement may never end.
                raise

    def _take_free_write_lock(self) -> bool:
        """Begin a write transaction if that needs no wait, and return whether it has begun."""
        self._cursor.execute("PRAGMA busy_timeout = 0").fetchall()
        try:
            self._cursor.execute(BEGIN_WRITING)
        except sqlite3.OperationalError:
            return False
        finally:
            self._cursor.execute(f"PRAGMA busy_timeout = {BUSY_MILLISECONDS}").fetchall()
        return True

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
