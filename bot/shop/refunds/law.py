"""The periods of the EU's right of withdrawal (Directive 2011/83/EU, articles 9, 13 and 14)."""

from datetime import date, timedelta

import holidays

MEMBER_STATES = (
    *("AT", "BE", "BG", "CY", "CZ", "DE", "DK", "EE", "ES", "FI", "FR", "GR", "HR", "HU"),
    *("IE", "IT", "LT", "LU", "LV", "MT", "NL", "PL", "PT", "RO", "SE", "SI", "SK"),
)
EU = frozenset({*MEMBER_STATES, "AX", "GF", "GP", "MF", "MQ", "RE", "YT"})
"""Åland and France's outermost regions are in the EU, and have country codes of their own."""

PERIOD = timedelta(days=14)
"""A customer has this long to withdraw and then to send the goods, and the shop to repay."""
SATURDAY = 5


def last_day(country: str, start: date) -> date:
    """Return day 14 after `start` or, if that is a weekend or a holiday, the next working day."""
    day, closed = start + PERIOD, holidays.country_holidays(country)
    while day.weekday() >= SATURDAY or day in closed:
        day += timedelta(days=1)
    return day
