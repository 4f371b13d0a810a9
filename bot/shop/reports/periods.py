"""Reading a period of whole days, such as `last week` or `2026-03`, in the shop's time zone."""

import re
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

from babel.dates import get_month_names
from sqlalchemy import ColumnElement, SQLColumnExpression

from bot.clock import now
from bot.locales import Text, languages, quoted
from bot.shop.texts import t

DAY = timedelta(days=1)
MAX_LENGTH = 100
_YEAR = r"(?P<year>20\d\d)"
_DATE = r"20\d\d-\d\d?-\d\d?|\d\d?\.\d\d?\.20\d\d"


class UnknownPeriod(ValueError):
    def __init__(self, written: str) -> None:
        self.text = t("report.unknown_period", words=quoted(written, MAX_LENGTH))


@dataclass(frozen=True)
class Period:
    first: date
    last: date
    zone: ZoneInfo | None
    """None means this machine's zone."""

    @property
    def start(self) -> datetime:
        return datetime.combine(self.first, time(), self.zone).astimezone(self.zone)

    @property
    def end(self) -> datetime:
        """The first moment after the period."""
        return datetime.combine(self.last + DAY, time(), self.zone).astimezone(self.zone)

    @property
    def title(self) -> Text:
        return t("report.period", first=self.first, last=self.last)

    def holds(self, moment: SQLColumnExpression[datetime | None]) -> ColumnElement[bool]:
        return (moment >= self.start) & (moment < self.end)


def parse(written: str, zone: ZoneInfo | None) -> Period:
    """Return the period that these words name, in any language, or raise `UnknownPeriod`."""
    text, today = " ".join(written.casefold().split()), now().astimezone(zone).date()
    try:
        days = len(text) <= MAX_LENGTH and (
            _relative(text, today) or _of_calendar(text, today) or _between_dates(text)
        )
    except ValueError:  # The calendar has no such day.
        days = None
    if not days:
        raise UnknownPeriod(written)
    return Period(*days, zone)


def _relative(text: str, today: date) -> tuple[date, date] | None:
    """Read `week` or `last month`. A week starts on Monday."""
    words = set(re.findall(r"[^\W_]+", text)) - t.words("this_period")
    back = int(bool(words & t.words("last_period")))
    if len(words := words - t.words("last_period")) != 1:
        return None
    if words <= t.words("week"):
        monday = today - (today.weekday() + 7 * back) * DAY
        return monday, monday + 6 * DAY
    for name, length in ("month", 1), ("quarter", 3), ("year", 12):
        if words <= t.words(name):
            return _months(today.year, ((today.month - 1) // length - back) * length + 1, length)
    return None


def _of_calendar(text: str, today: date) -> tuple[date, date] | None:
    """Read `2026`, `2026-Q1`, `2026-03`, `3/2026`, `March 2026`, or `March` for the latest one."""
    found = re.fullmatch(rf"{_YEAR}(?:[-/. ]?(?P<part>q?\d\d?))?", text) or re.fullmatch(
        rf"(?P<part>q?\d\d?(?=[-/. ])|q\d|[^\W\d]+)\.?(?:[-/. ]{_YEAR})?", text
    )
    if not found:
        return None
    if (part := found["part"]) is None:
        return _months(int(found["year"]), 1, 12)
    if quarter := re.fullmatch("q([1-4])", part):
        month, length = int(quarter[1]) * 3 - 2, 3
    else:
        month, length = _month_numbers().get(part.lstrip("0"), 0), 1
    year = int(found["year"] or today.year - (month > today.month))
    return _months(year, month, length) if month else None


def _between_dates(text: str) -> tuple[date, date] | None:
    """Read one date, or a first and a last. Each is written as `2026-03-15` or `15.3.2026`."""
    if not (found := re.fullmatch(rf"({_DATE})(?:\D{{1,6}}({_DATE}))?", text)):
        return None
    days = [
        date(*map(int, each.split("-") if "-" in each else reversed(each.split("."))))
        for each in filter(None, found.groups())
    ]
    return min(days), max(days)


def _months(year: int, month: int, length: int) -> tuple[date, date]:
    """Return the first and last day of some months. Month 0 is the previous year's December."""

    def first_of(month: int) -> date:
        return date(year + (month - 1) // 12, (month - 1) % 12 + 1, 1)

    return first_of(month), first_of(month + length) - DAY


def _month_numbers() -> dict[str, int]:
    return {
        spelling.casefold().rstrip("."): number
        for language in languages()
        for width in ("wide", "abbreviated")
        for number, name in get_month_names(width, "stand-alone", language).items()
        for spelling in (name, str(number))
    }
