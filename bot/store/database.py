"""Provides transactions on SQLite and PostgreSQL."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Coroutine, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from functools import partial
from typing import Any, NoReturn, TypeVar

from sqlalchemy import CursorResult, Executable, event
from sqlalchemy.exc import OperationalError
from sqlalchemy.ext.asyncio import AsyncEngine, AsyncSession
from sqlalchemy.orm import Session

from bot.errors import OperatorError
from bot.outages import Dependency, OutageMonitor
from bot.retry import Backoff
from bot.store import notifications
from bot.store.base import Base
from bot.store.notifications import Hub, Notification
from bot.store.shards import ShardAssignment

log = logging.getLogger(__name__)
T = TypeVar("T")

Tx = AsyncSession
Service = Callable[[], Coroutine[Any, Any, object]]

LONGEST_RETRY_SECONDS = 2.0
"""Nothing works without the database, so it is tried more often than other services."""


class StoreUnavailable(OperationalError):
    """The disk is full, a lock is held, or the server is away. The same work may succeed later."""

    def __init__(self, cause: BaseException) -> None:
        super().__init__(None, None, cause)
        self.database: Database | None = None
        """The database that failed. `pause_after` reports the failure to it."""

    @property
    def cause(self) -> str:
        """The first line of the driver's message. A later line may quote a row."""
        return str(self.orig).partition("\n")[0] or "the server does not answer"


class AlreadyRunning(OperatorError):
    """Another bot is running on this database."""


class Database(ABC):
    def __init__(self, name: str, reader: AsyncEngine, writer: AsyncEngine) -> None:
        """A transaction of `writer` must begin by taking the database's one write lock."""
        self.name = name
        """The name is for messages, so it holds no password."""
        self.assignment = ShardAssignment()
        self.hub = Hub()
        self.outages = OutageMonitor(partial(self.hub.publish, notifications.OUTAGES))
        self.backoff = Backoff(LONGEST_RETRY_SECONDS)
        self._reader, self._writer = reader, writer
        # The database's own wait for its lock may poll or be unfair, so writers queue here first.
        self._write_lock = asyncio.Lock()

    @property
    def is_shared(self) -> bool:
        """Return whether other bot processes may be running. One of them may hold no shards."""
        return False

    @property
    def is_writing(self) -> bool:
        return self._write_lock.locked()

    async def wait_for_writers(self) -> None:
        """Return once each writer that is waiting now has had its turn."""
        await asyncio.sleep(0)  # Tasks that are about to write join the queue first.
        async with self._write_lock:
            pass

    @asynccontextmanager
    async def read(self) -> AsyncIterator[Tx]:
        """Open a read transaction, which sees one consistent snapshot."""
        with self.attributing_errors():
            async with AsyncSession(self._reader, autoflush=False) as tx:
                yield tx

    @asynccontextmanager
    async def write(self) -> AsyncIterator[Tx]:
        """Open a transaction that no other writer overlaps, so what it reads stays true."""
        async with self._write_lock:
            tx = AsyncSession(self._writer, expire_on_commit=False, sync_session_class=_Writer)
            queued = notifications.queued(tx)
            try:
                with self.attributing_errors():
                    async with tx:
                        yield tx
                        await tx.flush()
                        await self._tell_other_processes(tx, queued)
                        await tx.commit()
            except asyncio.CancelledError:
                self._publish(queued)  # The commit may have gone through.
                raise
        self._publish(queued)

    async def write_with_retry(self, change: Callable[[Tx], Awaitable[T]]) -> T:
        """Write, retrying for as long as the database is unavailable.

        Use this to record something that has already happened outside the database.
        """

        async def write() -> T:
            async with self.write() as tx:
                return await change(tx)

        return await retrying(write)

    @contextmanager
    def attributing_errors(self) -> Iterator[None]:
        """Record on a `StoreUnavailable` that leaves the block which database has failed.

        A task that is cancelled can meet the error while it cleans up. It must then not retry.
        """
        task = asyncio.current_task()
        cancellations = task.cancelling() if task else 0
        try:
            yield
        except StoreUnavailable as error:
            if task and task.cancelling() > cancellations:
                raise asyncio.CancelledError from error
            error.database = error.database or self
            raise

    async def run_on(self, topic: str, work: Callable[[], Awaitable[float | None]]) -> NoReturn:
        """Do `work` now, and again after each notification or after the delay that it returns."""
        with self.hub.subscribe(topic) as subscription:
            while True:
                try:
                    await subscription.wait(await work())
                except StoreUnavailable as error:
                    await pause_after(error)

    @abstractmethod
    async def run_for_shards(self, work: Service) -> None:
        """Do `work` for this process's shards, and start it afresh whenever those change."""

    @abstractmethod
    def exclusive_lock(self) -> AbstractAsyncContextManager[None]:
        """Keep other bots off this database during the block, or raise `AlreadyRunning`."""

    @abstractmethod
    async def vacuum(self) -> None:
        """Clear what deleted rows have left in the database's files."""

    async def close(self) -> None:
        await self._reader.dispose()
        await self._writer.dispose()

    async def _tell_other_processes(self, tx: Tx, queued: Collection[Notification]) -> None:  # noqa: B027
        """Have the commit deliver these notifications to the other processes too."""

    def _publish(self, queued: Collection[Notification]) -> None:
        for notification in queued:
            self.hub.publish(*notification)


class _Writer(Session):
    """A session whose changed rows send their own notifications, so no caller can forget one."""


@event.listens_for(_Writer, "before_flush")
def _collect_notifications(session: Session, *_: object) -> None:
    for rows in session.new, session.dirty, session.deleted:
        for row in rows:
            if isinstance(row, Base):
                notifications.queued(session).update(dict.fromkeys(row.notifications()))


async def changes_a_row(tx: Tx, statement: Executable, **parameters: object) -> bool:
    """Execute a conditional UPDATE or DELETE, and return whether its condition held."""
    result = await tx.execute(statement, parameters)
    assert isinstance(result, CursorResult)
    return result.rowcount > 0


async def retrying(work: Callable[[], Awaitable[T]]) -> T:
    """Do `work`, and start it again for as long as the database is unavailable."""
    while True:
        try:
            return await work()
        except StoreUnavailable as error:
            await pause_after(error)


async def pause_after(error: StoreUnavailable) -> None:
    """Report the failure, and wait until it is time for the next attempt."""
    log.error("The database cannot be used (%s). Trying again.", error.cause)
    if db := error.database:
        db.outages.failed(Dependency.DATABASE, error.cause)
    await asyncio.sleep((db.backoff if db else Backoff()).after(error))
