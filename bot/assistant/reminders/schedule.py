"""When a reminder comes, once or again and again."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any
from zoneinfo import ZoneInfo

from dateutil import rrule
from dateutil.relativedelta import relativedelta

_FREQUENCIES: dict[str, Any] = {
    "days": rrule.DAILY,
    "weeks": rrule.WEEKLY,
    "months": rrule.MONTHLY,
    "years": rrule.YEARLY,
}
SHORTEST_MONTH = 28
UTC_ZONE = ZoneInfo("UTC")


@dataclass(frozen=True)
class Repeat:
    unit: str
    every: int = 1
    weekdays: tuple[int, ...] = ()
    """Monday is 0."""
    day: int | None = None
    """The day of the month. A month that is too short for it has its last day instead."""
    nth: int | None = None
    """The place of the weekday in its month. The last one is -1."""

    @property
    def is_fixed_interval(self) -> bool:
        """Return whether the unit is hours or less, so that a change of the clocks is ignored."""
        return self.unit not in _FREQUENCIES

    @property
    def step(self) -> timedelta:
        return timedelta(**{self.unit: self.every})


@dataclass(frozen=True)
class Schedule:
    start: datetime
    """The first time. Without a zone, it is a time on the person's clock, wherever they are."""
    repeat: Repeat | None = None
    last: datetime | None = None
    """The last time of a repetition that ends. It has a zone if `start` has one."""

    def first(self, zone: ZoneInfo) -> datetime:
        return in_utc(self.start, zone)

    def next_after(self, moment: datetime, zone: ZoneInfo) -> datetime | None:
        first, repeat = self.first(zone), self.repeat
        if repeat is None:
            return first if first > moment else None
        if repeat.is_fixed_interval:
            due = first + max((moment - first) // repeat.step + 1, 0) * repeat.step
        else:
            due = in_utc(self.next_on_clock(moment, zone), zone)
        return due if self.last is None or due <= in_utc(self.last, zone) else None

    def next_on_clock(self, moment: datetime, zone: ZoneInfo) -> datetime:
        """Return the next time of a reminder that repeats by the calendar, without its zone."""
        return next(each for each in self._times() if in_utc(each, zone) > moment)

    def ending_by(self, moment: datetime, zone: ZoneInfo) -> "Schedule":
        """Return this repetition up to a moment, which is not before its first time."""
        assert self.repeat
        if self.repeat.is_fixed_interval:
            return self.ending_after((moment - self.start) // self.repeat.step + 1)
        *_, last = takewhile(lambda each: in_utc(each, zone) <= moment, self._times())
        return replace(self, last=last)

    def ending_after(self, times: int) -> "Schedule":
        assert self.repeat
        if self.repeat.is_fixed_interval:
            return replace(self, last=self.start + (times - 1) * self.repeat.step)
        *_, last = islice(self._times(), times)
        return replace(self, last=last)

    def _times(self) -> Iterable[datetime]:
        assert self.repeat
        repeat, day = self.repeat, self.repeat.day
        return rrule.rrule(
            _FREQUENCIES[repeat.unit],
            self.start,
            repeat.every,
            wkst=rrule.MO,
            byweekday=[rrule.weekday(each, repeat.nth) for each in repeat.weekdays] or None,
            bymonth=self.start.month if repeat.unit == "years" else None,
            bymonthday=range(min(day, SHORTEST_MONTH), day + 1) if day else None,
            bysetpos=-1 if day else None,
        )


def length(amount: float, unit: str) -> relativedelta:
    if unit in ("months", "years"):  # relativedelta takes no fraction of these.
        months, rest = divmod(amount * (12 if unit == "years" else 1), 1)
        return relativedelta(months=int(months), days=round(rest * 30))
    return relativedelta(seconds=round(Repeat(unit).step.total_seconds() * amount))


def zone_or_utc(key: str | None) -> ZoneInfo:
    return ZoneInfo(key) if key else UTC_ZONE


def in_utc(moment: datetime, zone: ZoneInfo) -> datetime:
    """A time that the clocks skip comes an hour later. One that they repeat comes only once."""
    return moment.replace(tzinfo=moment.tzinfo or zone).astimezone(UTC)
