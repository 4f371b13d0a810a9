"""Offers to save an admin's answer to the FAQ. The answer waits as a draft until they tap."""

import re
from contextlib import suppress
from datetime import timedelta

from sqlalchemy import delete, select

from bot.clock import now
from bot.locales import clipped, t
from bot.runtime.agents.folder import AgentFolder
from bot.runtime.agents.schema import AgentError
from bot.runtime.approvals import cards
from bot.runtime.dialogue import phrases
from bot.runtime.faq.search import questions_in
from bot.store import outbox
from bot.store.database import Tx
from bot.store.outbox import Button, Keyboard
from bot.store.tables import Approval, Person, Run, SavedEntry, Verdict
from bot.store.user_data import ErasureScope

SAVE, EDIT = "faq_save", "faq_edit"
TAG = "faq"
"""A message that shows entries has this tag, because a question may be a customer's words."""
MAX_QUESTION, MAX_ANSWER = 300, 3000
LABEL_LENGTH = 40
LIFETIME = timedelta(days=7)
_IDENTIFIER = r"[\w.+-]+@[\w.-]+\w|#\w+|\+?\d+(?:[ /-]\d{3,})+|\w*\d{4}\w*"
"""This matches an email address, and what may be the number of an order, a parcel or a phone."""


def is_question(text: str) -> bool:
    """Return whether a message asks for something that a FAQ could say. "Hello?" does not."""
    return len(text.split()) > 1 and phrases.is_question(text) and not phrases.is_small_talk(text)


def without_call_for_a_person(message: str) -> str:
    """Leave out a sentence such as "Can I talk to a human?", which no entry should answer."""
    sentences = re.split(r"(?<=[.!?])\s+", message)
    return " ".join(each for each in sentences if not _calls_for_a_person(each))


def _calls_for_a_person(sentence: str) -> bool:
    """A single word of the list is not enough, as in "Can I pay in person?"."""
    calls = (re.escape(phrase) for phrase in t.words("person") if " " in phrase)
    return bool(re.search(rf"(?i)\b(?:{'|'.join(calls)})\b", sentence))


async def offer(
    tx: Tx, admin: Person, folder: str | None, customer: Person, message: str, answer: str
) -> Keyboard:
    """Store an answer to a question as a draft, and return its buttons.

    A draft that looks personal cannot be saved without a look at it.
    """
    message = without_call_for_a_person(message)
    if not (admin.is_admin and folder and is_question(message) and answer.strip()):
        return []
    question = " ".join(questions_in(message).split())
    draft = await add(tx, folder, question=question, answer=answer.strip(), person_id=customer.id)
    fits = len(draft.question) <= MAX_QUESTION and len(draft.answer) <= MAX_ANSWER
    edit = [Button(t("faq.edit_first"), (EDIT, draft.id))]
    if personal_words(draft, customer) or not fits:
        return [edit]
    label = t("faq.save_answer", question=clipped(question, LABEL_LENGTH))
    return [[Button(label, (SAVE, draft.id))], edit]


async def offer_after_request(
    tx: Tx, agents: AgentFolder, admin: Person, approval: Approval, answer: str
) -> Keyboard:
    """Offer to save the answer to a request that was only a question, as about a product."""
    run = await tx.get_one(Run, approval.step.run_id)
    needs_answer = (approval.card["amendment"] or {}).get("required")
    if needs_answer and approval.verdict == Verdict.APPROVED and run.conversation:
        with suppress(AgentError):
            folder = agents.load(run.conversation.agent).documents
            question = next(filter(is_question, reversed(cards.messages_of(approval))), "")
            return await offer(tx, admin, folder, approval.person, question, answer)
    return []


async def add(tx: Tx, folder: str, **values: object) -> SavedEntry:
    """Store a draft, and delete those that nobody has saved in time."""
    unused = SavedEntry.is_draft & (SavedEntry.created_at < now() - LIFETIME)
    await tx.execute(delete(SavedEntry).where(unused))
    tx.add(draft := SavedEntry(folder=folder, **values))
    await tx.flush()
    return draft


def personal_words(draft: SavedEntry, customer: Person) -> list[str]:
    """Return the words of a draft that may be about this customer alone."""
    names = re.findall(r"[^\W\d_]{3,}", f"{customer.name} {customer.username or ''}")
    pattern = "|".join([_IDENTIFIER, *(rf"\b{name}\b" for name in names)])
    text = f"{draft.question[:MAX_QUESTION]}\n{draft.answer[:MAX_ANSWER]}"
    return [*dict.fromkeys(re.findall(pattern, text, re.IGNORECASE))]


async def erase(tx: Tx, scope: ErasureScope) -> list[str]:
    """Delete the drafts in scope.

    /forget also takes a person's questions off the saved entries. Return those questions.
    """
    covered = scope.covers(SavedEntry.person_id, SavedEntry.created_at)
    await tx.execute(delete(SavedEntry).where(covered, SavedEntry.is_draft))
    entries = list(await tx.scalars(select(SavedEntry).where(covered))) if scope.person_id else []
    questions = [entry.question for entry in entries if entry.question]
    for entry in entries:
        entry.question, entry.person_id = "", None
    for message in await outbox.tagged(tx, TAG) if entries else ():
        message.admins_only = False  # Edit a former admin's copy too.
        outbox.edit(message, t("forget.erased"))
    return questions
