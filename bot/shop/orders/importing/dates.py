"""Parsing dates as people write them. The time and zone are dropped, and the day is kept."""

import re
from collections.abc import Iterable
from datetime import date, timedelta
from functools import cache

from babel.dates import get_day_names, get_month_names

from bot.locales.catalogue import shipped, unaccented
from bot.shop.orders.importing.options import BadValue

_TIME = re.compile(
    r"(?:T|[\s,]+(?:(?:at|alle|ore|um|à|às|a las) )?)\d\d?[:h]\d\d.*|\s\d\d?\.\d\d(?:\.\d\d)?$"
)
_FILLER = re.compile(r"(?<=\d)(st|nd|rd|th|er|\.?º)\b|\b(del?|le)\b|-feira")
_YEAR_FIRST = re.compile(r"(\d{4})[-/. ]+(\d\d?)[-/. ]+(\d\d?)|(\d{4})(\d\d)(\d\d)")
_YEAR_LAST = re.compile(r"(\d\d?)[-/. ]+(\d\d?)[-/. ]+(\d{4}|\d\d)")
_SERIAL = re.compile(r"([3-6]\d{4})(?:[.,]\d+)?")
_OTHER_MONTHS = {"jänner": 1, "jän": 1, "mär": 3, "mrz": 3, "setiembre": 9}
"""Babel lacks these spellings. German Excel writes March as Mrz."""
_EXCEL_EPOCH = date(1899, 12, 30)


class Dates:
    """Parses one sheet's dates. The sheet's other dates decide how `03/04/2026` is read."""

    def __init__(self, cells: Iterable[str], order: str | None) -> None:
        self._chosen = order
        self._known: dict[str, date] = {}
        self._proof: dict[str, str] = {}
        for written in cells:
            if match := _YEAR_LAST.match(written.lstrip("'")):
                first, second = int(match[1]), int(match[2])
                if min(first, second) <= 12 < max(first, second) <= 31:
                    self._proof.setdefault("dmy" if first > 12 else "mdy", match[0])

    def read(self, written: str) -> date:
        day = _day(written)
        if day not in self._known:
            try:
                year, month, number = self._parts(day)
                found = date(year + 2000 if year < 100 else year, month, number)
            except BadValue:
                raise
            except (ValueError, KeyError):
                if self._chosen:
                    raise BadValue(written, "other_dates", "dates", order=self._chosen) from None
                raise BadValue(written, "no_date") from None
            if not 1990 <= found.year <= 2099:
                raise BadValue(written, "unlikely_year")
            self._known[day] = found
        return self._known[day]

    def _parts(self, day: str) -> tuple[int, ...]:
        if match := _YEAR_FIRST.fullmatch(day):
            return tuple(int(part) for part in match.groups() if part)
        if match := _YEAR_LAST.fullmatch(day):
            first, second, year = map(int, match.groups())
            day_first = self._order(day, first, second) == "dmy"
            return (year, second, first) if day_first else (year, first, second)
        if match := _SERIAL.fullmatch(day):
            return (_EXCEL_EPOCH + timedelta(int(match[1]))).timetuple()[:3]
        words = re.findall(r"[^\W\d_]+", _FILLER.sub("", unaccented(day.lower())))
        # "mar" is both March and martedì, so a weekday can only come first.
        [month] = words[1:] if len(words) > 1 and words[0] in _weekdays() else words
        one, two = re.findall(r"\d+", day)
        year, number = map(int, (one, two) if len(one) == 4 else (two, one))
        return year, _months()[month], number

    def _order(self, day: str, first: int, second: int) -> str:
        if self._chosen:
            return self._chosen
        if first == second or max(first, second) > 12:
            return "mdy" if second > 12 else "dmy"
        if len(self._proof) == 1:
            return next(iter(self._proof))
        if self._proof:
            one, other = self._proof.values()
            raise BadValue(day, "mixed_dates", one=one, other=other)
        raise BadValue(day, "either_date", "dates")


def _day(written: str) -> str:
    return _TIME.sub("", written[:60]).strip(" '.")


@cache
def _months() -> dict[str, int]:
    return _OTHER_MONTHS | {
        unaccented(name.lower()).rstrip("."): number
        for language in shipped()
        for width in ("wide", "abbreviated")
        for number, name in get_month_names(width, locale=language).items()
    }


@cache
def _weekdays() -> set[str]:
    return {
        unaccented(name.lower()).rstrip(".").removesuffix("-feira")
        for language in shipped()
        for width in ("wide", "abbreviated")
        for name in get_day_names(width, locale=language).values()
    }
