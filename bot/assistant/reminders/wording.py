"""Writes a reminder's time in every language."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from babel import Locale
from babel.dates import format_date, format_skeleton
from babel.units import format_unit

from bot.api import Text, joined
from bot.assistant.reminders.schedule import UTC_ZONE, Repeat, Schedule, in_utc
from bot.assistant.texts import t
from bot.locales import in_each_language
from bot.locales.catalogue import ENGLISH, written_date
from bot.runtime.time_zones import zone_name


def in_full(schedule: Schedule, due_at: datetime, zone: ZoneInfo, now: datetime) -> Text:
    """Return the exact time, how long it is until then, and the repetition."""
    wait = due_at - now
    soon = (
        t("remind.from_now", wait=_wait(wait)) if timedelta() < wait < timedelta(days=1) else None
    )
    first = joined([exactly(due_at, zone), soon], ", ")
    if schedule.repeat is None:
        return first
    rule = _repetition(schedule.repeat)
    if schedule.last is None:
        return t("remind.repeats", rule=rule, first=first)
    last = exactly(in_utc(schedule.last, zone), zone)
    return t("remind.repeats_until", rule=rule, first=first, last=last)


def exactly(moment: datetime, zone: ZoneInfo) -> Text:
    local = moment.astimezone(zone)

    def day(language: str) -> str:
        if language == "fr":  # Babel lacks the "er" of "1er".
            return f"{format_date(local, 'EEEE', language)} {written_date(local.date(), language)}"
        return format_date(local, "EEEE d MMMM y" if language == ENGLISH else "full", language)

    where = "UTC" if zone == UTC_ZONE else t("remind.zone", city=zone_name(zone))
    return t("remind.exactly", day=in_each_language(day), time=f"{local:%H:%M}", zone=where)


def briefly(schedule: Schedule, due_at: datetime, zone: ZoneInfo, now: datetime) -> Text:
    """Return the time for a button or a list."""
    repeats = _repetition(schedule.repeat) if schedule.repeat else None
    last = end(schedule, zone, now) if schedule.last else None
    return joined([_short(due_at, zone, now), repeats, last], " · ")


def end(schedule: Schedule, zone: ZoneInfo, now: datetime) -> Text:
    if schedule.last is None:
        return t("remind.no_end")
    return t("remind.until", last=_short(in_utc(schedule.last, zone), zone, now))


def _short(moment: datetime, zone: ZoneInfo, now: datetime) -> Text:
    local, is_far = moment.astimezone(zone), moment - now > timedelta(days=180)

    def written(language: str) -> str:
        weekday, day = format_skeleton("E", local, locale=language), local.date()
        suffix = " UTC" if zone == UTC_ZONE else ""
        return f"{weekday} {written_date(day, language, year=is_far)}, {local:%H:%M}{suffix}"

    return in_each_language(written)


def _repetition(repeat: Repeat) -> Text:
    def weekdays(language: str) -> str:
        names = Locale(language).days["format"]["wide" if repeat.nth else "abbreviated"]
        return ", ".join(names[each] for each in repeat.weekdays)

    days: Text | None = in_each_language(weekdays) if repeat.weekdays else None
    if repeat.nth:
        days = t(f"remind.nth_{repeat.nth if repeat.nth > 0 else 'last'}", weekday=days)
    elif repeat.day and repeat.unit == "months":
        days = t("remind.last_day") if repeat.day == 31 else t("remind.day", day=repeat.day)
    every = t(f"remind.every_{repeat.unit}", count=repeat.every)
    return joined([every, days and joined(["(", days, ")"], "")], " ")


def _wait(wait: timedelta) -> Text:
    seconds = round(wait.total_seconds())
    hours, minutes = divmod(round(seconds / 60), 60)
    parts = {"hour": hours, "minute": minutes} if seconds >= 55 else {"second": max(seconds, 1)}
    return in_each_language(
        lambda language: " ".join(
            format_unit(count, f"duration-{unit}", locale=language)
            for unit, count in parts.items()
            if count
        )
    )
