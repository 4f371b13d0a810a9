"""The Telegram channel connects, then receives, sends and updates the menus concurrently."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from functools import partial
from typing import TYPE_CHECKING

from telegram.error import InvalidToken, TelegramError

from bot.channels.telegram import files
from bot.channels.telegram.client import HOW_TO_GET_A_TOKEN, NAME, Client
from bot.channels.telegram.delivery import send_unstored
from bot.channels.telegram.health import RECEIVING, ConnectionHealth
from bot.channels.telegram.menus import keep_menus
from bot.channels.telegram.receiver import Receiver
from bot.channels.telegram.registration import CutOff, Registration
from bot.channels.telegram.send_queue import SendQueue
from bot.chat.transport.channel import Capabilities, Menu
from bot.chat.transport.mailbox import Mailbox
from bot.errors import OperatorError
from bot.locales import t
from bot.outages import Dependency
from bot.retry import Backoff
from bot.store.database import Service

if TYPE_CHECKING:
    from bot.channels.telegram.webhook import Webhook

log = logging.getLogger(__name__)

Running = Callable[[Service], AbstractAsyncContextManager[None]]


class Telegram:
    name = NAME
    capabilities = Capabilities()

    def __init__(
        self,
        mailbox: Mailbox,
        *,
        token: str,
        api_url: str | None,
        menus: Callable[[], Awaitable[Sequence[Menu]]],
        on_connect: Callable[[], Awaitable[None]],
        webhook_url: str | None = None,
    ) -> None:
        """Telegram posts to `webhook_url`, where the owner's proxy forwards to the HTTP server."""
        self._mailbox = mailbox
        self._client = Client(token.strip(), api_url)
        self._health = ConnectionHealth(mailbox.outages, Dependency.TELEGRAM)
        self.webhook: Webhook | None = None
        if webhook_url:
            from bot.channels.telegram import webhook

            registration = Registration(webhook_url, self._client, mailbox, self._health)
            self.webhook = webhook.Webhook(self._client, registration)
        self._menus = menus
        self._on_connect = on_connect

    async def serve(self, running: Running, *, starts_offline: bool = False) -> None:
        """Serve until cancelled.

        `running` runs the rest of the bot. It is passed the send queue, which it restarts whenever
        this process's shards change. A process that cannot reach Telegram while another one can
        stays outside `running`, and so holds no chats. With `starts_offline` the bot runs before
        Telegram has answered, for the sake of the other channels.
        """
        try:
            await (self._try_to_connect(Backoff()) if starts_offline else self._connect())
            if self._mailbox.link:
                await self._on_connect()
            while True:
                try:
                    await self._serve_chats(running)
                except* CutOff:
                    log.warning("The other processes take over until this one reaches Telegram.")
                await self._connect()
        except ExceptionGroup as failures:
            if failures.subgroup(InvalidToken) is None:
                raise
            cause = "The bot's token was revoked."
            await self._mailbox.record_fatal_outage(Dependency.TELEGRAM, cause)
            raise OperatorError(f"{cause} {HOW_TO_GET_A_TOKEN}") from None
        finally:
            await self._client.request.shutdown()

    async def fetch(self, ref: str) -> bytes:
        """Download a file. Raise OSError if Telegram refuses, as it does for any over 20 MB."""
        try:
            return await files.fetch(self._client, ref)
        except files.FilesUnreachable as error:
            await self._mailbox.alert_admins(t("undelivered.incoming", reason=str(error)))
            raise

    async def _serve_chats(self, running: Running) -> None:
        client, mailbox, health, hook = self._client, self._mailbox, self._health, self.webhook
        async with (
            running(lambda: SendQueue(client, mailbox, health).run()),
            asyncio.TaskGroup() as tasks,
        ):
            if not mailbox.link:
                await self._keep_trying(0, Backoff())
                await self._on_connect()
            receiver = Receiver(client, mailbox, tasks)
            tasks.create_task(hook.serve(receiver) if hook else receiver.poll(health))
            tasks.create_task(keep_menus(client, self._menus))
            tasks.create_task(mailbox.report_database_outages(NAME, partial(send_unstored, client)))

    async def _connect(self) -> None:
        """Wait until Telegram answers. Meanwhile, another process can tell the admins."""
        if (wait := await self._try_to_connect(backoff := Backoff())) is None:
            return
        reporting = asyncio.create_task(self._mailbox.report_outages())
        try:
            await self._keep_trying(wait, backoff)
        finally:
            reporting.cancel()
            await asyncio.wait([reporting])

    async def _keep_trying(self, wait: float | None, backoff: Backoff) -> None:
        while wait is not None:
            await asyncio.sleep(wait)
            wait = await self._try_to_connect(backoff)

    async def _try_to_connect(self, backoff: Backoff) -> float | None:
        """Return None if Telegram answers, or else the seconds until the next attempt."""
        try:
            self._mailbox.link = f"https://t.me/{(await self._client.get_me()).username}"
        except TelegramError as error:
            # A 404 raises `InvalidToken` too. If the token has worked before, a proxy sent it.
            from_proxy = self._mailbox.link and "Unauthorized" not in error.message
            if isinstance(error, InvalidToken) and not from_proxy:
                raise OperatorError(f"Telegram refused the token. {HOW_TO_GET_A_TOKEN}") from None
            self._health.failed(RECEIVING, self._client.unreachable(error))
            return backoff.after(error)
        return None
