"""Dealing the chats out among the processes that serve one PostgreSQL database.

A process is present while one connection of its own holds a lock, and works only on the shards
whose locks that connection holds. The server frees both when the process dies or falls silent.
When anyone comes or goes, all stop, deal again and start again: a takeover is a start-up.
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
"""The first keys of our advisory locks."""
LOOK_SECONDS = 0.5
ANSWER_SECONDS = 8
SILENCE_SECONDS = 20
"""Then the server drops a process, which by its own `ANSWER_SECONDS` has long stopped working."""
AWAY = (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError)

_PRESENT = f"""
    SELECT pid = pg_backend_pid() FROM pg_locks JOIN pg_database ON pg_database.oid = database
    WHERE datname = current_database() AND locktype = 'advisory' AND classid = {PRESENT}
    ORDER BY pid"""
_TAKE = f"SELECT pg_try_advisory_lock({SHARD}, n) FROM unnest($1::int[]) AS n"
_GIVE = f"SELECT pg_advisory_unlock({SHARD}, n) FROM unnest($1::int[]) AS n"


class Cluster:
    def __init__(self, connect: Callable[[], Awaitable[Any]]) -> None:
        self.assignment = ShardAssignment()
        self._connect = connect
        self._connection: Any = None
        self._alone = True

    async def join(self, *, alone: bool) -> None:
        """Raises Taken if this process or one that is there must be the only one."""
        self._connection, self._alone = await self._connect(), alone
        await self._lock(alone=alone)

    @asynccontextmanager
    async def exclusive_lock(self) -> AsyncIterator[None]:
        self._connection = self._connection or await self._connect()
        await self._lock(alone=True)  # A connection's own locks are not in its way.
        try:
            yield
        finally:
            await self._ask(f"SELECT pg_advisory_unlock({PRESENT}, 0)")

    async def leave(self) -> None:
        if self._connection:
            self._connection.terminate()

    async def run_for_shards(self, work: Service) -> NoReturn:
        while True:
            try:
                if self._connection is None or self._connection.is_closed():
                    await self.join(alone=self._alone)
                await self._ask(f"SET idle_session_timeout = '{SILENCE_SECONDS}s'")
                while True:
                    await self._serve_one_assignment(work)
            except StoreUnavailable as error:
                await self.leave()
                await pause_after(error)

    async def _lock(self, *, alone: bool) -> None:
        lock = "pg_try_advisory_lock" if alone else "pg_try_advisory_lock_shared"
        if not (await self._ask(f"SELECT {lock}({PRESENT}, 0)"))[0]:
            raise AlreadyRunning(
                "Another Sportello is already running on this database. Stop it first: "
                "several can share one only if all have SPORTELLO_WEBHOOK_URL."
            )

    async def _serve_one_assignment(self, work: Service) -> None:
        self.assignment = await self._current_assignment()
        shards = list(self.assignment.shards)
        taken = await self._ask(_TAKE, shards)
        if all(taken):
            log.info(
                "This is process %s of %s.",
                self.assignment.node_index + 1,
                self.assignment.node_count,
            )
            await self._work_while_fair(asyncio.create_task(work()))
        else:  # Their last holder is still winding down.
            await asyncio.sleep(LOOK_SECONDS / 5)
        await self._ask(_GIVE, [n for n, ours in zip(shards, taken, strict=True) if ours])

    async def _work_while_fair(self, task: asyncio.Task[object]) -> None:
        try:
            while not task.done() and await self._current_assignment() == self.assignment:
                await asyncio.wait([task], timeout=LOOK_SECONDS)
        finally:
            task.cancel()
            try:
                while not task.done():  # An effect goes on to its end, and the shards stay ours.
                    await self._current_assignment()
                    await asyncio.wait([task], timeout=LOOK_SECONDS)
            finally:
                await asyncio.wait([task])
        if not task.cancelled():
            task.result()

    async def _current_assignment(self) -> ShardAssignment:
        present = await self._ask(_PRESENT)
        return ShardAssignment(present.index(True), len(present))

    async def _ask(self, query: str, *arguments: object) -> list[Any]:
        try:
            rows = await self._connection.fetch(query, *arguments, timeout=ANSWER_SECONDS)
        except AWAY as error:
            raise StoreUnavailable(None, None, error) from error
        return [row[0] for row in rows]
