"""Receives Telegram's updates over HTTP.

Telegram repeats an update until it gets status 200, so 200 is sent only after the commit.
"""

import asyncio
import hmac
import logging
from dataclasses import dataclass
from http import HTTPStatus
from typing import NoReturn

from telegram.error import BadRequest, TelegramError

from bot.channels.telegram.client import NAME, WANTED, Client, raise_if_revoked
from bot.channels.telegram.receiver import Receiver
from bot.chat.mailbox import TAP_LIFETIME, Mailbox
from bot.clock import now
from bot.errors import MissingExtra, OperatorError
from bot.retry import Backoff

log = logging.getLogger(__name__)

HEADER = "X-Telegram-Bot-Api-Secret-Token"
CHECK_INTERVAL = TAP_LIFETIME / 5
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

    async def serve(self, client: Client, receiver: Receiver, mailbox: Mailbox) -> NoReturn:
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
            await self._register(client)
            while True:
                if await _is_reachable(client):
                    await mailbox.record_poll(NAME)
                await asyncio.sleep(CHECK_INTERVAL.total_seconds())
        finally:
            await runner.cleanup()

    async def _register(self, client: Client) -> None:
        backoff = Backoff()
        while True:
            try:
                await client.set_webhook(
                    self.url, allowed_updates=WANTED, secret_token=client.webhook_secret
                )
            except TelegramError as error:
                raise_if_revoked(error)
                if isinstance(error, BadRequest) and "resolve host" not in error.message:
                    raise OperatorError(
                        f"Telegram refused SPORTELLO_WEBHOOK_URL: {error}"
                    ) from None
                log.warning("The webhook could not be set (%s). Trying again.", error)
                await asyncio.sleep(backoff.after(error))
            else:
                log.info("Listening for Telegram on %s.", self.listen)
                return


async def _is_reachable(client: Client) -> bool:
    """Ask Telegram whether it can deliver updates to the webhook.

    The bot cannot tell by itself: if no updates arrive, either nobody wrote or the proxy is broken.
    """
    try:
        info = await client.get_webhook_info()
    except TelegramError as error:
        raise_if_revoked(error)
        log.warning("Telegram cannot be reached (%s).", error)
        return False
    if (
        info.pending_update_count
        and info.last_error_date
        and now() - info.last_error_date < 4 * CHECK_INTERVAL
    ):
        log.warning("Telegram cannot reach the webhook: %s", info.last_error_message)
        return False
    return True
