"""Receives updates. Telegram drops an update once it is confirmed, so it is committed first."""

import asyncio
import logging
from contextlib import suppress
from typing import Any, NoReturn

from telegram import ChatMember
from telegram.error import Conflict, TelegramError

from bot.channels.telegram import updates
from bot.channels.telegram.client import NAME, POLL_SECONDS, Client, raise_if_revoked
from bot.channels.telegram.content import Json
from bot.channels.telegram.health import RECEIVING, ConnectionHealth
from bot.channels.telegram.recent import Recent
from bot.chat.events import Event, MessageReceived, storable
from bot.chat.transport.mailbox import Mailbox
from bot.retry import Backoff

log = logging.getLogger(__name__)

LOOKUP_SECONDS = 3.0
"""A lookup of a group member's role gets this long, because all other updates wait for it."""
IDLE_SECONDS = 0.05


class Receiver:
    def __init__(self, client: Client, mailbox: Mailbox, tasks: asyncio.TaskGroup) -> None:
        self._client = client
        self._mailbox = mailbox
        self._answers = tasks
        self._recent = Recent()

    async def poll(self, health: ConnectionHealth) -> NoReturn:
        offset, seconds = None, 0
        while True:
            batch = await self._poll(offset, seconds, health)
            health.succeeded(RECEIVING)
            await self.take(batch)
            await self._mailbox.record_poll(NAME)
            # Use an offset only once. Update ids start over after an idle week, and an old offset
            # could then confirm updates that were never received.
            offset, seconds = updates.offset_after(batch), POLL_SECONDS
            if offset is None:
                await asyncio.sleep(IDLE_SECONDS)

    async def _poll(self, offset: int | None, seconds: int, health: ConnectionHealth) -> list[Any]:
        backoff = Backoff()
        while True:
            try:
                # After a failure, poll without waiting, to learn at once whether Telegram is back.
                return await self._client.poll(offset, 0 if backoff.failures else seconds)
            except TelegramError as error:
                raise_if_revoked(error)
                await self._handle_poll_error(error, health)
                await asyncio.sleep(backoff.after(error))

    async def _handle_poll_error(self, error: TelegramError, health: ConnectionHealth) -> None:
        if not isinstance(error, Conflict):
            health.failed(RECEIVING, self._client.unreachable(error))
        elif "webhook" in error.message.lower():
            cause = "A webhook was taking this bot's messages, and the bot removes it."
            health.interfered(cause, lasting=True)
            with suppress(TelegramError):
                await self._client.delete_webhook(drop_pending_updates=False)
        else:
            health.interfered("Another program is polling, and takes some of this bot's messages.")

    async def take(self, batch: list[Any]) -> None:
        events: list[Event] = []
        for raw in batch:
            try:
                update = storable(raw)
                self._answer(update)
                move = updates.migration(update)
                events += updates.events(update, self._client.bot, self._recent)
            except Exception as error:
                log.warning("Skipped an update that cannot be read (%s).", type(error).__name__)
                continue
            if move:
                await self._mailbox.moved(NAME, *map(str, move))
        await self._mailbox.accept(await asyncio.gather(*map(self._with_group_role, events)))

    def _answer(self, update: Json) -> None:
        """Stop the button's spinner. The tap counts whether or not this works."""

        async def answer(query_id: str) -> None:
            with suppress(TelegramError):
                await self._client.answer_callback_query(query_id)

        if query := update.get("callback_query"):
            answering = answer(query["id"])
            try:
                self._answers.create_task(answering)
            except RuntimeError:  # The bot is stopping, but its HTTP server still takes updates.
                answering.close()

    async def _with_group_role(self, event: Event) -> Event:
        """Set `is_group_admin` on a group's command or tap, unless the lookup fails."""
        plain_message = isinstance(event, MessageReceived) and not event.text.startswith("/")
        if plain_message or event.private or event.is_group_admin:
            return event
        try:
            async with asyncio.timeout(LOOKUP_SECONDS):
                member = await self._client.get_chat_member(
                    int(event.chat_key.external_id), int(event.author.id)
                )
        except Exception as error:
            log.warning(
                "Could not learn who runs group %s (%r).", event.chat_key.external_id, error
            )
            return event
        is_group_admin = member.status in (ChatMember.OWNER, ChatMember.ADMINISTRATOR)
        return event.model_copy(update={"is_group_admin": is_group_admin})
