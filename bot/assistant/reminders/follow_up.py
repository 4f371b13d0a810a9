"""Applies words such as "make it 20 minutes", "cancel that" or "snooze" to the latest reminder."""

import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from bot.api import Context, Flow, Offer, Refused, Text, quoted, tool, workflow
from bot.assistant.reminders import tools
from bot.assistant.reminders.asking import Dialogue
from bot.assistant.reminders.reading import read
from bot.assistant.reminders.table import Reminder
from bot.assistant.reminders.when import When
from bot.assistant.reminders.workflows import confirmed
from bot.assistant.texts import t
from bot.assistant.wishes import WORDS, mentions
from bot.locales import t as common
from bot.locales.catalogue import ENGLISH
from bot.runtime import steps
from bot.runtime.dialogue import said
from bot.runtime.triggers import Recogniser, own_words
from bot.store.database import Tx
from bot.store.tables import Run, StepState

MAX_LENGTH = 80
SNOOZE = "in 10 minutes"
RECENT = timedelta(hours=1)
"""After this long, "never mind" no longer refers to a reminder, though it was the last subject."""
_Kind = Literal["cancel", "snooze", "change"]
_KINDS: dict[str, _Kind] = {
    "cancel_it": "cancel",
    "snooze_it": "snooze",
    "again_it": "snooze",
    "change_it": "change",
}
"""The kind of wish that each of the catalogues' word lists stands for."""
_SETTERS = {x.name for x in (tools.set_reminder, tools.move_reminder, tools.postpone_reminder)}


@dataclass(frozen=True)
class _Wish:
    kind: _Kind
    time: str = ""


@workflow(private=False, steps=80)
def amend_reminder(flow: Flow) -> Text | Offer:
    wish, number = _wish(flow.goal), flow.call(find_latest_reminder)
    assert wish
    if wish.kind == "cancel":
        return t("remind.cancelled", words=quoted(flow.call(tools.delete_reminder, number=number)))
    reminder = flow.call(tools.find_reminder, number=number)
    if wish.kind == "snooze":
        chosen = Dialogue(flow, wish.time or SNOOZE, text=reminder.text).settle()
        return confirmed(flow.call(tools.postpone_reminder, number=number, to=chosen.schedule))
    chosen = Dialogue(flow, wish.time, earlier=reminder.schedule).settle()
    return confirmed(flow.call(tools.move_reminder, number=number, schedule=chosen.schedule))


@tool(read_only=True)
async def find_latest_reminder(ctx: Context) -> int:
    """Return the number of the reminder that the user's message is about."""
    async with ctx.read() as tx:
        if (reminder := await _reminder_meant(tx, await tx.get_one(Run, ctx.run_id))) is None:
            raise Refused(t("remind.gone"))
        return reminder.id


def _wish(message: str) -> _Wish | None:
    """Return what a message asks, if it has nothing but a time and the words that ask."""
    if len(message) > MAX_LENGTH:
        return None
    words = own_words(message)
    if not (name := next((x for x in _KINDS if mentions(x, words)), None)):
        return None
    idle = "|".join([*map(WORDS.any_word, (name, "change_it", "aside")), common.any_word("thanks")])
    rest = re.sub(rf"(?i)(?<!\w)(?:{idle})(?!\w)", "", words).strip(" ,.!?")
    if not rest:
        return _Wish(_KINDS[name]) if name in ("cancel_it", "snooze_it") else None
    reading = read(rest, ENGLISH)[0]
    is_time = reading.when != When() and not reading.text
    return _Wish(_KINDS[name], rest) if is_time and name != "cancel_it" else None


async def _reminder_meant(tx: Tx, run: Run) -> Reminder | None:
    """Only a reminder that has come is snoozed, and only one that was just confirmed is changed."""
    if (wish := _wish(run.input_text)) is None:  # An owner's own phrase has matched.
        return None
    last, since = await said.last_step(tx, run), run.created_at - RECENT
    if wish.kind == "snooze":
        came = await tools.delivered(tx, run)
        if run.quote:
            return next((x for x in came if x.text in run.quote), None)
        since = min(since, last.run.created_at) if last else since
        return next((x for x in came if x.last_due_at and x.last_due_at > since), None)
    if last is None or last.run.created_at < since:
        return None
    for step, call in steps.calls(last.run):
        if call.builtin and call.name in _SETTERS and step.state == StepState.OK:
            reminder = await tx.scalar(Reminder.upcoming().filter_by(id=step.result["id"]))
            is_about_another = reminder and run.quote and reminder.text not in run.quote
            return None if is_about_another else reminder
    return None


async def _has_subject(tx: Tx, run: Run) -> bool:
    return await _reminder_meant(tx, run) is not None


FOLLOW_UP = Recogniser(amend_reminder.name, lambda words: bool(_wish(words)), applies=_has_subject)
