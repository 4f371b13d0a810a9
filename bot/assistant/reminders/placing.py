"""Places what was said about a time in the calendar. Several results mean that the bot must ask."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, date, datetime, time, timedelta
from typing import Literal
from zoneinfo import ZoneInfo

from dateutil.relativedelta import relativedelta

from bot.assistant.reminders.schedule import Repeat, Schedule, in_utc, length
from bot.assistant.reminders.when import Clock, Date, End, When

MIN_REPEAT_MINUTES = 10
MAX_YEARS = 5
NIGHT_ENDS = 4
"""Before this hour, "tomorrow" may mean the day that has just begun."""

Gap = Literal[
    "when", "day", "time", "past", "no_such_time", "too_often", "too_far", "end", "several"
]
_ENDS_NEXT_DAY = {"evening": 4, "night": 6}
_DAY, _SECOND = timedelta(days=1), timedelta(seconds=1)


class Unclear(Exception):
    def __init__(self, gap: Gap) -> None:
        self.gap = gap


def schedules(when: When, moment: datetime, zone: ZoneInfo) -> list[Schedule]:
    """Return what can be meant at this moment, earliest first, or raise `Unclear`."""
    now, repeat = moment.astimezone(zone), when.repeat
    if when == When():
        raise Unclear("when")
    if repeat and repeat.is_fixed_interval and repeat.step < timedelta(minutes=MIN_REPEAT_MINUTES):
        raise Unclear("too_often")
    latest = moment + relativedelta(years=MAX_YEARS, days=1)
    try:
        if repeat and moment + length(repeat.every, repeat.unit) > latest:
            raise Unclear("too_far")
        found = _on_the_clock(when, now, zone) if when.is_on_the_clock else _from_now(when, now)
        if not (ahead := {each for each in found if each.first(zone) > moment}):
            raise Unclear("past")
        if when.end and not (
            ahead := {x for each in ahead for x in _ended(each, when.end, now, zone)}
        ):
            raise Unclear("end")
    except (OverflowError, ValueError):  # The year has more than four digits.
        raise Unclear("too_far") from None
    if any(in_utc(each.last or each.start, zone) > latest for each in ahead):
        raise Unclear("too_far")
    return sorted(ahead, key=lambda each: (each.first(zone), each.last))


def _ended(schedule: Schedule, end: End, now: datetime, zone: ZoneInfo) -> list[Schedule]:
    """Return the schedule with each end that can be meant, and that leaves it a time to come."""
    if end.times:
        return [schedule.ending_after(end.times)]
    first = schedule.first(zone).astimezone(zone)
    if end.after is not None:
        limits = [in_utc(schedule.start + end.after, zone) - _SECOND]
    else:
        assert end.until
        limits = [in_utc(each, zone) for each in _limits(end.until, first, now)]
    return [schedule.ending_by(each, zone) for each in limits if each >= first]


def _limits(until: When, first: datetime, now: datetime) -> list[datetime]:
    """Return the times that "until" can mean. "Friday" and "6pm" are those after the first time."""
    if until.nth == -1 and not until.weekdays:
        month = until.dates[0].month if until.dates else None
        day = first.date() + relativedelta(month=month, day=31)
        days = [day if day >= first.date() else day + relativedelta(years=1, day=31)]
    elif until.has_day and until.nth is None:
        is_from_now = until.says_next or not (until.weekdays or until.dates)
        days = [each[-1] for each in _days(until, now if is_from_now else first, None)]
        days = days if until.says_next or until.dates else days[:1]
    else:
        days = [first.date(), first.date() + _DAY] if until.clock else []
    if until.clock is None:
        return [datetime.combine(day, time.max) for day in days]
    hours = _times(until, until.clock._replace(suggests_morning=False), _DAY, now)
    limits = [datetime.combine(day, time()) + hour for day in days for hour in hours]
    return limits if until.has_day else [x for x in limits if x >= first.replace(tzinfo=None)][:1]


def _from_now(when: When, now: datetime) -> list[Schedule]:
    if when.delay is None:
        assert when.repeat
        return [Schedule(now.astimezone(UTC) + when.repeat.step, when.repeat)]
    # Hours are time that passes. Whole days keep the time of day when the clocks change.
    start = (now.astimezone(UTC) if when.is_countdown else now) + when.delay
    return [Schedule(start.astimezone(UTC), when.repeat)]


def _on_the_clock(when: When, now: datetime, zone: ZoneInfo) -> Iterator[Schedule]:
    repeat = _with_days(when)
    alternatives = _days(when, now, repeat)
    if when.clock is None:
        raise Unclear("time")
    for days in alternatives:
        for since_midnight in _times(when, when.clock, days[0] - now.date(), now):
            starts = [datetime.combine(day, time()) + since_midnight for day in days]
            start = next((x for x in starts if Schedule(x).first(zone) > now), starts[-1])
            if repeat is None:
                yield Schedule(start)
            elif repeat.is_fixed_interval:
                yield Schedule(Schedule(start).first(zone), repeat)
            else:  # "Every Monday at midnight" comes when Tuesday begins.
                shift = since_midnight.days if repeat.unit == "weeks" else 0
                weekdays = tuple(sorted((each + shift) % 7 for each in repeat.weekdays))
                rule = replace(repeat, weekdays=weekdays)
                first = Schedule(start, replace(rule, every=1)).next_on_clock(now, zone)
                yield Schedule(first, rule if when.repeat else None)


def _with_days(when: When) -> Repeat | None:
    """Return the repetition with its days. "The last Friday of the month" has one to find it by."""
    repeat = when.repeat
    if when.nth is not None:
        if not (1 <= when.nth <= 4 or when.nth == -1):
            raise Unclear("no_such_time")
        monthly = Repeat("months", repeat.every if repeat else 1, when.weekdays)
        return replace(monthly, nth=when.nth) if when.weekdays else replace(monthly, day=31)
    if repeat is None or repeat.is_fixed_interval or repeat.unit == "days":
        return repeat
    if repeat.unit == "weeks" and when.weekdays:
        return replace(repeat, weekdays=when.weekdays)
    if repeat.unit == "weeks" and when.has_day:
        return repeat
    if len(when.dates) != 1 or (repeat.unit == "years" and when.dates[0].month is None):
        raise Unclear("day")
    return replace(repeat, day=when.dates[0].day)


def _days(when: When, now: datetime, repeat: Repeat | None) -> list[list[date]]:
    """Return the alternatives. Of each one's days, the first that is still ahead is meant."""
    today = now.date()
    soonest = [today - _DAY, today, today + _DAY]
    if when.delay is not None:
        return [[_after_delay(when, today + when.delay)]]
    if when.dates:
        if repeat and repeat.unit == "months" and when.dates[0].month is None:
            _coming(when.dates[0], today)  # This refuses the 32nd.
            return [soonest]
        days = [_coming(each, today) for each in when.dates]
        days = [x for x in days if repeat or not when.weekdays or x.weekday() in when.weekdays]
        if not days:
            raise Unclear("no_such_time")
        return [[day] for day in days]
    if when.days_ahead is not None:
        day, is_night = today + when.days_ahead * _DAY, now.hour < NIGHT_ENDS
        if is_night and when.days_ahead == 0 and when.part == "night":
            return [soonest]
        return [[day - _DAY], [day]] if is_night and when.days_ahead > 0 else [[day]]
    if when.weekdays and not (repeat and repeat.weekdays):
        return [[day] for day in _weekday(when, today)]
    return [soonest]


