"""The PostgreSQL database, for one process or several. As on SQLite, one writer runs at a time."""

import json
from collections.abc import Collection, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from typing import Any

import asyncpg
from sqlalchemy import URL, Connection, event, func, select
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.ext.asyncio import AsyncEngine, create_async_engine

from bot.store.database import Database, Service, StoreUnavailable, Tx, retrying
from bot.store.notifications import LOCAL_TOPICS, Notification
from bot.store.postgres.cluster import WRITING, Cluster
from bot.store.postgres.connections import Connections

CHANNEL = "sportello_notifications"
MAX_PAYLOAD = 7900
"""PostgreSQL refuses a notification of 8,000 bytes."""
TRANSIENT_STATES = ("08", "25P03", "25006", "40", "53", "55P03", "57", "58")
"""SQLSTATEs: a lost connection, a standby, a conflict, a full disk, a lock, a shutdown."""
STATEMENT_FAULTS = ("08P01", "40002", "58P01", "58P02")
"""These SQLSTATEs are in the same classes, but the statement itself causes them."""


class Postgres(Database):
    def __init__(self, url: URL) -> None:
        address = url.set(drivername="postgresql").render_as_string(hide_password=False)
        self._connections = Connections(address)
        self._process_id = self._connections.process_id
        self.cluster = Cluster(self._connections, self._listen)
        reader = self._engine("REPEATABLE READ")
        # The writer reads only after it has the lock.
        writer = self._engine("READ COMMITTED")
        event.listen(writer.sync_engine, "begin", _take_write_lock)
        super().__init__(url.set(query={}).render_as_string(), reader, writer)

    @property
    def is_shared(self) -> bool:
        return not self.cluster.alone

    async def run_for_shards(self, work: Service) -> None:
        async def as_assigned() -> None:
            self.assignment = self.cluster.assignment
            await work()

        async def as_a_member() -> None:
            with self.attributing_errors():
                await self.cluster.run_for_shards(as_assigned)

        await retrying(as_a_member)

    def exclusive_lock(self) -> AbstractAsyncContextManager[None]:
        return self.cluster.exclusive_lock()

    async def vacuum(self) -> None:
        """Vacuum the database. The bot cannot erase the server's own logs and backups."""
        async with self._reader.connect() as connection:
            alone = await connection.execution_options(isolation_level="AUTOCOMMIT")
            await alone.exec_driver_sql("VACUUM")

    async def close(self) -> None:
        self.cluster.leave()
        self._connections.close()
        await super().close()

    @contextmanager
    def attributing_errors(self) -> Iterator[None]:
        with super().attributing_errors():
            try:
                yield
            except asyncpg.PostgresError as error:
                # SQLAlchemy does not handle the errors of a connection that it is still setting up.
                if _is_transient(error):
                    raise StoreUnavailable(error) from error
                raise

    async def _tell_other_processes(self, tx: Tx, queued: Collection[Notification]) -> None:
        if shared := [each for each in queued if each.topic not in LOCAL_TOPICS]:
            payload = json.dumps([self._process_id, *shared])
            if len(payload) > MAX_PAYLOAD:
                payload = json.dumps(
                    [self._process_id, *{Notification(each.topic) for each in shared}]
                )
            await tx.execute(select(func.pg_notify(CHANNEL, payload)))

    async def _listen(self, connection: Any) -> None:
        def receive(_connection: object, _pid: int, _channel: str, payload: str) -> None:
            writer, *notifications = json.loads(payload)
            for topic, key in notifications if writer != self._process_id else ():
                self.hub.publish(topic, key)

        await connection.add_listener(CHANNEL, receive)
        self.hub.publish_everything()  # Notifications are lost while nobody listens.

    def _engine(self, isolation: str) -> AsyncEngine:
        engine = create_async_engine(
            "postgresql+asyncpg://",
            async_creator=self._connect,
            isolation_level=isolation,
            hide_parameters=True,
            max_overflow=0,
            pool_timeout=None,
        )
        event.listen(engine.sync_engine, "handle_error", _as_unavailable)
        event.listen(engine.sync_engine, "checkout", partial(self._watch, True))
        event.listen(engine.sync_engine, "checkin", partial(self._watch, False))
        return engine

    async def _connect(self) -> Any:
        connection = await self._connections.open()
        self._connections.watch(connection, in_use=True)
        await self.cluster.require_membership(connection)
        return connection

    def _watch(self, in_use: bool, adapter: Any, *_: object) -> None:
        if adapter is not None:
            self._connections.watch(adapter.driver_connection, in_use=in_use)


def _take_write_lock(connection: Connection) -> None:
    connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({WRITING}, 0)")


def _as_unavailable(context: ExceptionContext) -> Exception | None:
    error = context.original_exception
    if not isinstance(error, Exception) or isinstance(error, StoreUnavailable):
        return None
    if _is_transient(error) or context.is_disconnect or isinstance(error, OSError):
        return StoreUnavailable(error)
    return None


def _is_transient(error: Exception) -> bool:
    state = getattr(error, "sqlstate", None) or ""
    return state.startswith(TRANSIENT_STATES) and state not in STATEMENT_FAULTS
