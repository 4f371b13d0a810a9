"""A channel's access to the inbox and the outbox."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from math import inf
from time import monotonic

from sqlalchemy import bindparam, delete, exists, select, update
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.orm import contains_eager

from bot.chat import outage_alerts, undelivered
from bot.chat.channel import Draft, Loss, OutgoingMessage, RenderedButton
from bot.chat.database_alert import DatabaseAlert, Send
from bot.chat.events import Event
from bot.clock import now
from bot.locales import Text, t
from bot.runtime import timers
from bot.store import people, receipts
from bot.store.base import Base
from bot.store.chat_key import ChatKey
from bot.store.database import Database, StoreUnavailable, Tx, changes_a_row
from bot.store.notifications import ADMINS, DRAFTS, IDLE, INBOX, OUTBOX, RUNS, Subscription, notify
from bot.store.outbox import ABOUT_MANY, SHARE_CONTACT, OutgoingFile, callback_data
from bot.store.shards import ShardAssignment
from bot.store.tables import (
    RUNNABLE,
    ChannelHeartbeat,
    Chat,
    Incoming,
    Outage,
    Outgoing,
    Run,
    Timer,
)

log = logging.getLogger(__name__)

CLEANUP_TIMER = "inbox_cleanup"
CLEANUP_EVERY = timedelta(hours=1)
REMEMBER_KEYS = timedelta(days=2)
"""Telegram delivers an update again for at most a day."""
TAP_LIFETIME = timedelta(seconds=150)
"""Telegram keeps a tap that nobody fetches for this long."""
PAGE = 10
"""A chat's pending messages are read this many at a time."""

_inbox, _outbox = (Base.metadata.tables[table.__tablename__] for table in (Incoming, Outgoing))
_ACCEPT = {
    "sqlite": sqlite.insert(_inbox).on_conflict_do_nothing(),
    "postgresql": postgresql.insert(_inbox).on_conflict_do_nothing(),
}
_DELIVERABLE = Outgoing.pending, Chat.channel == bindparam("channel"), Chat.unreachable.is_(None)
_PENDING = select(Outgoing).join(Chat).where(*_DELIVERABLE).options(contains_eager(Outgoing.chat))
_NEXT_PAGE = (
    _PENDING.where(Chat.external_id == bindparam("external_id"))
    .order_by(Outgoing.transient, Outgoing.held_until.is_not(None), Outgoing.id)
    .limit(PAGE)
)
_DELETE_DELIVERED = delete(_outbox).where(
    _outbox.c.id == bindparam("row_id"),
    _outbox.c.revision == bindparam("delivered"),
    _outbox.c.tag.is_(None) | (_outbox.c.tag == ABOUT_MANY) | _outbox.c.deleted,
)
_BUSY = select(
    exists().where(~Incoming.handled)
    | exists().where(Run.state.in_(RUNNABLE))
    | exists().where(Timer.due_at <= bindparam("now"))
)


