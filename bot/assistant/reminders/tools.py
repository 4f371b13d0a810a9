"""The tools that read, set, list and cancel a person's reminders."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from sqlalchemy import Select, func, select

from bot.api import Context, Refused, Text, tool
from bot.assistant.reminders import wording
from bot.assistant.reminders.schedule import Schedule
from bot.assistant.reminders.table import Reminder
from bot.assistant.reminders.understanding import Understood, understand
from bot.assistant.texts import t
from bot.store.database import Tx
from bot.store.tables import Person, Run

MAX_REMINDERS = 50


@dataclass(frozen=True)
class Shown:
    """A reminder, as a workflow shows it."""

    id: int
    text: str
    schedule: Schedule
    when: Text
    is_elsewhere: bool = False
    """The reminder comes in another chat than the one in which it is shown."""


@tool(read_only=True)
def read_reminder(
    ctx: Context,
    request: str,
    answers: list[str],
    at: datetime,
    zone: str | None,
    earlier: Schedule | None,
) -> Understood:
    """Find the time and the text in a request for a reminder."""
    known = ZoneInfo(zone) if zone else None
    return understand(request, answers, at, known, ctx.user.language, earlier)


@tool(read_only=True)
async def read_replied_to(ctx: Context) -> str:
    """Return the words that the request replies to. Of a reminder, these are its own text."""
    async with ctx.read() as tx:
        run = await tx.get_one(Run, ctx.run_id)
        if not (quote := run.quote):
            return ""
        return next((x.text for x in await delivered(tx, run) if x.text in quote), quote)


@tool(read_only=True)
async def check_room_for_reminder(ctx: Context) -> None:
    """Refuse if the user may set no more reminders."""
    async with ctx.read() as tx:
        await _check_room(tx, ctx)


@tool(repeatable=True)
async def set_reminder(ctx: Context, text: str, schedule: Schedule) -> Shown:
    """Set a reminder in this chat."""
    async with ctx.write() as tx:
        if (reminder := await _by_key(tx, ctx.key)) is None:
            await _check_room(tx, ctx)
            run = await tx.get_one(Run, ctx.run_id)
            reminder = Reminder(key=ctx.key, person=run.person, chat=run.chat, text=text)
            await reminder.set(tx, schedule)
        return _shown(ctx, reminder)


@tool(read_only=True)
async def find_reminder(ctx: Context, number: int) -> Shown:
    """Return one of the user's reminders."""
    async with ctx.read() as tx:
        return _shown(ctx, await _own(tx, ctx, number))


@tool(repeatable=True)
async def move_reminder(ctx: Context, number: int, schedule: Schedule) -> Shown:
    """Give one of the user's reminders another time."""
    async with ctx.write() as tx:
        return await _move(tx, ctx, await _own(tx, ctx, number), schedule)


@tool(repeatable=True)
async def postpone_reminder(ctx: Context, number: int, to: Schedule) -> Shown:
    """Have a reminder come again. One that repeats also keeps its own times."""
    async with ctx.write() as tx:
        reminder = await _own(tx, ctx, number)
        if reminder.schedule.repeat and reminder.due_at:
            reminder = await _by_key(tx, reminder.snoozed_key) or Reminder(
                key=reminder.snoozed_key,
                person=reminder.person,
                chat=reminder.chat,
                text=reminder.text,
            )
        return await _move(tx, ctx, reminder, to)


@tool(repeatable=True)
async def delete_reminder(ctx: Context, number: int) -> str:
    """Cancel one of the user's reminders, and return its text."""
    async with ctx.write() as tx:
        reminder = await _own(tx, ctx, number)
        if reminder.due_at is None:
            raise Refused(t("remind.gone"))
        for each in filter(None, [reminder, await _by_key(tx, reminder.snoozed_key)]):
            await each.remove(tx)
        return reminder.text


@tool(repeatable=True)
async def delete_reminders(ctx: Context, numbers: list[int]) -> int:
    """Cancel those of these reminders that are still to come, and return how many they were."""
    async with ctx.write() as tx:
        found = list(await tx.scalars(_to_come(ctx).where(Reminder.id.in_(numbers))))
        for each in found:
            await each.remove(tx)
        return len(found)


@tool(read_only=True)
async def list_reminders(ctx: Context) -> list[Shown]:
    """Return the user's reminders, soonest first. A group sees only those that come there."""
    async with ctx.read() as tx:
        chat = (await tx.get_one(Run, ctx.run_id)).chat
        theirs = _to_come(ctx).order_by(Reminder.due_at, Reminder.id)
        found = await tx.scalars(theirs if chat.private else theirs.filter_by(chat_id=chat.id))
        return [
            Shown(
                each.id,
                each.text,
                each.schedule,
                wording.briefly(each.schedule, each.due_at, each.zone, ctx.now()),
                each.chat_id != chat.id,
            )
            for each in found
            if each.due_at
        ]


@tool(repeatable=True)
async def move_to_time_zone(ctx: Context, key: str) -> int:
    """Change the user's time zone. Return how many reminders keep their time on the new clock."""
    zone, moved = ZoneInfo(key), 0
    async with ctx.write() as tx:
        (await tx.get_one(Person, ctx.user.id)).time_zone = key
        for reminder in list(await tx.scalars(_to_come(ctx))):
            schedule = reminder.schedule
            # A time that has passed on the new clock stays where it was.
            if not schedule.start.tzinfo and (due_at := schedule.next_after(ctx.now(), zone)):
                moved += due_at != reminder.due_at
                await reminder.come_at(tx, due_at)
    return moved


async def delivered(tx: Tx, run: Run) -> Sequence[Reminder]:
    """Return the person's reminders that have come in the run's chat, latest first."""
    theirs = select(Reminder).filter_by(person_id=run.person_id, chat_id=run.chat_id)
    came = theirs.where(Reminder.last_due_at.is_not(None)).order_by(Reminder.last_due_at.desc())
    return (await tx.scalars(came)).all()


def _to_come(ctx: Context) -> Select[Reminder]:
    return Reminder.upcoming().filter_by(person_id=ctx.user.id)


async def _check_room(tx: Tx, ctx: Context) -> None:
    count = await tx.scalar(select(func.count()).select_from(_to_come(ctx).subquery()))
    if (count or 0) >= MAX_REMINDERS:
        raise Refused(t("remind.too_many", limit=MAX_REMINDERS))


async def _by_key(tx: Tx, key: str) -> Reminder | None:
    return await tx.scalar(select(Reminder).filter_by(key=key))


async def _own(tx: Tx, ctx: Context, number: int) -> Reminder:
    reminder = await tx.get(Reminder, number)
    if reminder is None or reminder.person_id != ctx.user.id:
        raise Refused(t("remind.gone"))
    return reminder


async def _move(tx: Tx, ctx: Context, reminder: Reminder, schedule: Schedule) -> Shown:
    if reminder.due_at is None:
        await _check_room(tx, ctx)
    await reminder.set(tx, schedule)
    return _shown(ctx, reminder)


def _shown(ctx: Context, reminder: Reminder) -> Shown:
    schedule, zone = reminder.schedule, reminder.zone
    when = wording.in_full(schedule, reminder.due_at or schedule.first(zone), zone, ctx.now())
    return Shown(reminder.id, reminder.text, schedule, when)
