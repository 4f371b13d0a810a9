"""Divides the chats among the processes that serve one PostgreSQL database.

Each process keeps one connection open for advisory locks. One lock shows that the process is
present, and there is one more for each shard that it works on. PostgreSQL releases all these locks
when the process dies or stops sending queries.

When a process joins or leaves, every process stops its work, rebalances the shards and starts
again. Taking over a shard therefore uses the same code as start-up.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, NoReturn

import asyncpg

from bot.store.database import AlreadyRunning, Service, StoreUnavailable, pause_after
from bot.store.shards import ShardAssignment

log = logging.getLogger(__name__)

WRITING, PRESENT, SHARD = range(0x53504F00, 0x53504F03)
"""Each of these numbers is the first key of one kind of advisory lock."""
POLL_SECONDS = 0.5
QUERY_TIMEOUT_SECONDS = 8
IDLE_TIMEOUT_SECONDS = 20
"""PostgreSQL disconnects a process that sends no query for this long. By then the process has
cancelled its work, because `QUERY_TIMEOUT_SECONDS` is much shorter.
"""
AWAY = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

_PRESENT = f"""
    SELECT pid = pg_backend_pid() FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE datname = current_database() AND locktype = 'advisory' AND classid = {PRESENT}
    ORDER BY pid"""
_LOCK_SHARDS = f"SELECT pg_try_advisory_lock({SHARD}, n) FROM unnest($1::int[]) AS n"
_UNLOCK_SHARDS = f"SELECT pg_advisory_unlock({SHARD}, n) FROM unnest($1::int[]) AS n"


class Cluster:
    def __init__(self, connect: Callable[[], Awaitable[Any]]) -> None:
        self.assignment = ShardAssignment()
        self._connect = connect
        self._connection: Any = None
        self._alone = True

    async def join(self, *, alone: bool) -> None:
        """Register this process as present. With `alone`, no other process may be present.

        Raise `AlreadyRunning` if another process is present and either of the two must be alone.
        """
        self._connection, self._alone = await self._connect(), alone
        await self._lock(alone=alone)

    @asynccontextmanager
    async def exclusive_lock(self) -> AsyncIterator[None]:
        self._connection = self._connection or await self._connect()
        await self._lock(alone=True)  # A connection is never blocked by its own shared lock.
        try:
            yield
        finally:
            await self._query(f"SELECT pg_advisory_unlock({PRESENT}, 0)")

    async def leave(self) -> None:
        if self._connection:
            self._connection.terminate()

    async def run_for_shards(self, work: Service) -> NoReturn:
        while True:
            try:
                if self._connection is None or self._connection.is_closed():
                    await self.join(alone=self._alone)
                await self._query(f"SET idle_session_timeout = '{IDLE_TIMEOUT_SECONDS}s'")
                while True:
                    await self._serve_one_assignment(work)
            except StoreUnavailable as error:
                await self.leave()
                await pause_after(error)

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
        try:
            while not task.done() and await self._current_assignment() == self.assignment:
                await asyncio.wait([task], timeout=POLL_SECONDS)
        finally:
            task.cancel()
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
        present = await self._query(_PRESENT)
        return ShardAssignment(present.index(True), len(present))

    async def _query(self, query: str, *arguments: object) -> list[Any]:
        try:
            rows = await self._connection.fetch(query, *arguments, timeout=QUERY_TIMEOUT_SECONDS)
        except AWAY as error:
            raise StoreUnavailable(error) from error
        return [row[0] for row in rows]
