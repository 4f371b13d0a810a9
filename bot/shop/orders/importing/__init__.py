"""Importing orders from a CSV file or a workbook: call `read`, show the summary, then `save`."""

from collections import defaultdict
from dataclasses import dataclass
from decimal import Decimal

from bot.shop.orders.importing.currencies import code
from bot.shop.orders.importing.options import BadValue, ImportRefused, Options
from bot.shop.orders.importing.orders import ParsedOrder, Reader, Values
from bot.shop.orders.importing.saving import Changes, PreparedOrder, compare, prepare, write
from bot.shop.orders.importing.sheets import MAX_BYTES, open_sheets
from bot.shop.orders.importing.table import find_table
from bot.store.database import Tx

__all__ = [
    "MAX_BYTES",
    "Changes",
    "ImportRefused",
    "Options",
    "Parsed",
    "Summary",
    "preview",
    "read",
    "save",
]


@dataclass(frozen=True)
class Summary:
    orders: int
    totals: dict[str, Decimal]
    """The sum of the orders' totals in each currency."""
    first: list[Values]
    """A few orders, to show how the file was understood."""
    without_email: int
    undated: int
    """The number of orders with neither a shipping nor a delivery date."""
    refunded: int
    cancelled: int
    unpaid: int
    unclear: list[str]
    """The orders that go to a person, each with the cell that was not understood."""
    whole_only: list[str]
    """The orders whose items do not add up to the total, so they are returned whole."""
    skipped: list[str]
    """The location of each note, sum or whole sheet that was skipped."""
    ignored: list[str]
    """The headings of the columns that were not read."""


@dataclass(frozen=True)
class Parsed:
    summary: Summary
    orders: dict[str, PreparedOrder]


def read(data: bytes, name: str, options: Options | None = None) -> Parsed:
    """Parse all the orders of a file, or raise `ImportRefused`.

    This can block for seconds, so call it in a thread while the bot is serving.
    """
    options = options or Options()
    try:
        code(options.currency or "EUR")
    except BadValue as error:
        raise ImportRefused("--currency", str(error), "currency") from None
    found: dict[str, ParsedOrder] = {}
    skipped, ignored, headed = [], [], False
    for sheet in open_sheets(data, name):
        if rows := find_table(sheet):
            Reader(rows, options, sheet.currency).read_into(found)
            skipped += [f"{sheet.name}, row {number}" for number in sorted(rows.skipped)]
            ignored += rows.ignored
            headed = True
        else:
            skipped.append(sheet.name)
    if not headed:
        cause = (
            "no header names an order number, an email and a total. "
            "A plain one is id,email,total,currency,delivered_on."
        )
        raise ImportRefused(name, cause)
    if not found:
        raise ImportRefused(name, "there are no orders under the header.")
    orders = [each.values for each in found.values()]
    return Parsed(_summary(orders, skipped, ignored), prepare(found.values()))


async def preview(tx: Tx, parsed: Parsed) -> Changes:
    """Return the changes that `save` would make, or raise the `ImportRefused` that it would."""
    return await compare(tx, parsed.orders)


async def save(tx: Tx, parsed: Parsed, *, lower: bool = False) -> Changes:
    """Add or update the orders. `lower` is the owner's consent to `Changes.lowered`."""
    return await write(tx, parsed.orders, lower=lower)


def _summary(orders: list[Values], skipped: list[str], ignored: list[str]) -> Summary:
    totals: dict[str, Decimal] = defaultdict(Decimal)
    for order in orders:
        totals[order["currency"]] += order["total"]

    def having(*names: str) -> int:
        return sum(any(map(order.get, names)) for order in orders)

    return Summary(
        orders=len(orders),
        totals=dict(totals),
        first=orders[:3],
        without_email=len(orders) - having("email"),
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
        ignored=list(dict.fromkeys(ignored)),
    )
