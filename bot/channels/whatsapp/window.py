"""Keeps each chat's 24-hour window, outside which WhatsApp delivers only templates.

The window is counted from when a message reached the bot, which is never before Meta's own start.
So the bot never holds a message that could be sent, and Meta's error covers the difference.
"""

from datetime import datetime, timedelta

from sqlalchemy import select

from bot.clock import now
from bot.store import people, receipts
from bot.store.chat_key import ChatKey
from bot.store.database import Tx
from bot.store.tables import Chat

LENGTH = timedelta(hours=24)


def _is_open(chat: Chat) -> bool:
    return chat.heard_at is not None and now() - chat.heard_at < LENGTH


async def is_open(tx: Tx, key: ChatKey) -> bool:
    chat = await tx.scalar(select(Chat).where(people.CHAT_BY_KEY), key._asdict())
    return chat is not None and _is_open(chat)


async def reopen(tx: Tx, key: ChatKey) -> bool:
    """Record that the customer has written. Return whether messages were waiting for that."""
    chat = await people.find_chat(tx, key)
    was_held = chat.unreachable is not None
    chat.assign(heard_at=now(), unreachable=None)
    return was_held


async def close(tx: Tx, key: ChatKey, as_of: datetime) -> None:
    """Record that Meta has found the window closed, unless the customer has written since."""
    chat = await people.find_chat(tx, key)
    if chat.heard_at and chat.heard_at <= as_of:
        chat.heard_at = None


async def hold(tx: Tx, key: ChatKey, *, was_invited: bool) -> None:
    """Make the chat's messages wait, and tell their senders, unless the window has just opened."""
    if not _is_open(chat := await people.find_chat(tx, key)):
        chat.unreachable = receipts.INVITED if was_invited else receipts.WINDOW_CLOSED
        await receipts.unreachable(tx, chat)
