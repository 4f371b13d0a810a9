"""Commits what a webhook has brought. Meta repeats webhooks, so each step is safe to repeat."""

import asyncio
import re
from datetime import timedelta
from functools import partial

from sqlalchemy import select

from bot.channels.formatting.markdown import render
from bot.channels.whatsapp import NAME, window
from bot.channels.whatsapp.client import TEMPORARY, WINDOW_CLOSED
from bot.channels.whatsapp.updates import Batch, Failure, NewId
from bot.chat.alerts import undelivered
from bot.chat.events import Event, MessageReceived
from bot.chat.transport import deliveries
from bot.chat.transport.mailbox import Mailbox
from bot.locales import languages, quoted, t
from bot.store import people
from bot.store.chat_key import ChatKey
from bot.store.database import Database, Tx
from bot.store.notifications import OUTBOX, RUNS, notify
from bot.store.tables import Chat, Incoming, Outgoing

POLL_SECONDS = 0.1
RESEND_WAITS = [timedelta(seconds=each) for each in (10, 60, 300, 1800)]
"""A message that Meta returns for a passing reason is sent again after each of these."""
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
                event = _greeted(event) if is_first else await _with_quote(tx, event)
                await self._mailbox.record_events(tx, [event])
            window.reopen(chat)

    async def _report(self, failure: Failure) -> None:
        async with self._db.read() as tx:
            if not await _is_new(tx, failure.key):
                return
        chat = await self._chat_of(failure)
        await self._db.write_with_retry(partial(_record_failure, failure=failure, chat=chat))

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


async def _record_failure(tx: Tx, failure: Failure, chat: ChatKey | None) -> None:
    if not await _is_new(tx, failure.key):
        return
    _remember(tx, failure.key, chat or ChatKey(NAME, failure.user_id))
    rows = await deliveries.sent_as(tx, chat, failure.message_id) if chat else ()
    # A template has no row, and a row has only its last part's id. If the window has closed, that
    # last part fails too, and the whole message is sent again.
    if not rows and failure.code != WINDOW_CLOSED:
        await _alert(tx, failure)
    for row in rows:
        if failure.code == WINDOW_CLOSED:
            await window.close(tx, row.chat.key, as_of=failure.at + _ROUNDING)
            await deliveries.resend_after(tx, row, timedelta())
        elif failure.code in TEMPORARY and (wait := await _next_wait(tx, row)):
            await deliveries.resend_after(tx, row, wait)
        else:
            await undelivered.report(tx, row.id, "message", failure.reason)


async def _next_wait(tx: Tx, row: Outgoing) -> timedelta | None:
    """Count a further attempt at a message, and return its wait. Return None after the last."""
    for attempt, wait in enumerate(RESEND_WAITS):
        if await _is_new(tx, key := f"{NAME}:resent:{row.id}:{attempt}"):
            _remember(tx, key, row.chat.key)
            return wait
    return None


async def _with_quote(tx: Tx, event: Event) -> Event:
    """Add the text of the shop's message that this one replies to. Meta gives only its id."""
    if not (isinstance(event, MessageReceived) and event.reply_to):
        return event
    rows = await deliveries.sent_as(tx, event.chat_key, event.reply_to)
    quote = "\n\n".join(render(x.text).text if x.markdown else x.text for x in rows).strip()
    return event.model_copy(update={"quote": quote or None})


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