def _after_delay(when: When, day: date) -> date:
    if when.weekdays:
        return day + (when.weekdays[0] - day.weekday()) * _DAY
    if when.dates:
        named = when.dates[0]
        return _coming(Date(named.day, named.month or day.month, day.year), day)
    if when.needs_day:
        raise Unclear("day")
    return day + (when.days_ahead or 0) * _DAY


def _weekday(when: When, today: date) -> list[date]:
    """People disagree about "next Friday" if Friday is still to come in this week."""
    ahead = (when.weekdays[0] - today.weekday()) % 7
    coming, following = today + ahead * _DAY, today + (ahead + 7) * _DAY
    if ahead == 0:
        return [following] if when.says_next else [coming, following]
    is_near = ahead == 1 or when.weekdays[0] > today.weekday()
    return [coming, following] if when.says_next and is_near else [coming]


def _coming(named: Date, today: date) -> date:
    """Return the first such date from today on. The 29th of February may be years away."""
    months = [today.replace(day=1) + relativedelta(months=n) for n in range(12 * MAX_YEARS)]
    for month in months:
        with suppress(ValueError):
            day = date(
                named.year or month.year,
                month.month if named.month is None else named.month,
                named.day,
            )
            if named.year or day >= today:
                return day
    raise Unclear("no_such_time")


def _times(when: When, clock: Clock, ahead: timedelta, now: datetime) -> list[timedelta]:
    """Return the times since midnight that can be meant. The night runs on past 24 hours."""
    hour, part = clock.hour, when.part
    if hour > 24 or clock.minutes >= 60:
        raise Unclear("no_such_time")
    if part in _ENDS_NEXT_DAY and hour % 12 < _ENDS_NEXT_DAY[part] and hour <= 12:
        is_either_night = hour != 12 and when.has_day and when.days_ahead != 0
        hours = [hour % 12 + 24, *([hour] if is_either_night else [])]
    elif clock.is_exact or hour == 12:
        hours = [hour]
    elif part:
        hours = [hour if part == "morning" else hour + 12]
    else:
        is_ahead = ahead.days > 0 or bool(when.repeat) or now.hour < hour
        hours = [hour] if clock.suggests_morning and is_ahead else [hour, hour + 12]
    return [timedelta(hours=each, minutes=clock.minutes) for each in hours]
