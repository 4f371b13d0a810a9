"""The inbox and the outbox, as a channel sees them."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, Protocol

from sqlalchemy import delete, exists, select, update

from bot.chat.events import ChatKey, Event
from bot.clock import now
from bot.locales import Text, t
from bot.store import people
from bot.store.database import Database, Tx
from bot.store.outbox import OutgoingFile, callback_data
from bot.store.shards import ShardAssignment
from bot.store.signal import Signal, Watch
from bot.store.tables import RUNNABLE, ChannelHeartbeat, Chat, Incoming, Outgoing, Run

log = logging.getLogger(__name__)

REMEMBER_KEYS = timedelta(days=2)
"""Telegram delivers an update again for at most one."""
TAP_LIFETIME = timedelta(seconds=150)
"""How long Telegram keeps a tap that nobody fetches."""


@dataclass(frozen=True)
class RenderedButton:
    """A button. A tap on it comes back as `ButtonPressed(data=data)`."""

    label: str
    data: str
    style: str | None = None


@dataclass(frozen=True)
class OutgoingMessage:
    """A message to send or, if it has a `remote_id`, to edit or to delete."""

    id: int
    revision: int
    chat_key: ChatKey
    text: str
    markdown: bool
    file: OutgoingFile | None
    buttons: Sequence[Sequence[RenderedButton]]
    transient: bool
    """A status line, to be sent only when the chat has nothing else due."""
    deleted: bool
    parts_sent: int
    remote_id: int | None


@dataclass(frozen=True)
class Draft:
    """A reply being written in a private chat. It is never stored."""

    id: int
    chat_key: ChatKey
    text: str


@dataclass(frozen=True)
class Menu:
    """The commands to offer, as pairs of name and description."""

    language: str
    address: int | None
    """One admin's private chat, or None for everyone."""
    commands: tuple[tuple[str, str], ...]
    groups: Literal["members", "admins"] | None = None
    """Whom it is for in groups, in place of the one for everyone."""


class Channel(Protocol):
    """It hands its events to `Mailbox.accept`, and makes the letters of `Mailbox.pending` so."""

    name: str

    async def fetch(self, ref: str) -> bytes:
        """The contents of an attachment."""


