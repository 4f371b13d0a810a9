"""The `sportello orders` commands, which import and list orders."""

import asyncio
import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from bot.cli import home
from bot.cli.output import AsJson, print_table
from bot.cli.settings import load
from bot.errors import OperatorError

if TYPE_CHECKING:
    from bot.shop.orders.importing import Summary
    from bot.shop.orders.importing.saving import Changes

app = typer.Typer(help="Bring in the shop's orders, and list them.", no_args_is_help=True)

LISTED = ("id", "email", "total", "currency", "delivered_on", "shipped_on")
TRACKED = ("carrier", "tracking_number", "tracking_url", "expected_on")
"""These columns are only in the JSON, as they would make the table too wide."""


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="A CSV or xlsx file.")],
    dates: Annotated[
        Literal["dmy", "mdy"] | None,
        typer.Option(help="Whether 03/04/2026 has the day or the month first."),
    ] = None,
    decimal: Annotated[
        Literal["comma", "point"] | None, typer.Option(help="The amounts' decimal mark.")
    ] = None,
    currency: Annotated[
        str | None, typer.Option(help="A code such as EUR, for orders that name none.")
    ] = None,
    lower: Annotated[
        bool,
        typer.Option("--lower-refunded", help="Accept lower refunded sums, and dropped warnings."),
    ] = False,
) -> None:
    """Add a file's orders, or update those already known. All of them or none."""
    from bot.shop.orders import importing
    from bot.store.database import StoreUnavailable

    try:
        with file.open("rb") as opened:
            data = opened.read(importing.MAX_BYTES + 1)
    except OSError as error:
        raise OperatorError(f"Cannot read {file}: {error.strerror}.") from None
    options = importing.Options(dates, decimal, currency)
    parsed = asyncio.run(importing.read_isolated(data, file.name, options))

    async def save(lower: bool) -> "Changes":
        try:
            async with home.database(load()) as database, database.write() as tx:
                return await importing.save(tx, parsed, lower=lower)
        except StoreUnavailable as error:
            raise OperatorError(
                f"Cannot save the orders: {error.orig}. None was changed."
            ) from None

    changes = asyncio.run(save(lower))
    _report(parsed.summary, changes)
    if not changes.lowered:
        return
    print("This file shows less refunded or drops a warning, as an older export would:")
    for number, change in changes.lowered.items():
        print(f"  {number}: {_printable(change)}")
    if not lower and sys.stdin.isatty() and typer.confirm("Is this file right?"):
        asyncio.run(save(lower := True))
    if lower:
        print(f"Lowered: {len(changes.lowered)}")
    else:
        print("These orders were left as they were. If the file is right, add --lower-refunded.")


def _printable(text: str) -> str:
    """Remove control characters, so that a cell cannot send commands to the terminal."""
    return "".join(filter(str.isprintable, text))


def _report(summary: "Summary", changes: "Changes") -> None:
    totals = ", ".join(f"{total} {currency}" for currency, total in summary.totals.items())
    print(f"Imported {summary.orders} order{'s' * (summary.orders != 1)}: {totals}.")
    for label, count in {
        "New": changes.new,
        "Changed": changes.changed,
        "Without an email, so no customer can claim them": summary.without_email,
        "Without a shipping or delivery date": summary.undated,
        "With earlier refunds": summary.refunded,
        "Cancelled": summary.cancelled,
        "Not paid": summary.unpaid,
    }.items():
        if count:
            print(f"{label}: {count}")
    notes: dict[str, Sequence[object]] = {
        "Not understood, so their refunds go to a person": summary.unclear,
        "With items that do not add up, so they are returned whole": summary.whole_only,
        "With another email, so nothing known of them is kept": changes.replaced,
        "Refunded further while a refund waits for payment": changes.refunded_while_pending,
        "Passed over, as not orders": summary.skipped,
        "Cells left out": summary.unread,
        "Columns not read": summary.ignored,
    }
    for label, names in notes.items():
        if names:
            more = f"; and {len(names) - 5} more" if len(names) > 5 else ""
            listed = "; ".join(str(name).removesuffix(".") for name in names[:5])
            print(f"{label}: {_printable(listed)}{more}")


@app.command("list")
def list_orders(
    as_json: AsJson = False,
) -> None:
    """List the orders."""
    from sqlalchemy import func, select

    from bot.shop.tables import Order

    columns = select(*(getattr(Order, name) for name in (*LISTED, *TRACKED, "split")))
    in_order = columns.order_by(func.length(Order.id), Order.id)
    found = home.query(load(), lambda tx: tx.execute(in_order))
    orders = [_listed(dict(order)) for order in found.mappings()]
    if as_json:
        print(json.dumps(orders))
    elif not orders:
        print("No orders yet. Add some with: sportello orders import FILE")
    else:
        print_table(LISTED, orders)


def _listed(order: dict[str, Any]) -> dict[str, Any]:
    """Return an order's columns as text. A split order also has its `parcels`."""
    from bot.shop.money import rounded
    from bot.shop.parcels import DATES, TRACKING

    split = order.pop("split")
    listed: dict[str, Any] = {name: str(value or "") for name, value in order.items()}
    listed["total"] = str(rounded(order["total"], order["currency"]))
    if split:
        listed["parcels"] = [{n: each.get(n, "") for n in (*TRACKING, *DATES)} for each in split]
        for name in TRACKING:
            values = dict.fromkeys(each[name] for each in split if name in each)
            listed[name] = ", ".join(values) or listed[name]
    return listed
