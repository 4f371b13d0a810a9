"""Comparing parsed orders with the stored ones, and saving them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from sqlalchemy import and_, case, delete, select, update
from sqlalchemy.dialects import postgresql, sqlite

from bot.clock import now
from bot.shop.orders.importing.options import ImportRefused, Phrase, Place, row_of
from bot.shop.orders.importing.orders import FoundOrder
from bot.shop.refunds import ledger
from bot.shop.tables import ORDERS, Refund, Status
from bot.store.base import Base
from bot.store.database import Tx
from bot.store.notifications import notify

T = TypeVar("T")

BATCH = 1000
"""Orders are read and written in batches of this size, so that other tasks can run in between."""
DEFAULTS: dict[str, Any] = {
    **dict.fromkeys(("shipping", "refunded", "refunded_at_gateway", "returned"), 0),
    **dict.fromkeys(("fulfilled", "partly_shipped", "arrived", "cancelled", "unpaid"), False),
    "one_tax_rate": False,
    **dict.fromkeys(("unclear_status", "unclear_cell")),
    "items": [],
    "splittable": True,
    "email": "",
}
_ORDERS = Base.metadata.tables["orders"]


class PreparedOrder(NamedTuple):
    given: tuple[str, ...]
    """The columns that the file gives. The other columns keep their stored values."""
    row: dict[str, Any]
    sheet: Place
    number: int


@dataclass
class Changes:
    """The effect of a file on the stored orders."""

    new: int = 0
    changed: int = 0
    replaced: list[str] = field(default_factory=list)
    """The stored numbers that now have another email. Each is a new order and inherits nothing."""
    refunded_while_pending: list[str] = field(default_factory=list)
    """The orders whose refunded sum grew while a refund of the ledger waits to be paid."""
    lowered: dict[str, str] = field(default_factory=dict)
    """The orders for which the file shows less money given back, each with its change.

    An order also counts if the file would clear its unclear status or cell. An older export
    does both, and so does a correction. Only the owner can tell which of the two the file is.
    """
    replaced_if_lowered: list[str] = field(default_factory=list)
    """The `lowered` orders that have another email, and are replaced if the owner consents."""
    restrictions: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The new values of `lowered` orders that can only reduce a refund, so need no consent."""


def prepare(orders: Iterable[FoundOrder]) -> dict[str, PreparedOrder]:
    prepared, defaults = {}, DEFAULTS | {"as_of": now()}
    for values, sheet, number in orders:
        given = {name: value for name, value in values.items() if value or name != "email"}
        prepared[given["id"]] = PreparedOrder(tuple(given), defaults | given, sheet, number)
    return prepared


async def compare(tx: Tx, orders: Mapping[str, PreparedOrder]) -> Changes:
    """Return what saving would change. Refuse a new email for an order that is in the ledger."""
    refunds, changes = defaultdict(list), Changes(new=len(orders))
    for refund in await tx.execute(
        select(Refund.order_id, Refund.status, Refund.external_refunded)
    ):
        refunds[refund.order_id].append(refund)
    for numbers in _batches(list(orders)):
        known = await tx.execute(select(_ORDERS).where(_ORDERS.c.id.in_(numbers)))
        for old in known.mappings():
            _compare(old, orders[old["id"]], refunds.get(old["id"], []), changes)
    return changes


