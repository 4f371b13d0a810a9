"""The one HTTP server, which serves Telegram's webhook and the routes of the other channels."""

import asyncio
import hmac
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from typing import Protocol, TypeVar

from aiohttp import web

from bot.chat.transport.channel import Channel
from bot.errors import OperatorError

log = logging.getLogger(__name__)
T = TypeVar("T")

COMMIT_SECONDS = 20.0
SHUTDOWN_SECONDS = 1.0

AddRoutes = Callable[[web.UrlDispatcher], None]


class HttpChannel(Channel, Protocol):
    """A channel that receives its events from the HTTP server."""

    def add_routes(self, router: web.UrlDispatcher) -> None:
        """Add the handlers. Every process serves them, whichever chats it holds."""

    async def serve(self) -> None:
        """Deliver this process's messages. This is restarted whenever its shards change."""


@asynccontextmanager
async def listening(address: str, routes: Sequence[AddRoutes]) -> AsyncIterator[int]:
    """Serve on `host:port` during the block, and yield the port."""
    app = web.Application()
    for add in routes:
        add(app.router)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=SHUTDOWN_SECONDS)
    await runner.setup()
    try:
        host, _, port = address.rpartition(":")
        try:
            await web.TCPSite(runner, host.strip("[]"), int(port)).start()
        except (OSError, OverflowError) as error:
            raise OperatorError(
                f"Cannot listen on {address} ({error}). Change SPORTELLO_WEBHOOK_LISTEN."
            ) from None
        log.info("Listening on %s.", address)
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()


async def committed(write: Awaitable[T]) -> T:
    """Wait for a write. If it takes too long, answer 503, so that the client tries again."""
    try:
        async with asyncio.timeout(COMMIT_SECONDS):
            return await write
    except TimeoutError:
        raise web.HTTPServiceUnavailable from None


def is_secret(given: str, secret: str) -> bool:
    """Compare a request's value with a secret, in a time that reveals nothing of the secret."""
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())
