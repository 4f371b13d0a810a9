"""Works out when a person is at the desk, from a week's hours, a time zone and public holidays."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from zoneinfo import ZoneInfo

import holidays
from babel.dates import format_date

from bot.business.week import ALWAYS, HOLIDAY, Week
from bot.clock import now
from bot.locales import Text, in_each_language, t
from bot.locales.catalogue import written_date

HORIZON_DAYS = 60
"""A week has an open day, and no run of holidays is this long."""
SUNDAY = 6


@dataclass(frozen=True)
class OpeningHours:
    """By default the desk is always open, so nothing is postponed and nothing is announced."""

    week: Week = ALWAYS
    zone: ZoneInfo | None = None
    """None means this machine's zone."""
    country: str | None = None
    """The country whose national public holidays apply."""

    def is_open(self, moment: datetime) -> bool:
        return self.next_open(moment) == moment

    def next_open(self, moment: datetime) -> datetime:
        """Return this moment if the desk is open then, and otherwise the next opening."""
        return moment if self.week == ALWAYS else max(moment, self._period(moment)[0])

    def deadline(self, moment: datetime) -> datetime:
        """Return this moment if the desk is open then, and otherwise the next closing."""
        return moment if self.is_open(moment) else self._period(moment)[1]

    def notice(self) -> Text | None:
        """Tell a customer who starts to wait now when a person is there."""
        if self.week == ALWAYS:
            return None
        opens, closes = self._period(moment := now())
        if opens > moment:
            return t("hours.closed", opens=self._written(opens))
        if closes - moment > timedelta(days=1):
            return None
        until, again = f"{closes.astimezone(self.zone):%H:%M}", self._period(closes)[0]
        return t("hours.open", closes=until, opens=self._written(again))

    def _period(self, moment: datetime) -> tuple[datetime, datetime]:
        """Return the first open period that ends after this moment. Periods that touch are one."""
        yesterday = moment.astimezone(self.zone).date() - timedelta(days=1)
        periods = (each for each in self._periods_from(yesterday) if each[1] > moment)
        opens, closes = next(periods)
        for start, end in periods:
            if start > closes:
                break
            closes = max(closes, end)
        return opens, closes

    def _periods_from(self, first: date) -> Iterator[tuple[datetime, datetime]]:
        for day in (first + timedelta(days=n) for n in range(HORIZON_DAYS)):
            is_holiday = self.country and day in _holidays(self.country, day.year)
            for start, end in self.week.days[HOLIDAY if is_holiday else day.weekday()]:
                yield self._at(day, start), self._at(day, end)

    def _at(self, day: date, minutes: int) -> datetime:
        """Count the minutes on the wall clock, so that daylight saving does not shift them."""
        wall_clock = datetime.combine(day, time(), self.zone) + timedelta(minutes=minutes)
        return wall_clock.astimezone(UTC)

    def _written(self, moment: datetime) -> Text:
        local = moment.astimezone(self.zone)
        return in_each_language(
            lambda language: (
                f"{format_date(local, 'EEEE', locale=language)} "
                f"{written_date(local.date(), language, year=False)}, {local:%H:%M %Z}"
            )
        )


@cache
def _holidays(country: str, year: int) -> frozenset[date]:
    try:
        named = holidays.country_holidays(country, years=year)
    except NotImplementedError:
        return frozenset()
    # Swedish law makes every Sunday a holiday, but a shop's Sunday hours are meant for those.
    sundays = {day for day in named if day.weekday() == SUNDAY}
    return frozenset(named.keys() - (sundays if len(sundays) >= 52 else set()))
