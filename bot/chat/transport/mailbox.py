"""A channel's access to the inbox and the outbox."""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from functools import partial
from math import inf
from time import monotonic

from sqlalchemy import bindparam, exists, select, update
from sqlalchemy.dialects import postgresql, sqlite

from bot.chat.alerts import outage_alerts, undelivered
from bot.chat.alerts.database_alert import DatabaseAlert, Send
from bot.chat.events import Event
from bot.chat.transport import deliveries
from bot.chat.transport.channel import Capabilities, Channel, Draft, Loss, OutgoingMessage
from bot.chat.transport.files import DEFAULT_QUOTA_MB, FileStore
from bot.clock import now
from bot.locales import Text, t
from bot.store import people, receipts
from bot.store.base import Base
from bot.store.chat_key import PUBLIC_CHANNELS, ChatKey
from bot.store.database import Database, StoreUnavailable, Tx
from bot.store.notifications import (
    ADMINS,
    DRAFTS,
    IDLE,
    INBOX,
    OUTBOX,
    RUNS,
    Notification,
    Subscription,
    notify,
)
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

TAP_LIFETIME = timedelta(seconds=150)
"""Telegram keeps a tap that nobody fetches for this long."""

_inbox = Base.metadata.tables[Incoming.__tablename__]
_ACCEPT = {
    "sqlite": sqlite.insert(_inbox).on_conflict_do_nothing(),
    "postgresql": postgresql.insert(_inbox).on_conflict_do_nothing(),
}
_BUSY = select(
    exists().where(~Incoming.handled)
    | exists().where(Run.state.in_(RUNNABLE))
    | exists().where(Timer.due_at <= bindparam("now"))
)
_MID_TURN = select(
    select(Incoming.id)
    .filter_by(handled=False, channel=bindparam("channel"), external_id=bindparam("external_id"))
    .exists()
    | select(Run.id).join(Run.chat).where(people.CHAT_BY_KEY, Run.state.in_(RUNNABLE)).exists()
)
_TURNED_OFF = Capabilities(public=True, desk_only=True)
"""A channel that is not attached may still have people, and events in the inbox."""


class Mailbox:
    def __init__(
        self,
        db: Database,
        show_waiting: Callable[[Tx, Text], Awaitable[object]],
        files_mb: float = DEFAULT_QUOTA_MB,
    ) -> None:
        """`show_waiting` sends the admins a line of explanation, and their inbox."""
        self._db, self._show_waiting = db, show_waiting
        self._heartbeat_at = -inf
        self.outages = db.outages
        self.drafts: dict[int, Draft] = {}
        self.link = ""
        """The bot's own address, such as `https://t.me/name`. The admins' channel sets it."""
        self.channels: dict[str, Channel] = {}
        self.files = FileStore(db, self.channels, files_mb)

    def capabilities(self, channel: str) -> Capabilities:
        if attached := self.channels.get(channel):
            return attached.capabilities
        return _TURNED_OFF if channel in PUBLIC_CHANNELS else Capabilities()

    @property
    def assignment(self) -> ShardAssignment:
        return self._db.assignment

    def watch_outbox(self) -> Subscription:
        """Subscribe to outbox changes. A notification names a chat, or has no key to mean all."""
        return self._db.hub.subscribe(OUTBOX, ADMINS)

    def chats_named(self, channel: str, notifications: Sequence[Notification]) -> set[str]:
        """Return the external ids of this process's chats that these notifications are about."""
        chats = (ChatKey.parse(key) for _, key in notifications if key)
        return {x.external_id for x in chats if x.channel == channel and self.assignment.holds(x)}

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
        if events:
            await self._db.write_with_retry(partial(self.record_events, events=events))

    async def record_events(self, tx: Tx, events: Sequence[Event]) -> None:
        """Do what `accept` does, in a channel's own transaction."""
        received_at = now()
        rows = [
            {"key": event.key, "event": event.model_dump_json(), "received_at": received_at}
            | event.chat_key._asdict()
            for event in events
        ]
        await tx.execute(_ACCEPT[tx.get_bind().dialect.name], rows)
        for event in events:
            notify(tx, INBOX, event.chat_key)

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
        query = select(Chat.external_id).join(Outgoing).where(*deliveries.DELIVERABLE).distinct()
        async with self._db.read() as tx:
            found = await tx.scalars(query, {"channel": channel})
            return [each for each in found if self.assignment.holds(ChatKey(channel, each))]

    async def pending(self, channel: str, external_id: str | None = None) -> list[OutgoingMessage]:
        """Return the messages to send, edit or delete: all of them, or one chat's next few.

        They are adapted to the channel. A message for admins is cancelled here if its chat is no
        longer an admin chat.
        """
        return await deliveries.read(self._db, channel, external_id, self.capabilities(channel))

    async def is_mid_turn(self, chat_key: ChatKey) -> bool:
        """Return whether the bot is still working on something that this chat has sent."""
        async with self._db.read() as tx:
            return bool(await tx.scalar(_MID_TURN, chat_key._asdict()))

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
        """Record that this revision was delivered. `remote_id` is the channel's id for it."""
        await self._db.write_with_retry(lambda tx: self.record_delivery(tx, message, remote_id))

    async def record_delivery(
        self, tx: Tx, message: OutgoingMessage, remote_id: str | None
    ) -> None:
        """Do what `mark_delivered` does, in a channel's own transaction."""
        await deliveries.record_delivery(
            tx, message, remote_id, self.capabilities(message.chat_key.channel)
        )

    async def refused(self, message: OutgoingMessage, loss: Loss, reason: str) -> None:
        """Tell the chat and the admins that the channel has refused a message, or part of it."""

        async def record(tx: Tx) -> None:
            for each in *message.joined, message:
                await undelivered.report(tx, each.id, loss, reason)

        await self._db.write_with_retry(record)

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
        target = ChatKey(channel, new)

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

        await self._db.write_with_retry(record)
