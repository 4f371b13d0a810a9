"""Opens transactions for the owner's code, and ends them whatever that code does."""

import asyncio
import contextvars
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncSession

from bot.runtime.plugins.calls import GRACE_SECONDS, Call
from bot.runtime.plugins.code import LimitExceeded, UsageError
from bot.store import notifications
from bot.store.database import Tx

WRITE_SECONDS = 5.0
"""The owner's code may hold the database's only write lock this long."""


@asynccontextmanager
async def supervised(
    call: Call, opening: AbstractAsyncContextManager[Tx], *, writes: bool
) -> AsyncIterator[Tx]:
    """Open a transaction in a separate task, which ends it even if the block never ends."""
    caller = asyncio.current_task()
    if caller is None or caller.get_loop() is not call.loop:
        raise UsageError("only an async tool can use the database or send messages")
    opened: asyncio.Future[Tx] = call.loop.create_future()
    commit: asyncio.Future[bool] = call.loop.create_future()

    async def hold() -> None:
        async with opening as tx:
            if writes and (cause := call.breaker.paused_by):  # It has waited behind a hung call.
                call.fail(LimitExceeded(cause, blocked_others=True))
                raise asyncio.CancelledError
            opened.set_result(tx)
            ends: list[asyncio.Future[Any]] = [commit, caller]
            if not writes:
                await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            elif not await call.wait(ends, WRITE_SECONDS):
                call.stop(f"kept ctx.write() open for {WRITE_SECONDS:g} s", blocked_others=True)
                if not caller.cancelling():
                    caller.cancel()
                await call.wait(ends, 2 * GRACE_SECONDS)
            if call.exceeded or not (commit.done() and commit.result()):
                raise asyncio.CancelledError  # This rolls the transaction back.

    # The empty context keeps this task from counting as part of the plugin's call.
    holder = asyncio.Task(hold(), context=contextvars.Context())
    try:
        either: list[asyncio.Future[Any]] = [opened, holder]
        await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
        if opened.done():
            yield opened.result()
            commit.set_result(True)
        await asyncio.shield(holder)
    finally:
        if not opened.done():
            holder.cancel()
        elif not commit.done():
            commit.set_result(False)
        await asyncio.wait([holder])
        if opened.done():  # A later statement would begin a transaction that nobody ends.
            opened.result().sync_session.autobegin = False


@asynccontextmanager
async def savepoint(tx: Tx, seconds: float) -> AsyncIterator[Tx]:
    """Yield a session inside `tx`. Its `commit`, `rollback` and `close` do not affect `tx`.

    The changes that the session has committed are undone if the block raises.
    """
    async with tx.begin_nested():
        connection = await tx.connection()
        inner = AsyncSession(
            connection,
            join_transaction_mode="create_savepoint",
            sync_session_class=type(tx.sync_session),
            expire_on_commit=False,
        )
        try:
            async with _statement_timeout(connection, 0.8 * seconds), inner:
                yield inner
        finally:
            inner.sync_session.autobegin = False
        notifications.queued(tx).update(notifications.queued(inner))


@asynccontextmanager
async def _statement_timeout(connection: AsyncConnection, seconds: float) -> AsyncIterator[None]:
    """Have the database fail a slow statement. Cancelling one would lose the whole transaction."""
    if connection.dialect.name == "postgresql":
        await connection.exec_driver_sql(f"SET LOCAL statement_timeout = {seconds * 1000:.0f}")
        yield  # After an error, the savepoint's rollback restores the setting.
        await connection.exec_driver_sql("SET LOCAL statement_timeout TO DEFAULT")
    else:
        driver: Any = (await connection.get_raw_connection()).driver_connection
        timer = asyncio.get_running_loop().call_later(seconds, driver._conn.interrupt)
        try:
            yield
        finally:
            timer.cancel()
