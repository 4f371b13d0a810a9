"""Transactions."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import datetime
from typing import Any, NoReturn, TypeVar

from sqlalchemy import SQLColumnExpression, UpdateBase, event, func, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession

from bot.clock import now
from bot.errors import OperatorError
from bot.store.base import Base, UtcDateTime
from bot.store.shards import ShardAssignment
from bot.store.signal import Signal

log = logging.getLogger(__name__)
T = TypeVar("T")

Tx = AsyncSession
Service = Callable[[], Coroutine[Any, Any, object]]
StoreUnavailable = OperationalError
"""The disk is full, a lock is held, or the server is away. The same work may succeed later."""

RETRY_SECONDS = 1.0


class AlreadyRunning(OperatorError):
    """Another bot is running on this database."""


class Database(ABC):
    def __init__(self, name: str, reader: AsyncEngine, writer: AsyncEngine) -> None:
        """A transaction of `writer` must begin by shutting out every other."""
        self.name = name
        """For messages: it holds no password."""
        self.assignment = ShardAssignment()
        self.changed = Signal()
        """Raised after each commit, with the names of the tables that it wrote."""
        self._reader, self._writer = reader, writer
        self._turn = asyncio.Lock()  # A database's own wait for its lock may poll, or be unfair.
        self._written: set[str] = set()
        event.listen(writer.sync_engine, "after_execute", self._note_table)

    @asynccontextmanager
    async def read(self) -> AsyncIterator[Tx]:
        """A transaction that sees one moment throughout."""
        async with AsyncSession(self._reader, autoflush=False) as tx:
            yield tx

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Tx]:
        """A transaction that no other writer overlaps, so what it reads stays true."""
        async with self._turn:
            tables: set[str] = set()
            self._written = tables
            async with AsyncSession(self._writer, expire_on_commit=False) as tx, tx.begin():
                yield tx
                await tx.flush()
                await self._announce(tx, tables)
        self.changed.notify(*tables)

    async def write_with_retry(self, change: Callable[[Tx], Awaitable[T]]) -> T:
        """Write, however long it takes: for recording what has already happened outside."""
        while True:
            try:
                async with self.write() as tx:
                    return await change(tx)
            except StoreUnavailable as error:
                await pause_after(error)

    async def seconds_until(
        self, moment: SQLColumnExpression[datetime | None], *where: SQLColumnExpression[bool]
    ) -> float | None:
        """Until the soonest: 0 once it has come, and at most a minute, as clocks can jump."""
        async with self.read() as tx:
            soonest = await tx.scalar(select(func.min(moment, type_=UtcDateTime)).where(*where))
        return min(60.0, max(0.0, (soonest - now()).total_seconds())) if soonest else None

    async def follow(
        self, work: Callable[[], Awaitable[float | None]], *tables: type[Base]
    ) -> NoReturn:
        """Do `work` now, after each change to these tables, and after the seconds it returns."""
        with self.changed.watch(*(table.__tablename__ for table in tables)) as watch:
            while True:
                try:
                    await watch.wait(await work())
                except StoreUnavailable as error:
                    await pause_after(error)

    async def run_for_shards(self, work: Service) -> None:
        """Do `work` for this process's share, and start it afresh whenever that changes."""
        await work()

    @abstractmethod
    def exclusive_lock(self) -> AbstractAsyncContextManager[None]:
        """No other bot runs on this database meanwhile. Raises Taken if one does."""

    @abstractmethod
    async def vacuum(self) -> None:
        """Clear what deleted rows have left in the database's files."""

    async def close(self) -> None:
        await self._reader.dispose()
        await self._writer.dispose()

    async def _announce(self, tx: Tx, tables: set[str]) -> None:  # noqa: B027
        """Have the commit wake other processes too."""

    def _note_table(self, _connection: object, statement: object, *_: object) -> None:
        if isinstance(statement, UpdateBase):
            self._written.add(statement.table.name)  # type: ignore[union-attr]


async def pause_after(error: OperationalError) -> None:
    log.error("The database cannot be used (%s). Trying again.", error.orig)
    await asyncio.sleep(RETRY_SECONDS)
