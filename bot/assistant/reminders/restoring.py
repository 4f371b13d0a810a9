"""Carries the reminders of a replaced database into an older backup."""

from collections.abc import Sequence

from sqlalchemy import select

from bot.assistant.reminders.table import Reminder
from bot.store import people
from bot.store.database import Tx


async def to_come(tx: Tx) -> Sequence[Reminder]:
    return (await tx.scalars(Reminder.upcoming())).all()


async def carry_over(tx: Tx, newer: Sequence[Reminder]) -> None:
    """Replace the backup's reminders, so that none is lost, comes twice or is set again."""
    for outdated in list(await tx.scalars(select(Reminder))):
        await outdated.remove(tx)
    await tx.flush()
    for each in newer:
        assert each.due_at
        person = await people.find_person(tx, each.person.channel, each.person.external_id)
        person.time_zone, person.name = each.person.time_zone, person.name or each.person.name
        chat = await people.find_chat(tx, each.chat.key, private=each.chat.private)
        chat.language = each.chat.language
        kept = {name: getattr(each, name) for name in ("id", "key", "text", "rule", "created_at")}
        tx.add(reminder := Reminder(person=person, chat=chat, **kept))
        await reminder.come_at(tx, each.due_at)
