"""Tells a stalled model server from a slow or a busy one."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

SILENCE_SECONDS = 60.0
"""A server has stalled if it sends no token to anyone for this long, plus its time to prepare."""
FIRST_TOKEN_SECONDS = 600.0
"""However busy the server is with others, one request waits no longer for its first token."""
NEXT_TOKEN_SECONDS = 120.0


class Deadlines:
    """The deadlines of one server's streams depend on each other, because the server queues."""

    def __init__(self) -> None:
        self._last_token = 0.0
        self._preparing: dict[asyncio.Timeout, float] = {}
        """For each stream without a token yet, this holds the time that its prompt may take."""

    @asynccontextmanager
    async def watch(self, preparation: float) -> AsyncIterator[Callable[[], None]]:
        """Raise `TimeoutError` if the block stalls. The block calls the result for each token."""
        loop = asyncio.get_running_loop()
        started = loop.time()
        timer: asyncio.TimerHandle

        def on_token() -> None:
            self._last_token = loop.time()
            self._preparing.pop(deadline, None)
            deadline.reschedule(self._last_token + NEXT_TOKEN_SECONDS)

        def check() -> None:
            nonlocal timer
            if deadline not in self._preparing or deadline.expired():
                return
            allowed = SILENCE_SECONDS + sum(self._preparing.values())
            if (due := max(started, self._last_token) + allowed) > loop.time():
                timer = loop.call_at(min(due, loop.time() + SILENCE_SECONDS), check)
            else:
                deadline.reschedule(0)

        async with asyncio.timeout(FIRST_TOKEN_SECONDS) as deadline:
            self._preparing[deadline] = preparation
            timer = loop.call_later(SILENCE_SECONDS, check)
            try:
                yield on_token
            finally:
                timer.cancel()
                self._preparing.pop(deadline, None)
