"""Commits what a webhook has brought. Meta repeats webhooks, so each step is safe to repeat."""

import asyncio
import re
from datetime import timedelta
from functools import partial

from sqlalchemy import select

from bot.channels.whatsapp import NAME, window
from bot.channels.whatsapp.client import WINDOW_CLOSED
from bot.channels.whatsapp.updates import Batch, Failure, NewId
from bot.chat.alerts import undelivered
from bot.chat.events import Event, MessageReceived
from bot.chat.mailbox import Mailbox
from bot.locales import languages, quoted, t
from bot.store import people, receipts
from bot.store.chat_key import ChatKey
from bot.store.database import Database, Tx
from bot.store.notifications import OUTBOX, RUNS, notify
from bot.store.tables import Chat, Incoming, Outgoing

POLL_SECONDS = 0.1
_ROUNDING = timedelta(seconds=1)
"""Meta's timestamps are whole seconds."""


class Receiver:
    def __init__(self, db: Database, mailbox: Mailbox) -> None:
        self._db, self._mailbox = db, mailbox

    async def take(self, batch: Batch) -> None:
        if batch.events or batch.new_ids:
            await self._db.write_with_retry(partial(self._record, batch=batch))
        for failure in batch.failures:
            await self._report(failure)

    async def _record(self, tx: Tx, batch: Batch) -> None:
        for change in batch.new_ids:
            if await _is_new(tx, change.key):
                await _move(tx, change)
                _remember(tx, change.key, ChatKey(NAME, change.new))
        for event in batch.events:
            if not await _is_new(tx, event.key):
                continue
            chat = await people.find_chat(tx, event.chat_key)
            if chat.unreachable and event.key in batch.template_taps:
                _remember(tx, event.key, event.chat_key)  # The held news is the tap's answer.
            else:
                is_first = chat.reply_until is None
                await self._mailbox.record_events(tx, [_greeted(event) if is_first else event])
            window.reopen(chat)

    async def _report(self, failure: Failure) -> None:
        key = f"{NAME}:failed:{failure.message_id}"
        async with self._db.read() as tx:
            if not await _is_new(tx, key):
                return
        chat = await self._chat_of(failure)
        if chat and failure.code == WINDOW_CLOSED:
            as_of = failure.at + _ROUNDING
            await self._db.write_with_retry(partial(window.close, key=chat, as_of=as_of))
            await self._mailbox.send_again(chat, failure.message_id)
        elif chat:
            await self._mailbox.failed_later(chat, failure.message_id, failure.reason)

        async def finish(tx: Tx) -> None:
            if not await _is_new(tx, key):
                return
            # A template has no row, and a row has only its last part's id. If the window has
            # closed, that last part fails too, and the whole message is sent again.
            if not chat and failure.code != WINDOW_CLOSED:
                await _alert(tx, failure)
            if chat and (held := await people.find_chat(tx, chat)).unreachable:
                await receipts.unreachable(tx, held)
            _remember(tx, key, chat or ChatKey(NAME, failure.user_id))

        await self._db.write_with_retry(finish)

    async def _chat_of(self, failure: Failure) -> ChatKey | None:
        """Return the chat of the outbox row that has failed, if there is such a row.

        A status can overtake the commit of the message's id, so this waits for a send under way.
        """
        ours = select(Chat).join(Outgoing).where(Chat.channel == NAME).limit(1)
        theirs = Chat.external_id == failure.user_id, Chat.unreachable.is_(None), Outgoing.pending
        while True:
            async with self._db.read() as tx:
                is_sending = await tx.scalar(ours.where(*theirs))
                chat = await tx.scalar(ours.where(Outgoing.remote_id == failure.message_id))
            if chat or not is_sending:
                return chat.key if chat else None
            await asyncio.sleep(POLL_SECONDS)


def _greeted(event: Event) -> Event:
    """Let a first "Ciao" stand for the phone's language, which WhatsApp does not give."""
    words = re.findall(r"\w+", event.own_text.lower()) if isinstance(event, MessageReceived) else []
    openings = {" ".join(words[:length]) for length in (1, 2, 3)}
    language = next((code for code in languages() if openings & t.words("greeting", code)), None)
    author = event.author.model_copy(update={"language": language})
    return event.model_copy(update={"author": author})


async def _is_new(tx: Tx, key: str) -> bool:
    return await tx.scalar(select(Incoming.id).filter_by(key=key)) is None


def _remember(tx: Tx, key: str, chat: ChatKey) -> None:
    """Put a key in the inbox with no event, so that a second delivery is recognised."""
    tx.add(Incoming(key=key, event="", handled=True, **chat._asdict()))


async def _alert(tx: Tx, failure: Failure) -> None:
    """Tell the admins of a failure, unless another program has written to a stranger."""
    if person := await people.get_person(tx, NAME, failure.user_id):
        what, reason = t("undelivered.message"), quoted(failure.reason, 200)
        text = t("undelivered.alert", what=what, who=people.named(person), reason=reason)
        await undelivered.alert(tx, text, data_subject=person.id)


async def _move(tx: Tx, change: NewId) -> None:
    """Give a customer their new id. If that id has written already, the two stay apart."""
    person = await people.get_person(tx, NAME, change.old)
    is_taken = await tx.scalar(select(Chat.id).filter_by(channel=NAME, external_id=change.new))
    if person and not is_taken:
        chat = await people.private_chat(tx, person)
        person.external_id = chat.external_id = change.new
        notify(tx, RUNS, chat.key)
        notify(tx, OUTBOX, chat.key)
