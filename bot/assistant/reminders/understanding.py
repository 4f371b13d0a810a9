"""Turns a request, and the answers to the bot's questions, into reminders to choose from."""

from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Literal
from zoneinfo import ZoneInfo

from bot.assistant.reminders import placing
from bot.assistant.reminders.reading import Reading, read
from bot.assistant.reminders.schedule import UTC_ZONE, Repeat, Schedule
from bot.assistant.reminders.when import Clock, Date, End, When


@dataclass(frozen=True)
class Option:
    schedule: Schedule
    text: str


@dataclass(frozen=True)
class Understood:
    text: str
    options: list[Option] = field(default_factory=list)
    gap: placing.Gap | Literal["zone", "no_time"] | None = None
    """What is missing or wrong, if there is no option. `Dialogue` asks about it."""
    is_sure: bool = True
    """If this is false, the bot asks even about a single option."""
    kind: str | None = None
    """This is "wake" or "timer" for a request that needs no text."""
    part: str | None = None
    """The part of the day, such as "evening", from which the bot suggests times."""


def understand(
    request: str,
    answers: list[str],
    moment: datetime,
    zone: ZoneInfo | None,
    language: str,
    earlier: Schedule | None = None,
) -> Understood:
    """Read the request, and let each answer correct it.

    `earlier` is the time of an existing reminder that the answers change.
    """
    readings = read(request, language)
    if earlier:
        when = _as_said(earlier, moment, zone or UTC_ZONE)
        readings = [Reading(replace(when, end=_end_as_said(earlier, zone)), "")]
    for n, answer in enumerate(answers, 1):
        first = readings[0]
        said = read(answer, language, first.when.repeat)[0]
        if said.when != When():
            when = first.when.corrected_by(_as_day(said.when, first.when))
            # An answer does not explain the "except Sunday" of a repetition that it keeps.
            explains = said.when.repeat or said.when.end or not when.repeat
            is_sure = said.is_sure and bool(first.is_sure or explains)
            readings = [Reading(when, first.text, is_sure, said.has_several_times, first.kind)]
        elif n == len(answers):
            return Understood(first.text, gap="no_time", kind=first.kind)
    first = readings[0]
    result = Understood(first.text, is_sure=first.is_sure, kind=first.kind, part=first.when.part)
    if first.has_several_times:
        return replace(result, gap="several")
    if zone is None and any(each.when.needs_zone for each in readings):
        return replace(result, gap="zone")
    options: dict[Schedule, Option] = {}
    gaps = []
    for each in readings:
        when = each.when
        if each.kind == "wake" and when.clock and not when.part:
            when = replace(when, part="morning")
        try:
            for schedule in placing.schedules(when, moment, zone or UTC_ZONE):
                options.setdefault(schedule, Option(schedule, each.text))
        except placing.Unclear as unclear:
            gaps.append(unclear.gap)
    if not options:
        return replace(result, gap=gaps[0])
    return replace(result, options=list(options.values()), is_sure=first.is_sure and not gaps)


def _as_day(answer: When, asked: When) -> When:
    """A bare number is an hour, unless the bot has asked for the day of a monthly reminder."""
    lacks_day = asked.repeat and asked.repeat.unit == "months" and not asked.has_day
    if lacks_day and answer.clock and answer == When(clock=answer.clock._replace(minutes=0)):
        return When(dates=(Date(answer.clock.hour),))
    return answer


def _end_as_said(schedule: Schedule, zone: ZoneInfo | None) -> End | None:
    if (last := schedule.last) is None:
        return None
    clock = None
    if last.tzinfo:
        last = last.astimezone(zone or UTC_ZONE)
        clock = Clock(last.hour, last.minute)
    return End(until=When(dates=(Date(last.day, last.month, last.year),), clock=clock))


def _as_said(schedule: Schedule, moment: datetime, zone: ZoneInfo) -> When:
    """Return a schedule as a person would say it, so that an answer can change a part of it."""
    repeat = schedule.repeat
    if schedule.start.tzinfo:
        return When(repeat=repeat)
    due = (schedule.next_after(moment, zone) or moment).astimezone(zone)
    when = When(clock=Clock(schedule.start.hour, schedule.start.minute), repeat=repeat)
    if repeat and repeat.weekdays:
        return replace(when, weekdays=repeat.weekdays, nth=repeat.nth)
    if repeat and repeat.day:
        return replace(
            when, dates=(Date(repeat.day, due.month if repeat.unit == "years" else None),)
        )
    if repeat == Repeat("days"):
        return when
    return replace(when, dates=(Date(due.day, due.month, due.year),))
