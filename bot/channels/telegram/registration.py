"""Keeps the webhook registered at Telegram, and notices when Telegram cannot deliver to it.

The same regular check shows whether this process can reach Telegram. Each process that can do so
sets a shared heartbeat. If the heartbeat goes on while this process fails, the fault is its own,
and it gives up its chats. Otherwise it keeps them, so that timers and payments go on.
"""

import asyncio
from datetime import datetime, timedelta
from typing import NoReturn
from urllib.parse import urlsplit

from telegram import WebhookInfo
from telegram.error import BadRequest, TelegramError

from bot.channels.telegram.client import NAME, WANTED, Client, raise_if_revoked
from bot.channels.telegram.health import ADVICE, RECEIVING, ConnectionHealth
from bot.chat.transport.mailbox import Mailbox
from bot.clock import now
from bot.errors import OperatorError
from bot.outages import Dependency
from bot.retry import Backoff

CHECK_SECONDS = 5.0
RECENT_ERROR = timedelta(minutes=2)
"""Telegram keeps showing its last delivery error for ever, so an older one is ignored."""
REGISTER_EVERY = timedelta(minutes=1)
"""While deliveries fail, the webhook is set this often. Someone may have changed its secret."""
CONTESTED = timedelta(minutes=10)
"""The bot does not take the webhook back from another address twice within this time."""
REACHED = f"{NAME}:reached"


class CutOff(Exception):
    """This process cannot reach Telegram, but another process can."""


class Registration:
    def __init__(
        self, url: str, client: Client, mailbox: Mailbox, telegram: ConnectionHealth
    ) -> None:
        self._url, self._client, self._mailbox, self._telegram = url, client, mailbox, telegram
        self._health = ConnectionHealth(mailbox.outages, Dependency.WEBHOOK)
        self._registered_at: datetime | None = None
        self._taken_back_at: datetime | None = None
        self._last_error: tuple[datetime, str] | None = None
        """Telegram's own record of this may be cleared when the webhook is set again."""
        self._elsewhere = False
        """The webhook points to another program, and the bot has left it there."""
        self.delivered_at: datetime | None = None
        """When Telegram last delivered an update to this process."""

    async def keep(self) -> NoReturn:
        """Set the webhook, and then check it regularly. Raise `CutOff` to give up the chats."""
        backoff, failing_since = Backoff(CHECK_SECONDS), now()
        while True:
            try:
                await self._check()
            except TelegramError as error:
                raise_if_revoked(error)
                self._telegram.failed(RECEIVING, self._client.unreachable(error))
                if not backoff.failures:
                    failing_since = now()
                elif await self._others_reach_telegram(failing_since):
                    raise CutOff from None
                await asyncio.sleep(backoff.after(error))
            else:
                backoff.reset()
                self._telegram.succeeded(RECEIVING)
                if self._mailbox.assignment.node_count > 1:
                    await self._mailbox.set_heartbeat(REACHED)
                await asyncio.sleep(CHECK_SECONDS)

    async def _others_reach_telegram(self, since: datetime) -> bool:
        if now() - since < timedelta(seconds=CHECK_SECONDS):
            return False
        reached = await self._mailbox.heartbeat(REACHED)
        return self._mailbox.assignment.node_count > 1 and reached is not None and reached > since

    async def _check(self) -> None:
        if not (self._registered_at or await self._register()):
            return
        info = await self._client.get_webhook_info()
        if info.url != self._url:
            if self._mailbox.assignment.node_index == 0:  # One process is enough for this.
                await self._restore(info.url)
        elif error := self._delivery_error(info):
            began = RECEIVING not in self._health.failing
            self._health.failed(RECEIVING, f"Telegram cannot deliver to the webhook: {error}")
            if began or now() - (self._registered_at or now()) >= REGISTER_EVERY:
                await self._register()
        else:
            self._elsewhere = False
            self._health.succeeded(RECEIVING)
            await self._mailbox.record_poll(NAME)

    async def _restore(self, url: str) -> None:
        """Set the webhook again, unless another program insists on having it.

        If two installations both kept taking it back, each would get some of every chat's messages.
        """
        if url and self._taken_back_at and now() - self._taken_back_at < CONTESTED:
            self._elsewhere = True
        change = (
            f"pointed the webhook at {urlsplit(url).hostname}" if url else "removed the webhook"
        )
        if url and self._elsewhere:
            cause = f"Another program has again {change}, and gets the bot's messages."
            self._health.failed(RECEIVING, f"{cause} {ADVICE} Then restart the bot.", lasting=True)
            return
        self._health.interfered(f"Someone {change}, and the bot sets it again.", lasting=True)
        if await self._register() and url:
            self._taken_back_at = now()

    async def _register(self) -> bool:
        """Set the webhook, and return whether Telegram accepted it."""
        try:
            await self._client.set_webhook(
                self._url, allowed_updates=WANTED, secret_token=self._client.webhook_secret
            )
        except BadRequest as error:
            cause = f"Telegram refused SPORTELLO_WEBHOOK_URL: {error}"
            if not self._registered_at and "resolve host" not in error.message:
                raise OperatorError(cause) from None
            self._health.failed(RECEIVING, cause)
            return False
        self._registered_at = now()
        return True

    def _delivery_error(self, info: WebhookInfo) -> str | None:
        """Return Telegram's error if updates wait there because the latest delivery failed."""
        if info.last_error_date:
            self._last_error = info.last_error_date, info.last_error_message or "unknown error"
        if not (info.pending_update_count and self._last_error):
            return None
        failed_at, error = self._last_error
        if self.delivered_at and self.delivered_at > failed_at + timedelta(seconds=1):
            return None
        goes_on = RECEIVING in self._health.failing or now() - failed_at < RECENT_ERROR
        return error if goes_on else None