class Mailbox:
    def __init__(self, db: Database, show_waiting: Callable[[Tx, Text], Awaitable[object]]) -> None:
        """`show_waiting` sends the admins a line of explanation, and their inbox."""
        self._db, self._show_waiting = db, show_waiting
        self._heartbeat_at = -inf
        self.outages = db.outages
        self.drafts: dict[int, Draft] = {}
        self.link = ""
        """The bot's own address, such as `https://t.me/name`. The channel sets it."""

    @property
    def assignment(self) -> ShardAssignment:
        return self._db.assignment

    def watch_outbox(self) -> Subscription:
        """Subscribe to outbox changes. A notification names a chat, or has no key to mean all."""
        return self._db.hub.subscribe(OUTBOX, ADMINS)

    def watch_activity(self) -> Subscription:
        """Subscribe to the changes that may affect `pending` or `busy`."""
        return self._db.hub.subscribe(OUTBOX, IDLE)

    def watch_drafts(self) -> Subscription:
        return self._db.hub.subscribe(DRAFTS)

    def set_draft(self, run_id: int, draft: Draft | None) -> None:
        if draft:
            self.drafts[run_id] = draft
        elif self.drafts.pop(run_id, None) is None:
            return
        self._db.hub.publish(DRAFTS)

    async def accept(self, events: Sequence[Event]) -> None:
        """Commit events to the inbox. Only then may the channel confirm them to their source."""

        async def store(tx: Tx) -> None:
            received_at = now()
            rows = [
                {"key": event.key, "event": event.model_dump_json(), "received_at": received_at}
                | event.chat_key._asdict()
                for event in events
            ]
            await tx.execute(_ACCEPT[tx.get_bind().dialect.name], rows)
            for event in events:
                notify(tx, INBOX, event.chat_key)

        if events:
            await self._db.write_with_retry(store)

    async def record_poll(self, channel: str) -> None:
        """Record that the channel has fetched its events. After an outage, remind the admins."""
        if monotonic() - self._heartbeat_at < TAP_LIFETIME.total_seconds() / 5:
            return

        async def record(tx: Tx) -> None:
            if (last := await tx.get(ChannelHeartbeat, channel)) is None:
                tx.add(ChannelHeartbeat(channel=channel, at=now()))
                return
            if now() - last.at > TAP_LIFETIME:
                await self._show_waiting(tx, t("pending.outage"))
            last.at = now()

        await self._db.write_with_retry(record)
        self._heartbeat_at = monotonic()

    async def heartbeat(self, name: str) -> datetime | None:
        """Return when any process last set this heartbeat, if that is known."""
        with suppress(StoreUnavailable):
            async with self._db.read() as tx:
                return await tx.scalar(select(ChannelHeartbeat.at).filter_by(channel=name))
        return None

    async def set_heartbeat(self, name: str) -> None:
        await self._db.write_with_retry(
            lambda tx: tx.merge(ChannelHeartbeat(channel=name, at=now()))
        )

    async def report_outages(self) -> None:
        """Report outages until cancelled. A channel needs this only while the bot isn't running."""
        await outage_alerts.serve(self._db)

    async def report_database_outages(self, channel: str, send: Send) -> None:
        """Until cancelled, pass `send` the one alert that cannot be stored in the outbox."""
        await DatabaseAlert(self._db, channel, send).serve()

    async def record_fatal_outage(self, service: str, cause: str) -> None:
        """Store why the bot stops. `doctor` shows it, and the next start tells the admins."""
        with suppress(StoreUnavailable):
            async with self._db.write() as tx:
                await tx.merge(Outage(service=service, cause=cause, since=now()))

    async def chats_with_pending(self, channel: str) -> list[str]:
        """Return the external ids of this process's chats that have messages to deliver."""
        query = select(Chat.external_id).join(Outgoing).where(*_DELIVERABLE).distinct()
        async with self._db.read() as tx:
            found = await tx.scalars(query, {"channel": channel})
            return [each for each in found if self.assignment.holds(ChatKey(channel, each))]

    async def pending(self, channel: str, external_id: str | None = None) -> list[OutgoingMessage]:
        """Return the messages to send, edit or delete: all of them, or one chat's next `PAGE`.

        A message for admins is cancelled here if its chat is no longer an admin chat.
        """
        query = _PENDING.order_by(Outgoing.id) if external_id is None else _NEXT_PAGE
        while True:
            async with self._db.read() as tx:
                keys = {"channel": channel, "external_id": external_id}
                rows = (await tx.scalars(query, keys)).all()
                if not (barred := await _no_longer_allowed(tx, rows)):
                    return [_message(row) for row in rows]
            async with self._db.write() as tx:
                await _cancel(tx, [row.id for row in barred])

    async def busy(self) -> bool:
        """Return whether the bot has work left that waits for neither a person nor a timer."""
        async with self._db.read() as tx:
            return bool(await tx.scalar(_BUSY, {"now": now()}))

    async def sent_part(self, message: OutgoingMessage, parts_sent: int) -> None:
        """Record how many parts of a long message were sent, so that a restart repeats none."""

        async def record(tx: Tx) -> None:
            if row := await tx.get(Outgoing, message.id):
                row.parts_sent = parts_sent

        await self._db.write_with_retry(record)

    async def mark_delivered(self, message: OutgoingMessage, remote_id: str | None) -> None:
        """Record that this revision was delivered. `remote_id` is the channel's id for it, if any.

        The row is kept only if the message can still be edited or tapped.
        """

        async def record(tx: Tx) -> None:
            keys = {"row_id": message.id, "delivered": message.revision}
            if not message.buttons and await changes_a_row(tx, _DELETE_DELIVERED, **keys):
                return
            if row := await tx.get(Outgoing, message.id):  # It may have been erased meanwhile.
                row.remote_id, row.parts_sent = remote_id, 0
                row.pending = row.revision != message.revision
                await receipts.delivered(tx, row)

        await self._db.write_with_retry(record)

    async def refused(self, message: OutgoingMessage, loss: Loss, reason: str) -> None:
        """Tell the chat and the admins that the channel has refused a message, or a part of it.

        A channel that learns of a failure later may call this after `mark_delivered`.
        """
        await self._db.write_with_retry(lambda tx: undelivered.report(tx, message.id, loss, reason))

    async def alert_admins(self, text: Text) -> None:
        await self._db.write_with_retry(partial(undelivered.alert, text=text))

    async def unreachable(self, chat_key: ChatKey, reason: str) -> None:
        """Mark a chat as unreachable. Its messages wait until somebody writes in it again."""

        async def record(tx: Tx) -> None:
            chat = await people.find_chat(tx, chat_key)
            chat.unreachable = reason
            await receipts.unreachable(tx, chat)
            person = await people.get_person(tx, chat.channel, chat.external_id)
            if chat.is_admin_group:
                log.warning("The admins' group cannot be reached (%s). Cards go elsewhere.", reason)
                await self._show_waiting(tx, t("pending.group_lost"))
            elif person and person.is_staff:
                log.warning(
                    "Admin %s cannot be reached (%s). Requests wait until they write to the bot.",
                    person.external_id,
                    reason,
                )

        await self._db.write_with_retry(record)

    async def moved(self, channel: str, old: str, new: str) -> None:
        """Give a group its new id. Its conversations and unsent messages go with it."""

        async def record(tx: Tx) -> None:
            chat = await tx.scalar(select(Chat).filter_by(channel=channel, external_id=old))
            if chat is None:
                return
            # Message ids don't carry over to the new group.
            await tx.execute(update(Outgoing).filter_by(chat_id=chat.id).values(remote_id=None))
            twin = await tx.scalar(select(Chat).where(people.CHAT_BY_KEY), target._asdict())
            if twin is None:
                chat.external_id, chat.unreachable = new, None
            else:
                await people.merge_chats(tx, chat, twin)
            for key in ChatKey(channel, old), target:
                notify(tx, RUNS, key)
                notify(tx, OUTBOX, key)

        target = ChatKey(channel, new)
        await self._db.write_with_retry(record)


