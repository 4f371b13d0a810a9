"""Tells a message's sender whether it was delivered.

A receipt is stored on the message's outbox row. A channel may report a failure even after it has
accepted the message, so the row must have a tag, which keeps it in the outbox.
"""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import datetime
from typing import Any, Literal

from sqlalchemy import select

from bot.locales import Text, quoted, t
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard
from bot.store.tables import Chat, Outgoing

State = Literal["sending", "waiting", "delivered", "failed"]
WINDOW_CLOSED, INVITED = "window_closed", "invited"
"""A chat is `unreachable` for one of these reasons when WhatsApp's 24 hours have passed. An invited
customer has been sent the owner's template. Each is also a key of `[whatsapp]` in the catalogues.
"""


@dataclass(frozen=True)
class Receipt:
    chat_id: int
    """The admin chat in which the message was written."""
    tag: str | None = None
    buttons: Sequence[Sequence[dict[str, Any]]] = ()
    """The tag and the buttons are for the message that reports the delivery."""
    state: State = "sending"
    """A message is `waiting` once its sender knows that its chat cannot be reached."""


async def request(
    tx: Tx, message: Outgoing, sender: Chat, *, tag: str | None = None, buttons: Keyboard = ()
) -> None:
    """Have an admin chat told what becomes of a message to a person's private chat."""
    labelled = outbox.stored_buttons(buttons, await outbox.card_language(tx, sender))
    message.receipt = asdict(Receipt(sender.id, tag, labelled))
    if message.chat.unreachable:
        await _waiting(tx, message)


async def delivered(tx: Tx, message: Outgoing) -> None:
    """Report a delivery that the channel has finished. Without a remote id, it is in doubt."""
    if (receipt := _of(message)) and receipt.state in ("sending", "waiting"):
        if message.remote_id is None:
            await _report(tx, message, "failed", "undelivered.unknown")
        else:
            await _report(tx, message, "delivered", "handoff.sent")


async def failed(tx: Tx, message: Outgoing, what: Text, reason: str) -> int | None:
    """Report that a message, or a part of it, was refused. Return the id of the chat told."""
    if (receipt := _of(message)) is None:
        return None
    await _report(tx, message, "failed", "undelivered.alert", what=what, reason=quoted(reason, 200))
    return receipt.chat_id


async def unreachable(tx: Tx, chat: Chat) -> None:
    """Report each message that now waits until somebody writes in this chat again."""
    unsent = select(Outgoing).filter_by(chat_id=chat.id, pending=True, remote_id=None)
    for message in list(await tx.scalars(unsent.where(Outgoing.receipt.is_not(None)))):
        await _waiting(tx, message)


async def latest(tx: Tx, sender: Chat, since: datetime) -> Outgoing | None:
    """Return the last message with a receipt that was written in this chat since that time."""
    theirs = Outgoing.receipt["chat_id"].as_integer() == sender.id
    recent = select(Outgoing).where(Outgoing.created_at > since, theirs)
    return await tx.scalar(recent.order_by(Outgoing.id.desc()).limit(1))


def window_advice(chat: Chat) -> Text | None:
    """Return the explanation for admins, if a chat is unreachable because its window has closed."""
    is_closed = chat.unreachable in (WINDOW_CLOSED, INVITED)
    return t(f"whatsapp.{chat.unreachable}") if is_closed else None


async def _waiting(tx: Tx, message: Outgoing) -> None:
    # A message that was reported as delivered waits too, if the channel has returned it.
    if (receipt := _of(message)) and receipt.state in ("sending", "delivered"):
        if why := window_advice(message.chat):
            await _report(tx, message, "waiting", "whatsapp.waiting", why=why)
        else:
            reason = quoted(message.chat.unreachable or "", 200)
            await _report(tx, message, "waiting", "undelivered.waiting", reason=reason)


async def _report(tx: Tx, message: Outgoing, state: State, key: str, **more: object) -> None:
    receipt, chat = Receipt(**message.receipt or {}), message.chat
    message.receipt = asdict(replace(receipt, state=state))
    recipient = await people.find_person(tx, chat.channel, chat.external_id)
    rows = receipt.buttons if state == "delivered" else ()
    await people.tell_admins(
        tx,
        t(key, who=people.named(recipient), **more),
        [[Button(**button) for button in row] for row in rows],
        tag=receipt.tag,
        chat=await tx.get(Chat, receipt.chat_id),
        data_subject=recipient.id,
    )


def _of(message: Outgoing) -> Receipt | None:
    return Receipt(**message.receipt) if message.receipt else None
