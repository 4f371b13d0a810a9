"""Holds the messages for a channel that the owner has turned off, so that the admins are told."""

import asyncio

from sqlalchemy import update

from bot.chat.transport.channel import OutgoingMessage
from bot.chat.transport.mailbox import Mailbox
from bot.chat.transport.sender import Sender
from bot.store.chat_key import PUBLIC_CHANNELS
from bot.store.database import Database, Tx
from bot.store.notifications import OUTBOX, notify
from bot.store.tables import Chat

REASON = "the channel is turned off"


async def serve(db: Database, mailbox: Mailbox) -> None:
    """Release the chats of the channels that are on again, and hold those of the others."""

    async def release(tx: Tx) -> None:
        held = update(Chat).where(Chat.channel.in_(mailbox.channels), Chat.unreachable == REASON)
        await tx.execute(held.values(unreachable=None))
        notify(tx, OUTBOX)

    async def hold(message: OutgoingMessage) -> None:
        await mailbox.unreachable(message.chat_key, REASON)

    await db.write_with_retry(release)
    async with asyncio.TaskGroup() as tasks:
        for name in PUBLIC_CHANNELS.keys() - mailbox.channels.keys():
            tasks.create_task(Sender(mailbox, name, hold).serve())
        await asyncio.Future()
