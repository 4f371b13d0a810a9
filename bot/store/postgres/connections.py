"""Opens one process's connections to PostgreSQL, and drops those that go silent.

After a failover, a connection can stay open and never answer. A time limit cannot tell that from a
long statement. So when a connection has been in use for a while, the server is asked, on a new
connection, what that session is doing.
"""

import asyncio
import secrets
import time
from collections.abc import Collection
from typing import Any, NoReturn
from weakref import WeakKeyDictionary

import asyncpg

from bot.store.database import StoreUnavailable

CONNECTION_ERRORS = (
    OSError,
    asyncpg.PostgresError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
)
_REFUSALS = (asyncpg.TooManyConnectionsError, asyncpg.InvalidAuthorizationSpecificationError)
CONNECT_SECONDS = 10
CHECK_SECONDS = 3.0
PAUSE_IN_TRANSACTION_SECONDS = 60
"""A transaction may go this long without a statement. After that the server ends it, so that a
frozen process does not keep the others from writing.
"""

_OURS = "FROM pg_stat_activity WHERE application_name = current_setting('application_name')"
_SESSIONS = f"SELECT pid, state, state_change, wait_event_type = 'Client' AS waits {_OURS}"
_END_SESSIONS = f"""
    SELECT pg_terminate_backend(pid, 2000) {_OURS} AND pid = ANY($1) AND pid <> pg_backend_pid()"""


class Connections:
    def __init__(self, address: str) -> None:
        self.process_id = secrets.token_hex(8)
        self._address = address
        self._pids: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        """The server's process id for each connection. A pooler would tell asyncpg another."""
        self._pooled: dict[Any, float | None] = {}
        """Each connection of the pools maps to the time when its use began, or None if unused."""
        self._stalled: dict[Any, tuple[object, float]] = {}
        """The server waits for each of these in the given state, and has since the given time."""
        self._abandoned: set[int] = set()
        """The server may not know that these sessions are dropped, and still hold their locks."""
        self._watcher: asyncio.Task[NoReturn] | None = None

    async def open(self) -> Any:
        """Open a connection. The caller must limit the time of its queries, or call `watch`."""
        settings = {
            "application_name": f"sportello {self.process_id}",
            "idle_in_transaction_session_timeout": f"{PAUSE_IN_TRANSACTION_SECONDS}s",
        }
        # The attempt runs to its end, because asyncpg logs an error if it is cancelled midway.
        attempt = asyncio.create_task(
            asyncpg.connect(self._address, timeout=CONNECT_SECONDS, server_settings=settings)
        )
        try:
            connection = await asyncio.shield(attempt)
        except asyncio.CancelledError:
            attempt.add_done_callback(_discard)
            raise
        except CONNECTION_ERRORS as error:
            raise StoreUnavailable(error) from error
        self._pids[connection] = (await _fetch(connection, "SELECT pg_backend_pid()"))[0][0]
        if abandoned := list(self._abandoned):
            await _fetch(connection, _END_SESSIONS, abandoned)
            self._abandoned.difference_update(abandoned)
        return connection

    async def share_a_server(self, connection: Any, other: Any) -> bool:
        """Return whether the server of `connection` has the session of `other` too."""
        return not other.is_closed() and self._pids[other] in await _sessions(connection)

    def watch(self, connection: Any, *, in_use: bool) -> None:
        """Record that a pool has handed this connection out, or has taken it back."""
        self._pooled[connection] = time.monotonic() if in_use else None
        self._stalled.pop(connection, None)
        self._watcher = self._watcher or asyncio.create_task(self._drop_silent())

    def drop(self, connections: Collection[Any]) -> None:
        """Close connections without waiting. The next new connection ends their sessions."""
        for each in connections:
            if not each.is_closed():
                self._abandoned.add(self._pids[each])
            each.terminate()

    def drop_pooled(self) -> None:
        self.drop(self._pooled)

    def close(self) -> None:
        if self._watcher:
            self._watcher.cancel()
        self.drop_pooled()

    async def _drop_silent(self) -> NoReturn:
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            for closed in [each for each in self._pooled if each.is_closed()]:
                del self._pooled[closed]
                self._stalled.pop(closed, None)
            before = time.monotonic() - CHECK_SECONDS
            slow = {each: since for each, since in self._pooled.items() if since and since < before}
            if not slow or (sessions := await self._ask_server()) is None:
                continue
            still = [x for x in slow if self._pooled[x] == slow[x] and not x.is_closed()]
            if silent := [x for x in still if self._is_silent(x, sessions.get(self._pids[x]))]:
                # The unused connections take the same route, so they are probably silent too.
                self.drop([*silent, *(x for x, since in self._pooled.items() if since is None)])

    async def _ask_server(self) -> dict[int, Any] | None:
        """Return our sessions, which are none if the server is away, or None if it will not say."""
        try:
            connection = await self.open()
            sessions = await _sessions(connection)
        except StoreUnavailable as error:
            return None if isinstance(error.orig, _REFUSALS) else {}
        connection.terminate()
        return sessions

    def _is_silent(self, connection: Any, session: Any) -> bool:
        """Return whether the session is gone, or has waited too long to hear from us."""
        if session is None:
            return True
        state = session["state_change"] if session["waits"] else None
        earlier, since = self._stalled.get(connection, (None, 0.0))
        if state is None or state != earlier:
            self._stalled[connection] = state, time.monotonic()
            return False
        # Outside a transaction, a connection that is in use never pauses.
        return session["state"] == "idle" or time.monotonic() - since > PAUSE_IN_TRANSACTION_SECONDS


def _discard(attempt: asyncio.Task[Any]) -> None:
    """Close a connection that nobody waits for any more."""
    if not attempt.cancelled() and attempt.exception() is None:
        attempt.result().terminate()


async def _sessions(connection: Any) -> dict[int, Any]:
    """Return this process's sessions on the connection's server, by the server's process id."""
    return {row["pid"]: row for row in await _fetch(connection, _SESSIONS)}


async def _fetch(connection: Any, query: str, *arguments: object) -> list[Any]:
    """Run a quick query on a new connection. Close the connection if the query fails."""
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            return list(await connection.fetch(query, *arguments))
    except BaseException as error:
        connection.terminate()
        if isinstance(error, CONNECTION_ERRORS):
            raise StoreUnavailable(error) from error
        raise
