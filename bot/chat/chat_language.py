"""Decides the language in which the bot writes to a chat.

A person's own language is their phone's, or the one that they chose. Their cards and menus are in
that language, and a chat starts in it. A chat then follows each message that is clearly in another
language, unless its writer has chosen one.
"""

import asyncio

from sqlalchemy import select

from bot.locales import language_of, languages
from bot.locales.detection import language_of_request, language_to_answer_in, own_words
from bot.runtime import lifecycle, run_questions
from bot.store import people
from bot.store.database import Tx
from bot.store.tables import Chat, Person, Run

_EARLIER_MESSAGES = 5


async def detected(*messages: str) -> str | None:
    """Return the language of the first of these messages that is clearly in one."""
    for message in messages:
        if own_words(message):
            language = await asyncio.to_thread(language_to_answer_in, message)
        else:
            language = language_of_request(message)
        if language:
            return language
    return None


async def follow_phone(tx: Tx, person: Person, tag: str | None) -> None:
    """Take a changed phone's language. A chat that has left the old language stays as it is."""
    if tag and not person.chose_language and (new := language_of(tag)) != person.language:
        if (chat := await people.get_private_chat(tx, person)) and chat.language == person.language:
            chat.language = new
        person.language = new


async def follow_writer(tx: Tx, chat: Chat, person: Person, written: str | None) -> None:
    """Set the chat's language for an event. `written` is the language detected in its text."""
    is_fixed = person.chose_language or chat.is_admin_group
    if written and not is_fixed and not await _is_only_an_answer(tx, chat, person, written):
        chat.assign(language=written)
    else:
        chat.assign(language=await for_person(tx, chat, person))


async def for_person(tx: Tx, chat: Chat, person: Person) -> str:
    """Return the language in which to address this person in this chat."""
    if person.chose_language or chat.is_admin_group:
        return person.language
    if chat.private:  # The owner may have removed the chat's language.
        return chat.language if chat.language in languages() else person.language
    # A group's language is its last writer's, who may have been someone else.
    theirs = select(Run.input_text).filter_by(chat_id=chat.id, person_id=person.id)
    earlier = await tx.scalars(theirs.order_by(Run.id.desc()).limit(_EARLIER_MESSAGES))
    return await detected(*earlier) or person.language


async def _is_only_an_answer(tx: Tx, chat: Chat, person: Person, written: str) -> bool:
    """Return whether the message answers a question, and says nothing of the person's language.

    An admin writes to a customer in the customer's language. A customer who began in one language
    may give an address or a product's name in another.
    """
    if written == chat.language:
        return False
    asking = await run_questions.open_questions(tx, chat.id, person.id)
    began_in = await detected(*(run.input_text for run in asking))
    return began_in == chat.language or any(map(lifecycle.is_prompt, asking))
