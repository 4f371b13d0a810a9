"""Divides the chats among the processes that serve one PostgreSQL database.

Each process keeps one connection open for advisory locks. One lock shows that the process is
present, another that it is ready to serve, and there is one more for each shard that it works on.
PostgreSQL releases all these locks when the process dies or stops sending queries.

When a process joins or leaves, every process stops its work, rebalances the shards and starts
again. Taking over a shard therefore uses the same code as start-up.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any, NoReturn

from bot.store.database import AlreadyRunning, Service, StoreUnavailable
from bot.store.postgres.connections import CONNECTION_ERRORS, Connections
from bot.store.shards import ShardAssignment

log = logging.getLogger(__name__)

WRITING, PRESENT, SHARD, SERVING = range(0x53504F00, 0x53504F04)
"""Each of these numbers is the first key of one kind of advisory lock."""
POLL_SECONDS = 0.5
QUERY_TIMEOUT_SECONDS = 8
IDLE_TIMEOUT_SECONDS = 20
"""PostgreSQL disconnects a process that sends no query for this long. By then the process has
cancelled its work, because `QUERY_TIMEOUT_SECONDS` is much shorter.
"""

_SERVING = f"""
    SELECT pid = pg_backend_pid() FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE datname = current_database() AND locktype = 'advisory' AND classid = {SERVING}
    ORDER BY pid"""
_LOCK_SHARDS = f"SELECT pg_try_advisory_lock({SHARD}, n) FROM unnest($1::int[]) AS n"
_UNLOCK_SHARDS = f"SELECT pg_advisory_unlock({SHARD}, n) FROM unnest($1::int[]) AS n"


class Cluster:
    def __init__(self, connections: Connections, listen: Callable[[Any], Awaitable[None]]) -> None:
        """`listen` subscribes a connection to the other processes' notifications."""
        self.assignment = ShardAssignment()
        self._connections, self._listen = connections, listen
        self._connection: Any = None
        self.alone = True
        self._working = False
        self._lost: BaseException | None = None
        """The error after which the connection cannot be trusted to hold the locks."""

    async def join(self, *, alone: bool) -> None:
        """Register this process as present. With `alone`, no other process may be present.

        Raise `AlreadyRunning` if another process is present and either of the two must be alone.
        """
        self.alone = alone
        await self._connect()
        await self._lock(alone=alone)

    @asynccontextmanager
    async def exclusive_lock(self) -> AsyncIterator[None]:
        if self._connection is None:
            await self._connect()
        await self._lock(alone=True)  # A connection is never blocked by its own shared lock.
        try:
            yield
        finally:
            await self._query(f"SELECT pg_advisory_unlock({PRESENT}, 0)")

    def leave(self) -> None:
        if self._connection:
            self._connections.drop([self._connection])
            self._connection = None

    async def run_for_shards(self, work: Service) -> NoReturn:
        """Do `work` until the connection fails. Then stop it, leave, and raise the error."""
        try:
            if self._connection is None:
                await self.join(alone=self.alone)
            await self._query(f"SET idle_session_timeout = '{IDLE_TIMEOUT_SECONDS}s'")
            await self._query(f"SELECT pg_advisory_lock_shared({SERVING}, 0)")
            while True:
                await self._serve_one_assignment(work)
        finally:
            self.leave()

    async def require_membership(self, connection: Any) -> None:
        """Refuse a new connection to a server on which this process does not hold its locks.

        After a failover, the new server may give our shards to another process before we have
        noticed that the old server is silent.
        """
        if not self._working:
            return
        ours = self._connection
        if not await self._connections.share_a_server(connection, ours) and self._working:
            self._connections.drop([connection, ours])
            raise StoreUnavailable(ConnectionError("the server has lost this process's session"))

    async def _connect(self) -> None:
        self._connection, self._lost = await self._connections.open(), None
        await self._ask(partial(self._listen, self._connection))

    async def _lock(self, *, alone: bool) -> None:
        lock = "pg_try_advisory_lock" if alone else "pg_try_advisory_lock_shared"
        if not (await self._query(f"SELECT {lock}({PRESENT}, 0)"))[0]:
            raise AlreadyRunning(
                "Another Sportello is already running on this database. Stop it first: "
                "several can share one only if all have SPORTELLO_WEBHOOK_URL."
            )

    async def _serve_one_assignment(self, work: Service) -> None:
        self.assignment = await self._current_assignment()
        shards = list(self.assignment.shards)
        locked = await self._query(_LOCK_SHARDS, shards)
        if all(locked):
            log.info(
                "This is process %s of %s.",
                self.assignment.node_index + 1,
                self.assignment.node_count,
            )
            await self._work_until_rebalance(asyncio.create_task(work()))
        else:  # The previous holder of some shard has not finished stopping.
            await asyncio.sleep(POLL_SECONDS / 5)
        await self._query(
            _UNLOCK_SHARDS, [n for n, ours in zip(shards, locked, strict=True) if ours]
        )

    async def _work_until_rebalance(self, task: asyncio.Task[object]) -> None:
        self._working = True
        try:
            while not task.done() and await self._current_assignment() == self.assignment:
                await asyncio.wait([task], timeout=POLL_SECONDS)
        finally:
            task.cancel()
            self._working = False
            try:
                # A side effect under way runs to its end. Keep querying meanwhile, so that the
                # idle timeout does not release our shards.
                while not task.done():
                    await self._current_assignment()
                    await asyncio.wait([task], timeout=POLL_SECONDS)
            finally:
                await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    async def _current_assignment(self) -> ShardAssignment:
        serving = await self._query(_SERVING)
        return ShardAssignment(serving.index(True), len(serving))

    async def _query(self, query: str, *arguments: object) -> list[Any]:
        rows = await self._ask(partial(self._connection.fetch, query, *arguments))
        return [row[0] for row in rows]

    async def _ask(self, request: Callable[[], Awaitable[Any]]) -> Any:
        if self._lost is None:
            try:
                async with asyncio.timeout(QUERY_TIMEOUT_SECONDS):
                    return await request()
            except CONNECTION_ERRORS as error:
                # The work cannot stop while it waits on a silent connection. This connection stays
                # open until the work has stopped, because closing it would release the shards.
                self._lost = error
                self._connections.drop_pooled()
        raise StoreUnavailable(self._lost) from self._lost
