"""What to send next, and when. Each chat has one call under way at most, and waits for no other."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from time import monotonic
from typing import NoReturn

from telegram.error import RetryAfter, TelegramError

from bot.channels.telegram import rate_limit
from bot.channels.telegram.client import LAST_RETRY_SECONDS, NAME, Backoff, Client
from bot.channels.telegram.delivery import Delivery, show_draft
from bot.chat.events import ChatKey
from bot.chat.mailbox import Draft, Mailbox, OutgoingMessage
from bot.store.database import StoreUnavailable, pause_after
from bot.store.signal import Watch

log = logging.getLogger(__name__)

DRAFT_SECONDS = 1.0
REFRESH_SECONDS = 20.0
"""Telegram removes a draft after 30."""
FAREWELL_SECONDS = 5.0
"""At shutdown, how long a call under way has to finish and be recorded."""
FORGET_SECONDS = 120.0


@dataclass
class ChatQueue:
    """One chat, with all its topics."""

    pace: rate_limit.ChatLimiter
    backoff: Backoff = field(default_factory=Backoff)
    held_until: float = -inf
    used_at: float = -inf
    owed: bool = False
    """Letters other than status lines are waiting, so drafts must."""
    drafts: dict[int, tuple[Draft, float]] = field(default_factory=dict)
    """By topic: what is on show, and since when."""


class SendQueue:
    def __init__(self, client: Client, mailbox: Mailbox) -> None:
        self._client = client
        self._mailbox = mailbox
        self._queues: dict[int, ChatQueue] = {}
        self._calls: dict[int, asyncio.Task[None]] = {}
        self._overall = rate_limit.overall(mailbox.assignment.node_count)

    async def run(self) -> None:
        with self._mailbox.messages() as self._watch, self._mailbox.drafted.watch() as drafted:
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._follow_messages())
                    tasks.create_task(self._follow_drafts(drafted))
            finally:
                await self._finish()

    async def _follow_messages(self) -> NoReturn:
        while True:
            # A call that ends during the read may have settled a letter that the read returns.
            busy = set(self._calls)
            try:
                messages = await self._mailbox.pending(NAME)
            except StoreUnavailable as error:
                await pause_after(error)
                continue
            wait = self._dispatch(messages, busy) - monotonic()
            await self._watch.wait(None if wait == inf else wait)

    def _dispatch(self, messages: list[OutgoingMessage], busy: set[int]) -> float:
        """Start every letter whose time has come, and return when that of the next will."""
        now, soonest = monotonic(), inf
        owed = {message.chat_key.address for message in messages if not message.transient}
        self._forget_idle(now)
        for message in sorted(messages, key=lambda message: message.transient):
            address, queue = message.chat_key.address, self._queue(message.chat_key)
            if address in busy or address in self._calls or (message.transient and address in owed):
                continue
            moment = self._free_at(queue, message)
            if moment <= now:
                self._start(message.chat_key, partial(self._deliver, queue, message))
            else:
                soonest = min(soonest, moment)
        for address, queue in self._queues.items():
            queue.owed = address in owed
        return soonest

    def _free_at(self, queue: ChatQueue, message: OutgoingMessage) -> float:
        moment = max(queue.held_until, self._overall.free_at(transient=message.transient))
        if message.deleted:
            return moment
        edit = message.remote_id is not None
        return max(moment, queue.pace.free_at(edit=edit, transient=message.transient))

    async def _deliver(self, queue: ChatQueue, message: OutgoingMessage) -> None:
        if not message.deleted:
            queue.pace.count(monotonic(), edit=message.remote_id is not None)
            if message.remote_id is None:
                queue.drafts.clear()  # A new message removes them from the screen.
        try:
            await Delivery(self._client, self._mailbox, message).advance()
            queue.backoff.reset()
        except TelegramError as error:
            wait = queue.backoff.after(error)
            queue.held_until = monotonic() + wait
            log.warning("Chat %s must wait %g s (%s).", message.chat_key.address, wait, error)

    async def _follow_drafts(self, drafted: Watch) -> NoReturn:
        while True:
            now = monotonic()
            for draft in self._mailbox.drafts.values():
                if draft.chat_key.channel == NAME and self._draft_at(draft) <= now:
                    self._start(draft.chat_key, partial(self._preview, draft))
            await drafted.wait(DRAFT_SECONDS / 4 if self._mailbox.drafts else None)

    def _draft_at(self, draft: Draft) -> float:
        queue = self._queue(draft.chat_key)
        if queue.owed or draft.chat_key.address in self._calls:
            return inf
        moments = [queue.held_until, self._overall.free_at(transient=True)]
        moments += [
            since + (REFRESH_SECONDS if shown == draft else DRAFT_SECONDS)
            for shown, since in queue.drafts.values()
        ]
        return max(moments)

    async def _preview(self, draft: Draft) -> None:
        queue = self._queue(draft.chat_key)
        queue.drafts[draft.chat_key.topic] = draft, monotonic()
        try:
            await show_draft(self._client, draft)
        except RetryAfter as error:
            queue.held_until = monotonic() + Backoff().after(error)
            queue.drafts.clear()
        except (TelegramError, TimeoutError) as error:
            log.debug("A draft for chat %s was not shown (%r).", draft.chat_key.address, error)

    def _start(self, chat_key: ChatKey, work: Callable[[], Awaitable[None]]) -> None:
        queue = self._queue(chat_key)

        async def call() -> None:
            try:
                await work()
            except Exception:
                log.exception("Sending to chat %s failed.", chat_key.address)
                queue.held_until = monotonic() + LAST_RETRY_SECONDS
            finally:
                del self._calls[chat_key.address]
                self._watch.raised.set()

        queue.used_at = monotonic()
        self._overall.count(queue.used_at)
        self._calls[chat_key.address] = asyncio.create_task(call())

    async def _finish(self) -> None:
        if calls := list(self._calls.values()):
            with suppress(TimeoutError):
                await asyncio.wait_for(asyncio.gather(*calls), FAREWELL_SECONDS)

    def _queue(self, chat_key: ChatKey) -> ChatQueue:
        if chat_key.address not in self._queues:
            self._queues[chat_key.address] = ChatQueue(
                rate_limit.ChatLimiter(private=chat_key.private)
            )
        return self._queues[chat_key.address]

    def _forget_idle(self, now: float) -> None:
        self._queues = {
            address: queue
            for address, queue in self._queues.items()
            if address in self._calls or now < max(queue.used_at, queue.held_until) + FORGET_SECONDS
        }
