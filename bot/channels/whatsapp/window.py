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


async def is_closed(tx: Tx, key: ChatKey) -> bool:
    chat = await tx.scalar(select(Chat).where(people.CHAT_BY_KEY), key._asdict())
    return chat is not None and chat.window_is_closed


def reopen(chat: Chat) -> None:
    """Record that the customer has written, which releases the messages that wait."""
    chat.assign(reply_until=now() + LENGTH, unreachable=None)


async def close(tx: Tx, key: ChatKey, as_of: datetime) -> None:
    """Record that Meta has found the window closed, unless the customer has written since."""
    chat = await people.find_chat(tx, key)
    if chat.reply_until is None or chat.reply_until - LENGTH <= as_of:
        chat.reply_until = now()


async def hold(tx: Tx, key: ChatKey, *, was_invited: bool) -> None:
    """Make the chat's messages wait, and tell their senders, unless the window has just opened."""
    if (chat := await people.find_chat(tx, key)).window_is_closed:
        chat.unreachable = receipts.INVITED if was_invited else receipts.WINDOW_CLOSED
        await receipts.unreachable(tx, chat)
