"""The Telegram channel connects, then receives, sends and updates the menus concurrently."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager

from telegram.error import BadRequest, InvalidToken, TelegramError

from bot.channels.telegram.client import HOW_TO_GET_A_TOKEN, NAME, Client
from bot.channels.telegram.menus import keep_menus
from bot.channels.telegram.receiver import Receiver
from bot.channels.telegram.send_queue import SendQueue
from bot.channels.telegram.webhook import Webhook
from bot.chat.channel import Menu
from bot.chat.mailbox import Mailbox
from bot.errors import OperatorError
from bot.retry import Backoff
from bot.store.database import Service

log = logging.getLogger(__name__)

FETCH_ATTEMPTS = 3
Running = Callable[[Service], AbstractAsyncContextManager[None]]


class Telegram:
    name = NAME

    def __init__(
        self,
        mailbox: Mailbox,
        *,
        token: str,
        api_url: str | None,
        menus: Callable[[], Awaitable[Sequence[Menu]]],
        on_connect: Callable[[], Awaitable[None]],
        webhook: Webhook | None = None,
    ) -> None:
        self._webhook = webhook
        self._mailbox = mailbox
        self._client = Client(token.strip(), api_url)
        self._menus = menus
        self._on_connect = on_connect

    async def serve(self, running: Running) -> None:
        """Serve until cancelled.

        `running` runs the rest of the bot. It is passed the send queue, which it restarts whenever
        this process's shards change.
        """
        try:
            await self._connect()
            await self._on_connect()
            client, mailbox = self._client, self._mailbox
            async with (
                running(lambda: SendQueue(client, mailbox).run()),
                asyncio.TaskGroup() as tasks,
            ):
                receiver = Receiver(client, mailbox, tasks)
                hook = self._webhook
                tasks.create_task(
                    hook.serve(client, receiver, mailbox) if hook else receiver.poll()
                )
                tasks.create_task(keep_menus(client, self._menus))
        except ExceptionGroup as failures:
            if failures.subgroup(InvalidToken) is None:
                raise
            raise OperatorError(f"The bot's token was revoked. {HOW_TO_GET_A_TOKEN}") from None
        finally:
            await self._client.request.shutdown()

    async def fetch(self, ref: str) -> bytes:
        """Download a file. Raise OSError if Telegram refuses, as it does for any over 20 MB."""
        backoff = Backoff()
        while True:
            try:
                file = await self._client.get_file(ref)
                return bytes(await file.download_as_bytearray())
            except TelegramError as error:
                wait = backoff.after(error)
                if isinstance(error, BadRequest) or backoff.failures == FETCH_ATTEMPTS:
                    raise OSError(f"Telegram did not give the file: {error}") from None
                await asyncio.sleep(wait)

    async def _connect(self) -> None:
        backoff = Backoff()
        while True:
            try:
                self._mailbox.link = f"https://t.me/{(await self._client.get_me()).username}"
                return
            except InvalidToken:
                raise OperatorError(f"Telegram refused the token. {HOW_TO_GET_A_TOKEN}") from None
            except TelegramError as error:
                wait = backoff.after(error)
                log.warning("Telegram cannot be reached (%s). Trying again in %g s.", error, wait)
                await asyncio.sleep(wait)