async def write(tx: Tx, orders: Mapping[str, PreparedOrder], *, lower: bool) -> Changes:
    """Save the orders. Without `lower`, an order in `lowered` gets only its `restrictions`."""
    changes, connection = await compare(tx, orders), await tx.connection()
    notify(tx, ORDERS)
    for numbers in _batches(changes.replaced + (changes.replaced_if_lowered if lower else [])):
        await connection.execute(delete(_ORDERS).where(_ORDERS.c.id.in_(numbers)))
    by_columns = defaultdict(list)
    for number, order in orders.items():
        if lower or number not in changes.lowered:
            by_columns[order.given].append(order.row)
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(_ORDERS)
    for given, rows in by_columns.items():
        sets: dict[str, Any] = {n: insert.excluded[n] for n in (*given, "as_of") if n != "id"}
        # If the total or the shipping changes, the stored items no longer add up.
        if "items" not in given:
            sets["splittable"] = and_(
                _ORDERS.c.splittable,
                *(_ORDERS.c[n] == insert.excluded[n] for n in ("total", "shipping") if n in given),
            )
        if "tax" not in given:  # The stored tax belongs to the stored total.
            sets["tax"] = case((_ORDERS.c.total == insert.excluded.total, _ORDERS.c.tax))
        # A stored link would lead to the wrong parcel once the number has changed.
        if "tracking_number" in given and "tracking_url" not in given:
            number_now = _ORDERS.c.tracking_number
            same = number_now.is_(None) | (number_now == insert.excluded.tracking_number)
            sets["tracking_url"] = case((same, _ORDERS.c.tracking_url))
        upsert = insert.on_conflict_do_update(index_elements=["id"], set_=sets)
        for batch in _batches(rows):
            await connection.execute(upsert, batch)
    for number in changes.lowered:
        if not lower and (values := changes.restrictions.get(number)):
            await connection.execute(update(_ORDERS).where(_ORDERS.c.id == number).values(values))
        elif lower and "refunded" in orders[number].given:
            await ledger.correct(tx, number, orders[number].row["refunded"])
    return changes


def _compare(
    old: Mapping[Any, Any], order: PreparedOrder, refunds: list[Any], changes: Changes
) -> None:
    changes.new -= 1
    if not _same_order(old, order.row):
        if refunds or old["replacements"]:
            cause = Phrase("has_refunds" if refunds else "has_replacements", order=old["id"])
            raise ImportRefused(row_of(order.sheet, order.number), cause)
        # The new email may only fix a typo, so forgetting a refund needs the owner's consent.
        every_column = order._replace(given=tuple(order.row))
        if change := _lowering(old, every_column, refunds):
            changes.lowered[old["id"]] = f"{old['email']} → {order.row['email']}, {change}"
            changes.replaced_if_lowered.append(old["id"])
        else:
            changes.replaced.append(old["id"])
        return
    if change := _lowering(old, order, refunds):
        changes.lowered[old["id"]] = change
        changes.restrictions[old["id"]] = _restrictions(old, order.row)
    else:
        changes.changed += any(old[name] != order.row[name] for name in order.given)
    waits = any(refund.status in (Status.APPROVED, Status.FAILED) for refund in refunds)
    if waits and order.row["refunded"] > old["refunded"]:
        changes.refunded_while_pending.append(old["id"])


def _restrictions(old: Mapping[Any, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    names = "unclear_status", "unclear_cell", "cancelled", "unpaid"
    values = {name: new[name] for name in names if new[name]}
    return values | ({"refunded": new["refunded"]} if new["refunded"] > old["refunded"] else {})


def _lowering(old: Mapping[Any, Any], order: PreparedOrder, refunds: list[Any]) -> str | None:
    """Describe how the file would lower a refunded sum or clear an unclear value, if it would."""
    new = order.row
    seen = [refund.external_refunded for refund in refunds if refund.status in ledger.RESERVING]
    known: Decimal = max([old["refunded"], *(x for x in seen if x > old["refunded_at_gateway"])])
    changes = [
        f"{old[name]} → –"
        for name in ("unclear_status", "unclear_cell")
        if old[name] and name in order.given and not new[name]
    ]
    if "refunded" in order.given and new["refunded"] < known:
        changes.insert(0, f"{known} → {new['refunded']} {new['currency']}")
    return ", ".join(changes) or None


def _same_order(old: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
    """Return whether two orders are the same: by email or, if only one has an email, by total."""
    if bool(old["email"]) == bool(new["email"]):
        return bool(old["email"] == new["email"])
    return (old["total"], old["currency"]) == (new["total"], new["currency"])


def _batches(items: list[T]) -> Iterator[list[T]]:
    return (items[start : start + BATCH] for start in range(0, len(items), BATCH))
