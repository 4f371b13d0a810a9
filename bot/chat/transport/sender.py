"""Hands a channel its pending messages: each chat's in order, and different chats' at once."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import NoReturn

from bot.chat.transport.channel import OutgoingMessage
from bot.chat.transport.mailbox import Mailbox
from bot.retry import Backoff
from bot.store.database import StoreUnavailable, pause_after, retrying
from bot.store.outbox import LONGEST_HOLD

log = logging.getLogger(__name__)

RECOVERY_SECONDS = 60.0
"""The whole outbox is searched this often, so a lost notification is only a delay."""
SHUTDOWN_SECONDS = 5.0
"""At shutdown, a delivery under way has this long to finish and be recorded."""
TURN_POLL_SECONDS = 0.1
MAX_ERRORS = 3
"""A message that raises an unexpected error this often is given up, so that it blocks no chat."""


class TryLater(Exception):
    """The channel cannot deliver now. The message is tried again for as long as that takes."""

    def __init__(self, seconds: float | None = None) -> None:
        self.retry_after = seconds


class Sender:
    def __init__(
        self, mailbox: Mailbox, channel: str, deliver: Callable[[OutgoingMessage], Awaitable[None]]
    ) -> None:
        """`deliver` reports each outcome to the mailbox, or raises `TryLater`."""
        self._mailbox, self._channel, self._deliver = mailbox, channel, deliver
        self._working: set[str] = set()
        self._changed: set[str] = set()
        """The chats whose messages must be read again."""
        self._deliveries: set[asyncio.Future[None]] = set()

    async def serve(self) -> NoReturn:
        try:
            async with asyncio.TaskGroup() as tasks:
                await self._watch(tasks)
        finally:
            if self._deliveries:
                await asyncio.wait(self._deliveries, timeout=SHUTDOWN_SECONDS)
            for delivery in self._deliveries:
                delivery.cancel()

    async def _watch(self, tasks: asyncio.TaskGroup) -> NoReturn:
        mailbox, recover_at = self._mailbox, monotonic()
        with mailbox.watch_outbox() as changes:
            while True:
                news = await changes.wait(recover_at - monotonic())
                chats = mailbox.chats_named(self._channel, news)
                if not all(key for _, key in news) or recover_at <= monotonic():
                    chats.update(await retrying(lambda: mailbox.chats_with_pending(self._channel)))
                    recover_at = monotonic() + RECOVERY_SECONDS
                self._changed.update(chats)
                for chat in chats - self._working:
                    self._working.add(chat)
                    tasks.create_task(self._work(chat))

    async def _work(self, chat: str) -> None:
        backoff, errors = Backoff(), 0
        try:
            while chat in self._changed:
                message = await retrying(lambda: self._next(chat))
                if message is None:
                    continue
                self._changed.add(chat)
                try:
                    await self._deliver_whole(message)
                    backoff, errors = Backoff(), 0
                except TryLater as error:
                    await asyncio.sleep(backoff.after(error))
                except StoreUnavailable as error:
                    await pause_after(error)
                except Exception as error:
                    log.exception("A message for %s chat %s failed.", self._channel, chat)
                    if (errors := errors + 1) >= MAX_ERRORS:
                        await self._mailbox.refused(message, "message", type(error).__name__)
                        await self._mailbox.mark_delivered(message, message.remote_id)
                        errors = 0
                    await asyncio.sleep(backoff.after(error))
        finally:
            self._working.discard(chat)

    async def _next(self, chat: str) -> OutgoingMessage | None:
        self._changed.discard(chat)
        page = await self._mailbox.pending(self._channel, chat)
        if page and self._mailbox.capabilities(self._channel).one_message_a_turn:
            deadline = monotonic() + LONGEST_HOLD.total_seconds()
            while await self._mailbox.is_mid_turn(page[0].chat_key):
                if monotonic() >= deadline:
                    break
                await asyncio.sleep(TURN_POLL_SECONDS)
            page = await self._mailbox.pending(self._channel, chat)
        return page[0] if page else None

    async def _deliver_whole(self, message: OutgoingMessage) -> None:
        """Deliver in a task of its own. If it were cancelled, a restart would send it twice."""
        delivery = asyncio.ensure_future(self._deliver(message))
        self._deliveries.add(delivery)
        delivery.add_done_callback(self._deliveries.discard)
        await asyncio.shield(delivery)
