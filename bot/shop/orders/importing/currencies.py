"""Recognising a currency by its code, its sign or its name."""

import re
from functools import cache, lru_cache

from babel.numbers import list_currencies

from bot.shop.orders.importing.options import BadValue

NAMES = {"€": "EUR", "EURO": "EUR", "EUROS": "EUR", "£": "GBP", "₹": "INR"}
NAMES |= {"US$": "USD", "R$": "BRL"}
SHARED = ("$", "¥")
"""Signs that several currencies use."""

_MENTION = re.compile(
    r"US\$|(?<![A-Z])R\$|[€£$¥₹]|(?<![A-Za-z])(?:[A-Z]{3}|(?i:euro?s?))(?![A-Za-z])"
)

_codes = cache(list_currencies)


def currency_in(text: str) -> tuple[str, str]:
    """Return the currency that the text mentions, if any, and the text without it."""
    for match in _MENTION.finditer(text):
        if (sign := match[0].upper()) in NAMES or sign in SHARED or sign in _codes():
            return sign, f"{text[: match.start()]} {text[match.end() :]}"
    return "", text


def code(written: str) -> str:
    found = NAMES.get(written.upper(), written.upper())
    if found not in _codes():
        raise BadValue(written, "no_currency_code")
    return found


@lru_cache(maxsize=256)
def currency(column: str, amount: str, fallback: str) -> str:
    """Return an order's currency code.

    `column` is the order's currency cell, `amount` is the sign written beside its total, and
    `fallback` is the currency of the rest of the file.
    """
    signs = [sign for sign in (column, amount) if sign]
    codes = {code(sign) for sign in signs if sign not in SHARED}
    if len(codes) > 1:
        raise BadValue(column, "two_currencies", other=amount)
    if codes or (fallback and fallback not in SHARED):
        found = codes.pop() if codes else code(fallback)
        if amount in SHARED and found in ("EUR", "GBP"):
            raise BadValue(amount, "other_sign", currency=found)
        return found
    if signs or fallback:
        raise BadValue((*signs, fallback)[0], "shared_sign", "currency")
    raise BadValue("", "currency_missing", "currency")
