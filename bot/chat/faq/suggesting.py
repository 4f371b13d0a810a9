"""Finds the FAQ entry that is closest to a hand-off's question, for an admin to send at a tap."""

from dataclasses import asdict

from sqlalchemy import select

from bot.chat.context import HandlerContext
from bot.chat.faq import drafts
from bot.chat.handoff import answering, handoff_log, handoffs
from bot.locales import joined, t
from bot.media.faq import Entry
from bot.runtime.faq.search import FaqSearch
from bot.runtime.tools.definition import Refused
from bot.store import outbox, people
from bot.store.database import Database, Tx
from bot.store.tables import Handoff

RECOGNISED_LENGTH = 200


async def search_next(db: Database, faq: FaqSearch) -> float | None:
    """Search for one hand-off, outside any transaction. Return 0 if another may be waiting."""
    async with db.read() as tx:
        if not (handoff := await tx.scalar(select(Handoff).where(Handoff.needs_search).limit(1))):
            return None
        chat = await people.get_private_chat(tx, handoff.person)
    entry = await _closest(faq, handoff, chat.language if chat else handoff.person.language)
    async with db.write() as tx:
        current = await tx.get(Handoff, handoff.id)
        if current and current.needs_search and current.log == handoff.log:
            current.needs_search, before = False, current.suggestion
            current.suggestion = asdict(entry) if entry else None
            if current.suggestion != before:
                await handoffs.withdraw_suggestion(tx, current)
                await _offer(tx, current)
    return 0


async def _closest(faq: FaqSearch, handoff: Handoff, language: str) -> Entry | None:
    """Return the best entry if it is likely to fit, unless the customer has had it already."""
    agent, question = faq.agent_of(handoff.faq_folder or ""), handoff_log.main_question(handoff)
    question = drafts.without_call_for_a_person(question)
    found = await faq.find(agent, question, language) if agent and question else None
    if not (found and found.is_likely):
        return None
    if not (found.answer or drafts.is_question(question)):
        return None  # A complaint about trousers is near the size guide too.
    entry = found.suggestions[0]
    sent = (line.text for line in handoff_log.read(handoff) if line.side != "user")
    return None if any(entry.answer[:RECOGNISED_LENGTH] in text for text in sent) else entry


async def _offer(tx: Tx, handoff: Handoff) -> None:
    """Add the suggestion to each admin's latest message about the hand-off."""
    text, buttons = handoffs.suggestion(handoff)
    if text is None:
        return
    messages = await outbox.tagged(tx, handoffs.admins_tag(handoff))
    for chat in await people.admin_chats(tx):
        its = (each for each in messages if each.chat_id == chat.id and not each.file)
        if latest := max(its, key=lambda each: each.id, default=None):
            language = await outbox.card_language(tx, chat)
            keyboard = [*buttons, *outbox.keyboard_of(latest)]
            outbox.edit(latest, joined([latest.text, text], "\n\n"), keyboard, language)
            latest.held_until = None  # No further line of the customer's may join the message.
        else:
            await handoffs.tell_admins(tx, handoff, text, chat, buttons)


async def send(ctx: HandlerContext, number: int, key: str) -> None:
    """Send the customer the suggested entry, if it is still in the FAQ."""
    ctx.require_staff_chat()
    handoff = await handoffs.require(ctx.tx, number)
    entries = await ctx.services.faq.entries(ctx.tx, handoff.faq_folder or "")
    if (entry := next((each for each in entries if each.key == key), None)) is None:
        raise Refused(t("faq.gone"))
    await answering.send(ctx.tx, ctx.person, ctx.chat, handoff.person, entry.text)
