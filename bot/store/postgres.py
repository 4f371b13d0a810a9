"""The PostgreSQL database, for one process or several. As on SQLite, one writer runs at a time."""

import json
import secrets
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager
from typing import Any

import asyncpg
from sqlalchemy import URL, Connection, event, func, select
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from bot.store.cluster import AWAY, WRITING, Cluster
from bot.store.database import Database, Service, StoreUnavailable, Tx
from bot.store.notifications import LOCAL_TOPICS, Notification

CHANNEL = "sportello_notifications"
MAX_PAYLOAD = 7900
"""PostgreSQL refuses a notification of 8,000 bytes."""
CONNECT_SECONDS = 10
SETTINGS = {
    "application_name": "sportello",
    # A frozen process must not keep the others from writing.
    "idle_in_transaction_session_timeout": "60s",
}
TRANSIENT_STATES = ("08", "25P03", "25006", "40", "53", "55P03", "57", "58")
"""SQLSTATEs: a lost connection, a standby, a conflict, a full disk, a lock, a shutdown."""


class Postgres(Database):
    def __init__(self, url: URL) -> None:
        self._address = url.set(drivername="postgresql").render_as_string(hide_password=False)
        self._process_id = secrets.token_hex(8)
        self.cluster = Cluster(self._listening)
        reader = _engine(self._connect, "REPEATABLE READ")
        # The writer reads only after it has the lock.
        writer = _engine(self._connect, "READ COMMITTED")
        event.listen(writer.sync_engine, "begin", _take_write_lock)
        super().__init__(url.set(query={}).render_as_string(), reader, writer)

    async def run_for_shards(self, work: Service) -> None:
        async def as_assigned() -> None:
            self.assignment = self.cluster.assignment
            await work()

        await self.cluster.run_for_shards(as_assigned)

    def exclusive_lock(self) -> AbstractAsyncContextManager[None]:
        return self.cluster.exclusive_lock()

    async def vacuum(self) -> None:
        """Vacuum the database. The bot cannot erase the server's own logs and backups."""
        async with self._reader.connect() as connection:
            alone = await connection.execution_options(isolation_level="AUTOCOMMIT")
            await alone.exec_driver_sql("VACUUM")

    async def close(self) -> None:
        await self.cluster.leave()
        await super().close()

    async def _tell_other_processes(self, tx: Tx, queued: Collection[Notification]) -> None:
        if shared := [each for each in queued if each.topic not in LOCAL_TOPICS]:
            payload = json.dumps([self._process_id, *shared])
            if len(payload) > MAX_PAYLOAD:
                payload = json.dumps(
                    [self._process_id, *{Notification(each.topic) for each in shared}]
                )
            await tx.execute(select(func.pg_notify(CHANNEL, payload)))

    async def _connect(self) -> Any:
        try:
            return await asyncpg.connect(
                self._address, timeout=CONNECT_SECONDS, server_settings=SETTINGS
            )
        except AWAY as error:
            raise StoreUnavailable(error) from error

    async def _listening(self) -> Any:
        def receive(_connection: object, _pid: int, _channel: str, payload: str) -> None:
            writer, *notifications = json.loads(payload)
            for topic, key in notifications if writer != self._process_id else ():
                self.hub.publish(topic, key)

        connection = await self._connect()
        await connection.add_listener(CHANNEL, receive)
        return connection


def _engine(connect: Callable[[], Awaitable[Any]], isolation: str) -> AsyncEngine:
    engine = create_async_engine(
        "postgresql+asyncpg://",
        async_creator=connect,
        isolation_level=isolation,
        hide_parameters=True,
        max_overflow=0,
        pool_timeout=None,
    )
    event.listen(engine.sync_engine, "handle_error", _as_unavailable)
    return engine


def _take_write_lock(connection: Connection) -> None:
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITING}, 0)")


def _as_unavailable(context: ExceptionContext) -> Exception | None:
    error = context.original_exception
    if not isinstance(error, Exception) or isinstance(error, StoreUnavailable):
        return None
    transient = (getattr(error, "sqlstate", None) or "").startswith(TRANSIENT_STATES)
    if transient or context.is_disconnect or isinstance(error, OSError):
        return StoreUnavailable(error)
    return None
