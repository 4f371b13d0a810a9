"""Reads the outbox rows that wait for a channel, and records their delivery."""

from collections.abc import Sequence
from datetime import timedelta

from sqlalchemy import bindparam, delete, select
from sqlalchemy.orm import contains_eager

from bot.chat.transport import adapting
from bot.chat.transport.channel import Capabilities, OutgoingMessage, RenderedButton
from bot.clock import now
from bot.runtime import timers
from bot.store import people, receipts
from bot.store.base import Base
from bot.store.chat_key import ChatKey
from bot.store.database import Database, Tx, changes_a_row
from bot.store.outbox import ABOUT_MANY, SHARE_CONTACT, OutgoingFile, callback_data
from bot.store.tables import Chat, Outgoing, Timer

PAGE = 10
"""A chat's pending messages are read this many at a time."""
RESEND_TIMER = "resend"

_outbox = Base.metadata.tables[Outgoing.__tablename__]
DELIVERABLE = Outgoing.pending, Chat.channel == bindparam("channel"), Chat.unreachable.is_(None)
_PENDING = select(Outgoing).join(Chat).where(*DELIVERABLE).options(contains_eager(Outgoing.chat))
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


async def read(
    db: Database, name: str, external_id: str | None, channel: Capabilities
) -> list[OutgoingMessage]:
    query = _PENDING.order_by(Outgoing.id) if external_id is None else _NEXT_PAGE
    while True:
        async with db.read() as tx:
            rows = (await tx.scalars(query, {"channel": name, "external_id": external_id})).all()
            if not (barred := await _not_to_deliver(tx, rows, channel)):
                return adapting.adapted([_message(row) for row in rows], channel)
        async with db.write() as tx:
            await _cancel(tx, [row.id for row in barred], channel)


async def record_delivery(
    tx: Tx, message: OutgoingMessage, remote_id: str | None, channel: Capabilities
) -> None:
    """A row is kept only if its message can still be edited or tapped, or can still fail."""
    if channel.max_buttons is not None or channel.max_label is not None:
        chat = await people.find_chat(tx, message.chat_key)
        chat.assign(numbered=list(message.numbered) or None)
    is_needed = message.buttons or message.numbered or channel.fails_later
    for each in *message.joined, message:
        keys = {"row_id": each.id, "delivered": each.revision}
        if not is_needed and await changes_a_row(tx, _DELETE_DELIVERED, **keys):
            continue
        if row := await tx.get(Outgoing, each.id):  # It may have been erased meanwhile.
            row.remote_id, row.parts_sent = remote_id, 0
            row.pending = row.revision != each.revision
            if (row.news_revision or 0) <= each.revision:
                row.news_revision = None
            await receipts.delivered(tx, row)


async def sent_as(tx: Tx, chat_key: ChatKey, remote_id: str) -> Sequence[Outgoing]:
    """Return the rows that were joined into the message with this id, in order."""
    query = select(Outgoing).join(Chat).where(people.CHAT_BY_KEY, Outgoing.remote_id == remote_id)
    return (await tx.scalars(query.order_by(Outgoing.id), chat_key._asdict())).all()


async def resend_after(tx: Tx, row: Outgoing, wait: timedelta) -> None:
    """Send a message again that the channel had accepted, and has since returned."""
    row.remote_id = None
    await (timers.schedule(tx, RESEND_TIMER, row.id, now() + wait) if wait else resend(tx, row.id))


async def resend(tx: Tx, row_id: int) -> None:
    """Queue a returned message, unless it was erased or sent meanwhile. Handles `RESEND_TIMER`."""
    if (row := await tx.get(Outgoing, row_id)) and row.remote_id is None:
        row.pending = True
        if row.chat.unreachable:
            await receipts.unreachable(tx, row.chat)


async def returned_before(tx: Tx, message: OutgoingMessage) -> Sequence[int]:
    """Return the ids of the chat's earlier messages that wait to be sent again."""
    waiting = select(Timer.subject_id).filter_by(kind=RESEND_TIMER)
    earlier = Outgoing.id.in_(waiting), Outgoing.id < message.id
    query = select(Outgoing.id).join(Chat).where(people.CHAT_BY_KEY, *earlier)
    return (await tx.scalars(query, message.chat_key._asdict())).all()


async def resend_now(tx: Tx, row_ids: Sequence[int]) -> None:
    for row_id in row_ids:
        await timers.cancel(tx, RESEND_TIMER, row_id)
        await resend(tx, row_id)


async def _not_to_deliver(
    tx: Tx, rows: Sequence[Outgoing], channel: Capabilities
) -> list[Outgoing]:
    """Return the rows that the channel cannot show, and those for admins that a former one has."""
    guarded = [row for row in rows if row.admins_only and not row.deleted]
    allowed = await people.admin_chat_ids(tx) if guarded else set()
    barred = [row for row in guarded if row.chat_id not in allowed]
    return [row for row in rows if row in barred or adapting.is_dropped(row, channel)]


async def _cancel(tx: Tx, row_ids: Sequence[int], channel: Capabilities) -> None:
    """Drop the unsent rows. A sent row stays, so that a reply to its message is recognised."""
    rows = await tx.scalars(select(Outgoing).where(Outgoing.id.in_(row_ids)))
    for row in await _not_to_deliver(tx, rows.all(), channel):
        if row.remote_id is None or row.deleted:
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
        language=row.chat.language,
    )