async def clean_inbox(tx: Tx, _: int = 0) -> None:
    """Delete the keys of events that cannot be delivered again, and set the next clean-up."""
    old = Incoming.received_at < now() - REMEMBER_KEYS
    await tx.execute(delete(Incoming).where(old, Incoming.event == ""))
    await timers.schedule(tx, CLEANUP_TIMER, 0, now() + CLEANUP_EVERY)


async def _no_longer_allowed(tx: Tx, rows: Sequence[Outgoing]) -> list[Outgoing]:
    """Return the rows that are for admins only, but whose chat is no longer an admin chat."""
    guarded = [row for row in rows if row.admins_only and not row.deleted]
    allowed = await people.admin_chat_ids(tx) if guarded else set()
    return [row for row in guarded if row.chat_id not in allowed]


async def _cancel(tx: Tx, row_ids: Sequence[int]) -> None:
    """Drop the unsent rows. A sent row stays, so that a reply to its message is recognised."""
    rows = await tx.scalars(select(Outgoing).where(Outgoing.id.in_(row_ids)))
    for row in await _no_longer_allowed(tx, rows.all()):
        if row.remote_id is None:
            await tx.delete(row)
        else:
            row.pending = False


def _message(row: Outgoing) -> OutgoingMessage:
    return OutgoingMessage(
        id=row.id,
        revision=row.revision,
        chat_key=row.chat.key,
        private=row.chat.private,
        text=row.text,
        markdown=row.markdown,
        file=OutgoingFile(**row.file) if row.file else None,
        buttons=[
            [
                RenderedButton(
                    each["label"],
                    callback_data(row, each),
                    each["style"],
                    each["action"] == [SHARE_CONTACT],
                )
                for each in line
            ]
            for line in row.buttons
        ],
        transient=row.transient,
        deleted=row.deleted,
        parts_sent=row.parts_sent,
        remote_id=row.remote_id,
        held_until=row.held_until,
    )
