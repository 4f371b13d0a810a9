"""An order's items, each at the price that was paid for it."""

import html
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from bot.locales import quoted
from bot.shop.money import minor_unit, rounded

PRICE_PLACES = Decimal("1e-6")
"""Unit prices have six decimals, because three mugs for 10.00 have no price in whole cents."""
ROUNDING_UNITS = 5
LINES_SHOWN = 10


class Line(NamedTuple):
    name: str
    quantity: int
    paid: Decimal
    """The amount paid for the whole line, after the line's own discount."""
    unshipped: bool = False
    """If true, other lines of the order have been sent, and this one has not."""
    tax: Decimal | None = None
    """The part of `paid` that is tax, if the shop's data says."""


def listed(items: Mapping[str, int]) -> str:
    lines = [f"{count} × {quoted(name, 50)}" for name, count in items.items()]
    more = [f"+{len(lines) - LINES_SHOWN}"] if lines[LINES_SHOWN:] else []
    return ", ".join([*lines[:LINES_SHOWN], *more])


def stored(lines: Sequence[Line], currency: str) -> list[dict[str, Any]]:
    """Return the value of `Order.items`."""
    return [
        {
            "name": name,
            "quantity": line.quantity,
            "price": str(_price(line, currency)),
            **({"unshipped": True} if line.unshipped else {}),
        }
        for name, line in zip(names(lines, currency), lines, strict=True)
    ]


def names(lines: Sequence[Line], currency: str) -> list[str]:
    """Return the name that each line has in `Order.items`, and so in a refund.

    If two items have the same name and different prices, each name gets its price added.
    """
    priced = [(_name(line), _price(line, currency)) for line in lines]
    prices = defaultdict(set)
    for name, price in priced:
        prices[name].add(price)
    return [
        f"{name} ({rounded(price, currency)})" if len(prices[name]) > 1 else name
        for name, price in priced
    ]


def add_up(lines: Sequence[Line], totals: Iterable[Decimal], currency: str) -> bool:
    """Return whether the lines add up to one of these totals, allowing for rounding per unit."""
    paid = sum(line.paid for line in lines)
    slack = minor_unit(currency) * (1 + Decimal(sum(line.quantity for line in lines)) / 2)
    return any(abs(paid - total) <= slack for total in totals)


def shortfall(returned: Decimal, refunded: Decimal, currency: str) -> str | None:
    """Describe items that the shop took off an order for less than their price, if it did.

    Only a person knows whether the rest is owed, was exchanged for goods, or was kept as a fee.
    """
    if returned - refunded <= ROUNDING_UNITS * minor_unit(currency):
        return None
    return f"Removed: {rounded(returned, currency)}, refunded: {rounded(refunded, currency)}"


def have_one_tax_rate(lines: Sequence[Line], total: Decimal, tax: Decimal, currency: str) -> bool:
    """Return whether each line has the same share of tax as the order, allowing for rounding."""
    return bool(lines and total) and all(
        line.tax is not None
        and abs(line.tax - line.paid * tax / total) <= minor_unit(currency) * (1 + line.quantity)
        for line in lines
    )


def _name(line: Line) -> str:
    return unicodedata.normalize("NFC", html.unescape(line.name))


def _price(line: Line, currency: str) -> Decimal:
    exact = line.paid / line.quantity
    return whole if (whole := rounded(exact, currency)) == exact else exact.quantize(PRICE_PLACES)
