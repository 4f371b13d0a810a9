"""Reads the return rules as an owner types them."""

import re

from bot.api import Refused
from bot.shop.texts import t

MAX_DAYS = 3650
_DAYS_IN = {"setup_weeks": 7, "setup_months": 30}
_NUMBERS = {"setup_one": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5}


def read_tiers(typed: str) -> list[dict[str, int]]:
    """Read "30", or "14 days 100%, 30 days 50%" in either order. Raise `Refused` otherwise."""
    unit, percent = t.any_word("setup_days"), rf"(?:%|{t.any_word('percent')})"
    text = re.sub(percent, "%", _in_days(typed.lower()[:200]))
    text = re.sub(rf"(?<![^\W\d])(?:{unit}|{t.any_word('setup_filler')})(?!\w)", " ", text)
    days = [int(each) for each in re.findall(r"\d+(?!\d| *%)", text)]
    shares = [int(each) for each in re.findall(r"(\d+) *%", text)]
    if len(days) == len(shares) + 1:  # The first period is refunded in full.
        shares.insert(0, 100)
    is_clear = not re.search(r"[^\W\d]|\d[.,]\d\d? *%|\d *[-–] *\d+(?!\d| *%)", text)
    if not (is_clear and days and len({*days}) == len(days) == len(shares)):
        raise Refused(t("setup.unclear_returns"))
    tiers = sorted(zip(days, shares, strict=True))
    falling = [100, *(share for _, share in tiers)]
    if max(days) > MAX_DAYS or falling != sorted(falling, reverse=True):
        raise Refused(t("setup.unclear_returns"))
    return [{"days": last, "percent": share} for last, share in tiers if last]


def _in_days(text: str) -> str:
    """Replace "2 weeks" with 14, and "one month" with 30. Leave "1.5 weeks" as it is."""
    units = "|".join(map(t.any_word, _DAYS_IN))
    for name, number in _NUMBERS.items():
        text = re.sub(rf"\b{t.any_word(name)}\s+(?={units})", f"{number} ", text)
    return re.sub(rf"(?<!\d)(?<!\d[.,])(\d+) ?({units})\b", _days_of, text)


def _days_of(period: re.Match[str]) -> str:
    unit = next(name for name in _DAYS_IN if re.fullmatch(t.any_word(name), period[2]))
    return f"{int(period[1]) * _DAYS_IN[unit]} "
