"""Decides what to send next, and when.

Each chat has at most one API call in progress, and never waits for another chat's call.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from math import inf
from time import monotonic
from typing import NoReturn

from telegram.error import RetryAfter, TelegramError

from bot.channels.telegram import rate_limit
from bot.channels.telegram.client import NAME, Client, summary
from bot.channels.telegram.delivery import Delivery, show_draft
from bot.channels.telegram.health import RECEIVING, ConnectionHealth
from bot.channels.telegram.parts import Part, parts_of
from bot.chat.transport.channel import Draft, OutgoingMessage
from bot.chat.transport.deliveries import PAGE
from bot.chat.transport.mailbox import Mailbox
from bot.chat.transport.sender import RECOVERY_SECONDS, SHUTDOWN_SECONDS
from bot.clock import now as wall_clock
from bot.retry import LONGEST_SECONDS, Backoff
from bot.store.chat_key import ChatKey
from bot.store.database import StoreUnavailable, pause_after
from bot.store.notifications import Notification
from bot.store.outbox import LONGEST_HOLD

log = logging.getLogger(__name__)

DRAFT_SECONDS = 1.0
REFRESH_SECONDS = 20.0
"""Telegram removes a draft after 30 seconds."""
TYPING_SECONDS = 4.0
"""Telegram stops showing that the bot is typing after 5 seconds."""
UPLOAD_ATTEMPTS = 10
"""A file that fails this often, while Telegram can be reached, counts as refused."""
FLOOD_WAITS = 3
"""Being asked to wait is normal, and is a failure only when it happens this often in a row."""
FORGET_SECONDS = 120.0


@dataclass
class ChatQueue:
    """The sending state of one chat, with all its topics."""

    limiter: rate_limit.ChatLimiter
    backoff: Backoff = field(default_factory=Backoff)
    paused_until: float = -inf
    used_at: float = -inf
    failed_uploads: int = 0
    drafts: dict[int, tuple[Draft, float]] = field(default_factory=dict)
    """For each topic, the draft on the screen and when it was shown."""
    unsent: tuple[tuple[int, int], list[Part]] | None = None
    """The id, revision and parts of a long message under way, which is thus rendered only once."""

    def parts(self, message: OutgoingMessage) -> list[Part]:
        version = message.id, message.revision
        parts = self.unsent[1] if self.unsent and self.unsent[0] == version else parts_of(message)
        self.unsent = (version, parts) if message.parts_sent < len(parts) - 1 else None
        return parts


class SendQueue:
    """The queue keeps a page of each chat's next messages, and reloads it when they change.

    A chat with a long backlog therefore does not slow down the others.
    """

    def __init__(self, client: Client, mailbox: Mailbox, health: ConnectionHealth) -> None:
        self._health = health
        self._client = client
        self._mailbox = mailbox
        self._queues: dict[str, ChatQueue] = {}
        self._calls: dict[str, asyncio.Task[None]] = {}
        self._pages: dict[str, list[OutgoingMessage]] = {}
        self._stale: set[str] = set()
        """The chats whose page must be read before anything more is sent to them."""
        self._recover_at = -inf
        self._overall = rate_limit.overall(mailbox.assignment.node_count)

    async def run(self) -> None:
        with (
            self._mailbox.watch_outbox() as self._changes,
            self._mailbox.watch_drafts() as self._draft_changes,
        ):
            try:
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._send_messages())
                    tasks.create_task(self._send_drafts())
            finally:
                await self._finish()
                self._health.failing.difference_update(self._queues)

    async def _send_messages(self) -> NoReturn:
        while True:
            try:
                await self._read_pages()
            except StoreUnavailable as error:
                self._recover_at = -inf
                await pause_after(error)
                continue
            self._mark_stale(self._changes.take())
            soonest = min(self._dispatch(), self._recover_at)
            if not self._stale - self._calls.keys():
                self._mark_stale(await self._changes.wait(soonest - monotonic()))

    def _mark_stale(self, notifications: list[Notification]) -> None:
        self._stale |= self._mailbox.chats_named(NAME, notifications)
        if not all(key for _, key in notifications):
            self._recover_at = -inf
            self._stale |= self._pages.keys()

    async def _read_pages(self) -> None:
        if self._recover_at <= monotonic():
            self._recover_at = monotonic() + RECOVERY_SECONDS
            self._stale.update(self._pages, await self._mailbox.chats_with_pending(NAME))
            self._forget_idle(monotonic())
        # Skip chats with a call in progress: a read could return the message being delivered.
        for chat_id in self._stale - self._calls.keys():
            self._pages.pop(chat_id, None)
            if page := await self._mailbox.pending(NAME, chat_id):
                self._pages[chat_id] = page
            else:
                self._health.failing.discard(chat_id)
            self._stale.discard(chat_id)

    def _dispatch(self) -> float:
        """Start each chat's next message if the limits allow. Return when the next one is due."""
        now, soonest = monotonic(), inf
        ready = self._pages.keys() - self._stale - self._calls.keys()
        pages = sorted((self._pages[each] for each in ready), key=lambda x: (_rank(x[0]), x[0].id))
        for page in pages:
            # An edit that must wait does not hold up a new message behind it.
            for message in (each for each in page if _rank(each) == _rank(page[0])):
                queue = self._queue(message.chat_key, private=message.private)
                if (moment := self._free_at(queue, message)) <= now:
                    self._start(message.chat_key, queue, partial(self._deliver, queue, message))
                    break
                soonest = min(soonest, moment)
        return soonest

    def _free_at(self, queue: ChatQueue, message: OutgoingMessage) -> float:
        transient, held = _rank(message)
        overall = self._overall.free_at(yields=transient or held)
        moment = max(queue.paused_until, overall, _held_until(message))
        if message.deleted:
            return moment
        edit = message.remote_id is not None
        return max(moment, queue.limiter.free_at(edit=edit, transient=transient, held=held))

    async def _deliver(self, queue: ChatQueue, message: OutgoingMessage) -> None:
        if not message.deleted:
            queue.limiter.count(monotonic(), edit=message.remote_id is not None)
            if message.remote_id is None:
                queue.drafts.clear()  # A new message removes them from the screen.
        chat_id, parts = message.chat_key.external_id, queue.parts(message)
        last_upload = queue.failed_uploads + 1 >= UPLOAD_ATTEMPTS
        delivery = Delivery(self._client, self._mailbox, message, parts, last_upload=last_upload)
        try:
            await delivery.advance()
        except TelegramError as error:
            wait = queue.backoff.after(error)
            queue.paused_until = monotonic() + wait
            log.warning("Chat %s must wait %g s (%s).", chat_id, wait, error)
            if RECEIVING in self._health.failing:
                queue.failed_uploads = 0
            elif message.file and not isinstance(error, RetryAfter):
                queue.failed_uploads += 1
            if not isinstance(error, RetryAfter) or queue.backoff.failures >= FLOOD_WAITS:
                cause = f"Messages cannot be sent to Telegram ({summary(error)})."
                self._health.failed(chat_id, cause)
        else:
            queue.backoff.reset()
            queue.failed_uploads = 0
            self._health.succeeded(chat_id)
            self._remove(message)

    def _remove(self, message: OutgoingMessage) -> None:
        """Take a message off its page. If it is still pending, a notification brings it back."""
        page = self._pages[chat_id := message.chat_key.external_id]
        if len(page) == PAGE:
            self._stale.add(chat_id)
        page.remove(message)
        if not page:
            del self._pages[chat_id]

    async def _send_drafts(self) -> NoReturn:
        while True:
            now = monotonic()
            for draft in self._mailbox.drafts.values():
                if draft.chat_key.channel == NAME and self._draft_at(draft) <= now:
                    queue = self._queue(draft.chat_key)
                    self._start(draft.chat_key, queue, partial(self._preview, queue, draft))
            await self._draft_changes.wait(DRAFT_SECONDS / 4 if self._mailbox.drafts else None)

    def _draft_at(self, draft: Draft) -> float:
        """Return when a draft may be shown. It waits behind every message that does not yield."""
        chat_id, queue = draft.chat_key.external_id, self._queue(draft.chat_key)
        page = self._pages.get(chat_id)
        if (page and not any(_rank(page[0]))) or chat_id in self._calls or chat_id in self._stale:
            return inf
        moments = [queue.paused_until, self._overall.free_at(yields=True)]
        refresh = TYPING_SECONDS if draft.text is None else REFRESH_SECONDS
        moments += [
            since + (refresh if shown == draft else DRAFT_SECONDS)
            for shown, since in queue.drafts.values()
            if not _has_first_words(draft, shown)
        ]
        return max(moments)

    async def _preview(self, queue: ChatQueue, draft: Draft) -> None:
        queue.drafts[draft.chat_key.topic] = draft, monotonic()
        try:
            await show_draft(self._client, draft)
        except RetryAfter as error:
            queue.paused_until = monotonic() + Backoff().after(error)
            queue.drafts.clear()
        except (TelegramError, TimeoutError) as error:
            log.debug("A draft for chat %s was not shown (%r).", draft.chat_key.external_id, error)

    def _start(self, chat: ChatKey, queue: ChatQueue, work: Callable[[], Awaitable[None]]) -> None:
        async def call() -> None:
            try:
                await work()
            except Exception:
                log.exception("Sending to chat %s failed.", chat.external_id)
                queue.paused_until = monotonic() + LONGEST_SECONDS
            finally:
                del self._calls[chat.external_id]
                self._changes.wake()
                self._draft_changes.wake()

        queue.used_at = monotonic()
        self._overall.count(queue.used_at)
        self._calls[chat.external_id] = asyncio.create_task(call())

    async def _finish(self) -> None:
        if calls := list(self._calls.values()):
            with suppress(TimeoutError):
                # This task is already cancelled, and Python 3.11.2's `asyncio.timeout` would raise
                # that cancellation in place of a TimeoutError.
                await asyncio.wait_for(asyncio.gather(*calls), SHUTDOWN_SECONDS)  # noqa: TID251

    def _queue(self, chat: ChatKey, *, private: bool = True) -> ChatQueue:
        if chat.external_id not in self._queues:
            self._queues[chat.external_id] = ChatQueue(rate_limit.ChatLimiter(private=private))
        return self._queues[chat.external_id]

    def _forget_idle(self, now: float) -> None:
        self._queues = {
            chat_id: queue
            for chat_id, queue in self._queues.items()
            if chat_id in self._calls
            or now < max(queue.used_at, queue.paused_until) + FORGET_SECONDS
        }


def _rank(message: OutgoingMessage) -> tuple[bool, bool]:
    """Return a sort key. A held message yields to ordinary ones, and a status line to both."""
    return message.transient, message.held_until is not None


def _held_until(message: OutgoingMessage) -> float:
    """Return the end of the message's hold. One that is too long is from before a clock change."""
    left = message.held_until - wall_clock() if message.held_until else timedelta()
    return monotonic() + left.total_seconds() if timedelta() < left <= LONGEST_HOLD else -inf


def _has_first_words(draft: Draft, shown: Draft) -> bool:
    """Return whether a draft has the first words for the empty one that is on the screen."""
    return bool(draft.text) and shown == replace(draft, text="")
