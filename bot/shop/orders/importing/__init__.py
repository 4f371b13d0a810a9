"""Importing orders from a file: call `read_isolated`, show the summary, then `save`.

The parser's process imports this package and needs no database, so `saving` is imported late.
"""

import asyncio
from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from typing import TYPE_CHECKING

from bot.media import Unreadable, isolation
from bot.shop.orders.importing.currencies import code
from bot.shop.orders.importing.options import (
    BadValue,
    ImportRefused,
    Options,
    Phrase,
    Place,
    row_of,
)
from bot.shop.orders.importing.orders import FoundOrder, ParsedOrder, Reader, Values
from bot.shop.orders.importing.sheets import open_sheets
from bot.shop.orders.importing.table import Table, find_table

if TYPE_CHECKING:
    from bot.shop.orders.importing.saving import Changes, PreparedOrder
    from bot.store.database import Tx

__all__ = ["ImportRefused", "Options", "Parsed", "Summary", "preview", "read_isolated", "save"]

MAX_BYTES = 100_000_000


@dataclass(frozen=True)
class Summary:
    orders: int
    totals: dict[str, Decimal]
    """The sum of the orders' totals in each currency."""
    first: list[Values]
    """A few orders, to show how the file was understood."""
    without_email: int
    """The number of orders with neither an email nor a phone number."""
    undated: int
    """The number of orders with neither a shipping nor a delivery date."""
    refunded: int
    cancelled: int
    unpaid: int
    unclear: list[str]
    """The orders that go to a person, each with the cell that was not understood."""
    whole_only: list[str]
    """The orders whose items do not add up to the total, so they are returned whole."""
    skipped: list[Place]
    """The location of each note, sum or whole sheet that was skipped."""
    ignored: list[str]
    """The headings of the columns that were not read."""
    unread: list[Phrase]
    """The place and fault of each optional cell, such as a tracking link, that was left out."""


@dataclass(frozen=True)
class Parsed:
    summary: Summary
    orders: dict[str, "PreparedOrder"]


async def read_isolated(
    data: bytes, name: str, options: Options, sender: int | None = None
) -> Parsed:
    """Parse all the orders of a file in a child process, or raise `ImportRefused`."""
    if len(data) > MAX_BYTES:
        raise ImportRefused.because(name, "large", MAX_BYTES // 10**6)
    # A workbook of real orders takes about 100 times its size in memory.
    megabytes = min(500 + 200 * (len(data) // 10**6), 2000)
    limits = isolation.Limits(megabytes, seconds=240, result_megabytes=200)
    try:
        found = await isolation.parse(partial(_find_orders, data, name, options), limits, sender)
    except Unreadable as error:
        raise ImportRefused.because(name, error.reason, error.limit) from None
    return await asyncio.to_thread(_prepared, *found)


def read(data: bytes, name: str, options: Options | None = None) -> Parsed:
    """Parse a trusted file in this process, with no limit on memory or time."""
    return _prepared(*_find_orders(data, name, options or Options()))


def _find_orders(data: bytes, name: str, options: Options) -> tuple[Summary, list[FoundOrder]]:
    try:
        code(options.currency or "EUR")
    except BadValue as error:
        raise ImportRefused("--currency", error.cause, "currency") from None
    found: dict[str, ParsedOrder] = {}
    skipped: list[Place] = []
    tables = []
    for sheet in open_sheets(data, name):
        if table := find_table(sheet):
            Reader(table, options, sheet.currency).read_into(found)
            skipped += [row_of(sheet.name, number) for number in sorted(table.skipped)]
            table.rows.clear()  # A workbook's next sheet needs the memory.
            tables.append(table)
        else:
            skipped.append(sheet.name)
    if not tables:
        refusal = ImportRefused(name, Phrase("no_header"))
        refusal.has_header = False
        raise refusal
    if not found:
        raise ImportRefused(name, Phrase("no_orders"))
    summary = _summary([each.values for each in found.values()], skipped, tables)
    return summary, [(each.values, each.sheet, each.row.number) for each in found.values()]


def _prepared(summary: Summary, orders: list[FoundOrder]) -> Parsed:
    from bot.shop.orders.importing.saving import prepare

    return Parsed(summary, prepare(orders))


async def preview(tx: "Tx", parsed: Parsed) -> "Changes":
    """Return the changes that `save` would make, or raise the `ImportRefused` that it would."""
    from bot.shop.orders.importing.saving import compare

    return await compare(tx, parsed.orders)


async def save(tx: "Tx", parsed: Parsed, *, lower: bool = False) -> "Changes":
    """Add or update the orders. `lower` is the owner's consent to `Changes.lowered`."""
    from bot.shop.orders.importing.saving import write

    return await write(tx, parsed.orders, lower=lower)


def _summary(orders: list[Values], skipped: list[Place], tables: list[Table]) -> Summary:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for order in orders:
        totals[order["currency"]] += order["total"]

    def having(*names: str) -> int:
        return sum(any(map(order.get, names)) for order in orders)

    return Summary(
        orders=len(orders),
        totals=dict(totals),
        first=orders[:3],
        without_email=len(orders) - having("email", "phone"),
        undated=len(orders) - having("delivered_on", "shipped_on"),
        refunded=having("refunded"),
        cancelled=having("cancelled"),
        unpaid=having("unpaid"),
        unclear=[
            f"{order['id']} ({cell})"
            for order in orders
            if (cell := order.get("unclear_status") or order.get("unclear_cell"))
        ],
        whole_only=[order["id"] for order in orders if not order.get("splittable", True)],
        skipped=skipped,
        ignored=list(dict.fromkeys(name for table in tables for name in table.ignored)),
        unread=[note for table in tables for note in table.unread],
    )
