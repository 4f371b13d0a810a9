"""Currencies, by code, sign or name."""

import re
from functools import cache, lru_cache

from babel.numbers import list_currencies

from bot.shop.orders.importing.options import BadValue

NAMES = {"€": "EUR", "EURO": "EUR", "EUROS": "EUR", "£": "GBP", "US$": "USD", "₹": "INR"}
SHARED = ("$", "¥")
"""Signs that several currencies use."""

_MENTION = re.compile(r"US\$|[€£$¥₹]|(?<![A-Za-z])(?:[A-Z]{3}|(?i:euro?s?))(?![A-Za-z])")

_codes = cache(list_currencies)


def currency_in(words: str) -> tuple[str, str]:
    """The currency that stands among these words, if any, and the words without it."""
    for match in _MENTION.finditer(words):
        if (sign := match[0].upper()) in NAMES or sign in SHARED or sign in _codes():
            return sign, words[: match.start()] + words[match.end() :]
    return "", words


def code(written: str) -> str:
    found = NAMES.get(written.upper(), written.upper())
    if found not in _codes():
        raise BadValue(written, "is not a currency code such as EUR.")
    return found


@lru_cache(maxsize=256)
def currency(column: str, amount: str, fallback: str) -> str:
    """From what an order's currency column, its amount and the rest of the file say."""
    said = [sign for sign in (column, amount) if sign]
    sure = {code(sign) for sign in said if sign not in SHARED}
    if len(sure) > 1:
        raise BadValue(column, f"is the currency, but the amount is in {amount}.")
    if sure or (fallback and fallback not in SHARED):
        found = sure.pop() if sure else code(fallback)
        if amount in SHARED and found in ("EUR", "GBP"):
            raise BadValue(amount, f"is not the sign of {found}. Give the order's own currency.")
        return found
    if said or fallback:
        cause = "stands for several currencies. Say which, as in --currency USD."
        raise BadValue((*said, fallback)[0], cause, "currency")
    raise BadValue("", "the order has no currency. Give one, as in --currency EUR.", "currency")
