"""Sends a reminder when its timer fires, and sets the timer for its next time."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bot.api import Button, Text, joined, quoted
from bot.assistant.reminders import wording
from bot.assistant.reminders.table import DUE_TIMER, MAX_LENGTH, Reminder
from bot.assistant.reminders.workflows import cancel_reminder, snooze_reminder
from bot.assistant.texts import t
from bot.chat import chat_language
from bot.clock import now
from bot.runtime import timers
from bot.store import outbox
from bot.store.database import Tx
from bot.store.tables import Person, Role

LATE_TIMER = "reminder_late"
LATE = timedelta(minutes=2)
KEPT_FOR_SNOOZING = timedelta(days=7)


@dataclass(frozen=True)
class Delivery:
    open_access: bool
    started_at: datetime
    """A reminder that was due before this time was missed while the bot was off."""

    @property
    def timer_handlers(self) -> dict[str, timers.Handler]:
        return {DUE_TIMER: self._fire, LATE_TIMER: _mark_if_unsent}

    async def _fire(self, tx: Tx, reminder_id: int) -> None:
        if (reminder := await tx.get(Reminder, reminder_id)) is None:
            return
        if (due_at := reminder.due_at) is None:
            await outbox.edit_tagged(tx, reminder.tag)
            await tx.delete(reminder)
            return
        reminder.last_due_at, reminder.due_at = due_at, None
        # Counting from now skips the other times that passed while the bot was off.
        schedule = reminder.schedule
        if schedule.repeat and (following := schedule.next_after(now(), reminder.zone)):
            await reminder.come_at(tx, following)
        else:
            await timers.schedule(tx, DUE_TIMER, reminder.id, now() + KEPT_FOR_SNOOZING)
        if self._has_access(reminder.person):
            await _send(tx, reminder, is_late=due_at < max(self.started_at, now() - LATE))

    def _has_access(self, person: Person) -> bool:
        is_let_in = self.open_access and person.role != Role.BLOCKED
        return is_let_in or person.is_staff or person.role == Role.MEMBER


async def _send(tx: Tx, reminder: Reminder, *, is_late: bool) -> None:
    for earlier in await outbox.tagged(tx, reminder.tag):
        outbox.edit(earlier)
        # Only the latest time waits for a chat that cannot be reached.
        earlier.deleted = earlier.remote_id is None
    outbox.send(
        tx,
        reminder.chat,
        _text(reminder, is_late=is_late),
        _buttons(reminder),
        tag=reminder.tag,
        data_subject=reminder.person_id,
        language=await chat_language.for_person(tx, reminder.chat, reminder.person),
    )
    if not is_late:
        await timers.schedule(tx, LATE_TIMER, reminder.id, now() + LATE)


async def _mark_if_unsent(tx: Tx, reminder_id: int) -> None:
    """Say in a message that still waits for its channel that it comes late."""
    if reminder := await tx.get(Reminder, reminder_id):
        for message in await outbox.tagged(tx, reminder.tag):
            if message.pending and message.remote_id is None:
                language = await chat_language.for_person(tx, reminder.chat, reminder.person)
                outbox.edit(message, _text(reminder, is_late=True), _buttons(reminder), language)


def _text(reminder: Reminder, *, is_late: bool) -> Text:
    assert reminder.last_due_at
    person = reminder.person
    if reminder.chat.private:
        text = t("remind.due", words=reminder.text)
    else:  # Others read this, so the words must not pass for the bot's own.
        who = f"@{person.username}" if person.username else quoted(person.name, 64)
        text = t("remind.due_in_group", who=who, words=quoted(reminder.text, MAX_LENGTH))
    late = t("remind.late", when=wording.exactly(reminder.last_due_at, reminder.zone))
    return joined([text, late if is_late else None], "\n\n")


def _buttons(reminder: Reminder) -> outbox.Keyboard:
    def snooze(label: Text, minutes: int) -> Button:
        return Button(label, snooze_reminder, f"{reminder.id} {minutes}")

    buttons = [
        snooze(t("remind.snooze_minutes"), 10),
        snooze(t("remind.snooze_hour"), 60),
        Button(t("remind.stop"), cancel_reminder, str(reminder.id))
        if reminder.due_at
        else snooze(t("remind.snooze_day"), 24 * 60),
    ]
    return [[each.only_for(reminder.person_id)] for each in buttons]
