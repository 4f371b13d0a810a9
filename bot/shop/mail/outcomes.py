"""What follows when an email has been sent, or never will be."""

from sqlalchemy import select

from bot.clock import now
from bot.locales import Text, joined, quoted
from bot.shop.mail.table import Email, Kind, State
from bot.shop.refunds import ledger
from bot.shop.tables import Refund, VerificationAttempt
from bot.shop.texts import t
from bot.store import outbox, people
from bot.store.database import Tx
from bot.store.tables import Person


async def record(tx: Tx, email: Email) -> None:
    """A code lasts from the time at which it is sent, and an unsent code costs no attempt."""
    if email.kind == Kind.CODE and (attempt := await tx.get(VerificationAttempt, email.key)):
        if email.state == State.SENT:
            attempt.at = now()
        else:
            await tx.delete(attempt)


async def report(tx: Tx, email: Email) -> None:
    """Tell the people concerned of an outcome for which no tool was waiting."""
    person, sent = await tx.get_one(Person, email.person_id), email.state == State.SENT
    if email.kind == Kind.CODE:
        text = t("whose.code_late" if sent else "whose.code_unsent")
        outbox.send(tx, await people.private_chat(tx, person), text)
    elif email.kind == Kind.APPROVED:
        outbox.send(tx, await people.private_chat(tx, person), _outcome(email))
        await people.tell_admins(tx, _for_admins(email), data_subject=person.id)
    elif not sent:
        if refund := await tx.scalar(select(Refund).filter_by(key=email.key)):
            ledger.record_event(refund, "receipt", note=f"The receipt was not sent. {email.cause}")
        await people.tell_admins(tx, _for_admins(email), data_subject=person.id)


def _outcome(email: Email) -> Text:
    return t(f"mail.{email.state}", to=quoted(email.recipient), subject=quoted(email.subject))


def _for_admins(email: Email) -> Text:
    return joined([_outcome(email), None if email.state == State.SENT else email.cause or None])