class Mailbox:
    def __init__(self, db: Database, show_waiting: Callable[[Tx, Text], Awaitable[object]]) -> None:
        """`show_waiting` sends the admins all that waits for them, after a word on why."""
        self._db, self._show_waiting = db, show_waiting
        self._contact: datetime | None = None
        self.changed: Signal = db.changed
        """Anything may have changed."""
        self.drafts: dict[int, Draft] = {}
        self.drafted = Signal()
        self.link = ""
        """The bot's own address, set by the channel once it knows it: `https://t.me/name`."""

    @property
    def assignment(self) -> ShardAssignment:
        """The chats that this process writes to."""
        return self._db.assignment

    def messages(self) -> AbstractContextManager[Watch]:
        """Raised when `pending` may have changed."""
        return self.changed.watch(Outgoing.__tablename__, Chat.__tablename__)

    async def accept(self, events: Sequence[Event]) -> None:
        """Store events for good. Only then may the channel confirm them to their source."""

        async def store(tx: Tx) -> None:
            fresh = {event.key: event for event in events}
            seen = set(await tx.scalars(select(Incoming.key).where(Incoming.key.in_(fresh))))
            at = now()
            old = Incoming.received_at < at - REMEMBER_KEYS
            await tx.execute(delete(Incoming).where(old, Incoming.event == ""))
            tx.add_all(
                Incoming(
                    key=key, address=x.chat_key.address, event=x.model_dump_json(), received_at=at
                )
                for key, x in fresh.items()
                if key not in seen
            )

        if events:
            await self._db.write_with_retry(store)

    async def record_poll(self, channel: str) -> None:
        """The channel has fetched its events. After an outage, remind the admins of what waits."""
        if self._contact and now() - self._contact < TAP_LIFETIME / 5:
            return

        async def record(tx: Tx) -> None:
            last = await tx.get(ChannelHeartbeat, channel)
            if last and now() - last.at > TAP_LIFETIME:
                await self._show_waiting(tx, t("pending.outage"))
            await tx.merge(ChannelHeartbeat(channel=channel, at=now()))

        await self._db.write_with_retry(record)
        self._contact = now()

    async def pending(self, channel: str) -> list[OutgoingMessage]:
        """Return every letter that is not yet as it should be, oldest first.

        A letter for admins is left out, and cancelled, if its chat has lost the right to it.
        """
        ours = (Chat.channel == channel) & self.assignment.covers(Chat.address)
        chats = Outgoing.chat.has(ours & Chat.unreachable.is_(None))
        async with self._db.read() as tx:
            rows = (await tx.scalars(select(Outgoing).where(Outgoing.pending, chats))).all()
            barred = {row.id for row in await _barred(tx, rows)}
            messages = [_message(row) for row in rows if row.id not in barred]
        if barred:
            async with self._db.write() as tx:
                await _cancel(tx, barred)
        return sorted(messages, key=lambda message: message.id)

    async def busy(self) -> bool:
        """Whether anything is left to do that doesn't wait for a person."""
        events = exists().where(~Incoming.handled)
        runs = exists().where(Run.state.in_(RUNNABLE))
        async with self._db.read() as tx:
            return bool(await tx.scalar(select(events | runs)))

    async def sent_part(self, message: OutgoingMessage, parts_sent: int) -> None:
        """Note how much of a long letter is out, so that a restart repeats none of it."""
        change = update(Outgoing).filter_by(id=message.id).values(parts_sent=parts_sent)
        await self._db.write_with_retry(lambda tx: tx.execute(change))

    async def mark_delivered(self, message: OutgoingMessage, remote_id: int | None) -> None:
        """The letter is dealt with. `remote_id` names the message, if there is one to be seen."""

        async def record(tx: Tx) -> None:
            if (row := await tx.get(Outgoing, message.id)) is None:
                return  # It was erased meanwhile.
            pending = row.revision != message.revision
            if pending or ((row.tag or row.buttons) and not row.deleted):
                row.remote_id, row.parts_sent, row.pending = remote_id, 0, pending
            else:
                await tx.delete(row)

        await self._db.write_with_retry(record)

    async def unreachable(self, chat_key: ChatKey, reason: str) -> None:
        """Keep this chat's letters until it is heard from again."""

        async def record(tx: Tx) -> None:
            chat = await people.find_chat(tx, chat_key.channel, chat_key.address, chat_key.topic)
            chat.unreachable = reason
            if chat.is_admin_group:
                log.warning("The admins' group cannot be reached (%s). Cards go elsewhere.", reason)
                await self._show_waiting(tx, t("pending.group_lost"))
            elif chat_key.address in [admin.id for admin in await people.admins(tx)]:
                log.warning(
                    "Admin %s cannot be reached (%s). Requests wait until they write to the bot.",
                    chat_key.address,
                    reason,
                )

        await self._db.write_with_retry(record)

    async def moved(self, channel: str, old: int, new: int) -> None:
        """A group has a new address. Its conversations and unsent letters go with it."""

        async def record(tx: Tx) -> None:
            chat = await tx.scalar(select(Chat).filter_by(channel=channel, address=old))
            if chat is None:
                return
            # Message ids don't carry over to the new address.
            await tx.execute(update(Outgoing).filter_by(chat_id=chat.id).values(remote_id=None))
            twin = await tx.scalar(select(Chat).filter_by(channel=channel, address=new, topic=0))
            if twin is None:
                chat.address, chat.unreachable = new, None
            else:
                await people.merge_chats(tx, chat, twin)

        await self._db.write_with_retry(record)


async def _barred(tx: Tx, rows: Sequence[Outgoing]) -> list[Outgoing]:
    """Return the rows that are for admins, in a chat that is no longer theirs."""
    guarded = [row for row in rows if row.admins_only and not row.deleted]
    allowed = await people.admin_chat_ids(tx) if guarded else set()
    return [row for row in guarded if row.chat_id not in allowed]


async def _cancel(tx: Tx, row_ids: set[int]) -> None:
    """Drop the unsent rows. A sent row stays, so that a reply to its message is recognised."""
    rows = await tx.scalars(select(Outgoing).where(Outgoing.id.in_(row_ids)))
    for row in await _barred(tx, rows.all()):
        if row.remote_id is None:
            await tx.delete(row)
        else:
            row.pending = False


def key_of(chat: Chat) -> ChatKey:
    return ChatKey(
        channel=chat.channel, address=chat.address, topic=chat.topic, private=chat.private
    )


def _message(row: Outgoing) -> OutgoingMessage:
    return OutgoingMessage(
        id=row.id,
        revision=row.revision,
        chat_key=key_of(row.chat),
        text=row.text,
        markdown=row.markdown,
        file=OutgoingFile(**row.file) if row.file else None,
        buttons=[
            [
                RenderedButton(button["label"], callback_data(row, button), button["style"])
                for button in line
            ]
            for line in row.buttons
        ],
        transient=row.transient,
        deleted=row.deleted,
        parts_sent=row.parts_sent,
        remote_id=row.remote_id,
    )
