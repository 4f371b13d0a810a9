"""Receives Telegram's updates over HTTP.

Telegram repeats an update until it gets status 200, so 200 is sent only after the commit.
"""

import asyncio
import hmac
import logging
from dataclasses import dataclass
from http import HTTPStatus
from typing import NoReturn

from bot.channels.telegram.client import Client
from bot.channels.telegram.receiver import Receiver
from bot.channels.telegram.registration import Registration
from bot.clock import now
from bot.errors import MissingExtra, OperatorError

log = logging.getLogger(__name__)

HEADER = "X-Telegram-Bot-Api-Secret-Token"
COMMIT_SECONDS = 20.0
"""If a commit takes longer than this, Telegram gets status 503 and sends the update again, possibly
to another process.
"""


@dataclass(frozen=True)
class Webhook:
    url: str
    """Telegram posts to this URL, where the owner's HTTPS proxy forwards to `listen`."""
    listen: str
    """The bot listens on this `host:port`."""

    async def serve(
        self, client: Client, receiver: Receiver, registration: Registration
    ) -> NoReturn:
        try:
            from aiohttp import web
        except ModuleNotFoundError:
            raise MissingExtra("A webhook", "webhook") from None

        async def handle(request: web.Request) -> web.Response:
            given = request.headers.get(HEADER, "").encode(errors="replace")
            if not hmac.compare_digest(given, client.webhook_secret.encode()):
                return web.Response(status=HTTPStatus.FORBIDDEN)
            try:
                update = await request.json()
            except (ValueError, RecursionError):
                return web.Response(status=HTTPStatus.BAD_REQUEST)
            try:
                await asyncio.wait_for(receiver.take([update]), COMMIT_SECONDS)
            except TimeoutError:
                return web.Response(status=HTTPStatus.SERVICE_UNAVAILABLE)
            registration.delivered_at = now()
            return web.Response()

        app = web.Application()
        app.router.add_post("/{path:.*}", handle)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            host, _, port = self.listen.rpartition(":")
            try:
                await web.TCPSite(runner, host.strip("[]"), int(port)).start()
            except (OSError, OverflowError) as error:
                raise OperatorError(
                    f"Cannot listen on {self.listen} ({error}). Change SPORTELLO_WEBHOOK_LISTEN."
                ) from None
            log.info("Listening for Telegram on %s.", self.listen)
            await registration.keep()
        finally:
            await runner.cleanup()
