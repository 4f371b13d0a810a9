"""Rounding amounts to their currency's minor unit, and formatting them for each language."""

from collections.abc import Iterator, Sequence
from decimal import ROUND_HALF_UP, Decimal
from functools import cache, partial

from babel.numbers import format_currency, format_percent, get_currency_precision

from bot import business
from bot.locales import Text, in_each_language
from bot.locales.catalogue import locale_of

_ISO_DECIMALS = {
    **dict.fromkeys(("AFN", "ALL", "COP", "HUF", "IDR", "IRR", "KPW", "LAK", "LBP"), 2),
    **dict.fromkeys(("MGA", "MMK", "PKR", "RSD", "SLL", "SOS", "SYP", "YER"), 2),
    "IQD": 3,
}
"""ISO 4217 gives these currencies decimals. Babel gives them none, as price tags have none."""


@cache
def decimals(currency: str) -> int:
    return _ISO_DECIMALS.get(currency) or get_currency_precision(currency)


@cache
def minor_unit(currency: str) -> Decimal:
    return Decimal(1).scaleb(-decimals(currency))


def rounded(amount: Decimal, currency: str) -> Decimal:
    return amount.quantize(minor_unit(currency), ROUND_HALF_UP)


def divided(amount: Decimal, weights: Sequence[Decimal], currency: str) -> Iterator[Decimal]:
    """Yield a share for each weight. Each is taken from what is left, so the shares add up."""
    left = sum(weights)
    for weight in weights:
        yield (share := rounded(amount * weight / left, currency) if weight else Decimal(0))
        amount, left = amount - share, left - weight


def money(amount: Decimal, currency: str) -> Text:
    amount = rounded(amount, currency)
    usual = currency not in _ISO_DECIMALS or amount % 1 == 0
    write = partial(format_currency, currency_digits=usual, decimal_quantization=usual)
    country = business.hours().country
    return in_each_language(lambda each: write(amount, currency, locale=locale_of(each, country)))


def percentage(percent: Decimal) -> Text:
    share = round(Decimal(percent), 3) / 100
    return in_each_language(
        lambda language: format_percent(share, locale=language, decimal_quantization=False)
    )
