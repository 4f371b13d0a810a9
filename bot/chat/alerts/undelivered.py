"""Tells people what a channel could not deliver."""

from collections.abc import Collection
from datetime import timedelta

from sqlalchemy import delete, select

from bot.chat.transport.channel import Loss
from bot.clock import now
from bot.locales import Text, languages, localize, quoted, t
from bot.store import outbox, people, receipts
from bot.store.database import Tx
from bot.store.tables import Approval, Outgoing, Person

TAG = "undelivered"
REPEAT_AFTER = timedelta(hours=1)


async def report(tx: Tx, message_id: int, loss: Loss, reason: str) -> None:
    """Tell the chat and the admins what is missing. A refused report causes no further report."""
    row = await tx.get(Outgoing, message_id)
    if row is None or row.tag == TAG:
        return
    chat, what, why = row.chat, t(f"undelivered.{loss}"), quoted(reason, 200)
    if chat.id in await people.admin_chat_ids(tx):
        own = t("undelivered.to_admin", what=what, reason=why)
        if not await outbox.is_pending(tx, chat, own):
            outbox.send(tx, chat, own, tag=TAG, admins_only=True)
    elif not await outbox.is_pending(tx, chat, notice := t("undelivered.to_user", what=what)):
        outbox.send(tx, chat, notice, tag=TAG)
    person = await people.get_person(tx, chat.channel, chat.external_id) if chat.private else None
    who = people.named(person) if person else t("undelivered.chat", id=chat.external_id)
    text = t("undelivered.alert", what=what, who=who, reason=why)
    told = chat.id, await receipts.failed(tx, row, what, reason)
    await alert(tx, text, data_subject=person.id if person else None, told=told)
    if loss in ("file", "message"):
        await _tell_files_sender(tx, row)


async def _tell_files_sender(tx: Tx, row: Outgoing) -> None:
    """If the admins did not get a customer's file, tell that customer."""
    if row.admins_only and row.file and row.file.get("ref") and row.person_id:
        chat = await people.private_chat(tx, await tx.get_one(Person, row.person_id))
        if not await outbox.is_pending(tx, chat, notice := t("undelivered.your_file")):
            outbox.send(tx, chat, notice, tag=TAG)


async def check_decision(tx: Tx, approval_id: int) -> None:
    """Tell an admin if their decision cannot reach its user. This handles `DELIVERY_TIMER`."""
    approval = await tx.get(Approval, approval_id)
    if approval is None or approval.decider is None:
        return
    if (chat := await people.get_private_chat(tx, approval.person)) and chat.unreachable:
        who = people.named(approval.person)
        if why := receipts.window_advice(chat):
            text = t("whatsapp.decision", who=who, id=approval.id, why=why)
        else:
            text = t("undelivered.decision", who=who, id=approval.id)
        theirs = await people.private_chat(tx, approval.decider)
        await people.tell_admins(tx, text, chat=theirs, data_subject=approval.person_id)


async def alert(
    tx: Tx, text: Text, *, data_subject: int | None = None, told: Collection[int | None] = ()
) -> None:
    """Tell the admins, unless they were told the same within the last hour.

    The chats whose ids are in `told` know already.
    """
    old = Outgoing.created_at < now() - REPEAT_AFTER
    await tx.execute(delete(Outgoing).where(Outgoing.tag == TAG, old, ~Outgoing.pending))
    same = Outgoing.text.in_([localize(text, language) for language in languages()])
    if await tx.scalar(select(Outgoing.id).where(Outgoing.tag == TAG, same).limit(1)):
        return
    for chat in await people.admin_chats(tx):
        if chat.id not in told:
            await people.tell_admins(tx, text, tag=TAG, chat=chat, data_subject=data_subject)
