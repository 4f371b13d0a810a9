"""The SQLite database: one file, which one bot serves."""

import asyncio
import sqlite3
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from sqlalchemy import URL, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from bot.errors import OperatorError
from bot.store.database import AlreadyRunning, Database, Service, StoreUnavailable
from bot.store.sqlite_driver import BEGIN_READING, BEGIN_WRITING, Connection

POLL_SECONDS = 1.0
SETTLE_SECONDS = 10.0
"""A commit becomes visible a little after its last write to the log file."""
READERS = 5
UNAVAILABLE = {
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_PROTOCOL, sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_PERM),
}
"""These codes blame a lock, the disk or the file. Any other, as for a missing table, blames the
statement, and no retry helps.
"""


class SQLite(Database):
    def __init__(self, file: Path) -> None:
        super().__init__(str(file), _engine(file, read_only=True), _engine(file, read_only=False))
        self.file = file

    async def run_for_shards(self, work: Service) -> None:
        version = await self._data_version()
        async with asyncio.TaskGroup() as group:
            watching = group.create_task(self._watch_other_processes(version))
            await work()
            watching.cancel()

    async def _watch_other_processes(self, seen: object) -> NoReturn:
        """Notice commits by commands such as `orders import`, which SQLite does not announce."""
        log_file, written_at = Path(f"{self.file.resolve()}-wal"), 0
        while True:
            await asyncio.sleep(POLL_SECONDS)
            with suppress(OSError):  # Checking the WAL file's time is cheaper than a query.
                last_time, written_at = written_at, log_file.stat().st_mtime_ns
                if written_at == last_time and time.time() - written_at / 1e9 > SETTLE_SECONDS:
                    continue
            if (version := await self._data_version()) != seen:
                seen = version
                self.hub.publish_everything()

    async def _data_version(self) -> object:
        """Read SQLite's counter of other connections' commits. The bot writes only on this one."""
        with suppress(sqlite3.Error, StoreUnavailable):
            async with self._write_lock, self._writer.connect() as connection:
                driver: Any = (await connection.get_raw_connection()).driver_connection
                return await driver.execute_fetchall("PRAGMA data_version")
        return None

    @asynccontextmanager
    async def exclusive_lock(self) -> AsyncIterator[None]:
        with locked(self.file):
            yield

    async def vacuum(self) -> None:
        async with self._write_lock:
            try:
                await asyncio.to_thread(self._rebuild)
            except sqlite3.OperationalError as error:
                raise StoreUnavailable(error) from error

    def _rebuild(self) -> None:
        # secure_delete misses the copies that a row leaves behind when it moves between pages.
        with closing(sqlite3.connect(self.file, timeout=1, isolation_level=None)) as connection:
            _truncate_wal(connection)  # Fail early if a reader blocks the truncation.
            connection.execute("VACUUM")
            _truncate_wal(connection)


@contextmanager
def locked(file: Path) -> Iterator[None]:
    """Take a lock for this file. The system releases it when the process ends in any way."""
    from filelock import FileLock, Timeout

    # The lock is a singleton, so that the process that holds it can take it again.
    lock = FileLock(file.resolve().with_suffix(".lock"), mode=0o600, is_singleton=True)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise AlreadyRunning(
            f"Another Sportello is already running on {file}. Stop it first."
        ) from None
    except OSError as error:
        raise OperatorError(f"Cannot use {file.parent}: {error.strerror}.") from None
    try:
        yield
    finally:
        lock.release()


def _truncate_wal(connection: sqlite3.Connection) -> None:
    busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if busy:
        raise sqlite3.OperationalError("another program is still reading it")


def _engine(file: Path, *, read_only: bool) -> AsyncEngine:
    engine = create_async_engine(
        URL.create("sqlite+aiosqlite", database=str(file)),
        async_creator=partial(Connection, file, read_only=read_only),
        hide_parameters=True,
        pool_size=READERS if read_only else 1,
        max_overflow=0,
        pool_timeout=None,
    )
    begin = BEGIN_READING if read_only else BEGIN_WRITING
    event.listen(engine.sync_engine, "connect", _configure)
    event.listen(engine.sync_engine, "handle_error", _as_unavailable)
    # A listener for the "begin" event would do too, but it makes every statement dearer.
    engine.dialect.do_begin = partial(_begin, begin)  # type: ignore[method-assign]
    return engine


def _begin(statement: str, connection: Any) -> None:
    connection.cursor().execute(statement)


def _as_unavailable(context: ExceptionContext) -> Exception | None:
    error = context.original_exception
    code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_ERROR) & 0xFF
    return StoreUnavailable(error) if code in UNAVAILABLE else None


def _configure(connection: Any, _record: object) -> None:
    cursor = connection.cursor()
    for pragma in ("journal_mode=WAL", "synchronous=FULL", "foreign_keys=ON", "secure_delete=ON"):
        cursor.execute(f"PRAGMA {pragma}")
    cursor.close()
