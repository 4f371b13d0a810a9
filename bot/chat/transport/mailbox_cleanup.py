"""Deletes the inbox keys and the sent messages that no channel can refer to any more."""

from datetime import timedelta

from sqlalchemy import cast, delete

from bot.clock import now
from bot.runtime import timers
from bot.store.base import SafeText
from bot.store.chat_key import TELEGRAM
from bot.store.database import Tx
from bot.store.tables import Chat, Incoming, Outgoing

CLEANUP_TIMER = "inbox_cleanup"
CLEANUP_EVERY = timedelta(hours=1)
KEPT_FOR_TELEGRAM = timedelta(days=2)
"""Telegram delivers an update again for at most a day."""
KEPT_FOR_OTHERS = timedelta(days=8)
"""WhatsApp repeats a message, or the news that one has failed, for up to seven days."""


async def clean_mailbox(tx: Tx, _: int = 0) -> None:
    """Delete what was kept in case of a repeat or a late failure, and set the next clean-up."""
    long_ago = now() - KEPT_FOR_OTHERS
    old = (Incoming.received_at < long_ago) | (
        (Incoming.channel == TELEGRAM) & (Incoming.received_at < now() - KEPT_FOR_TELEGRAM)
    )
    await tx.execute(delete(Incoming).where(old, Incoming.event == ""))
    done = ~Outgoing.pending, Outgoing.tag.is_(None), cast(Outgoing.buttons, SafeText) == "[]"
    elsewhere = Outgoing.chat.has(Chat.channel != TELEGRAM)
    await tx.execute(delete(Outgoing).where(*done, elsewhere, Outgoing.created_at < long_ago))
    await timers.schedule(tx, CLEANUP_TIMER, 0, now() + CLEANUP_EVERY)
