"""Turning the ledger into rows, for a listing or a spreadsheet."""

import asyncio
import csv
import io
import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal

from sqlalchemy import func, select, true

from bot.shop.money import rounded
from bot.shop.refunds import ledger
from bot.shop.reports.periods import Period
from bot.shop.tables import Order, Refund, RefundEvent, Status
from bot.store.database import Tx
from bot.store.tables import Person

COLUMNS = (
    *("id", "order", "amount", "currency", "status", "asked", "customer", "requested_at"),
    *("items", "reason", "decided_by", "decided_at", "paid_by", "paid_at", "gateway_id", "history"),
    *("email", "country", "tax"),
)
BATCH = 200
_DECISIONS = Status.APPROVED, Status.REJECTED, Status.EXPIRED, Status.CANCELLED, "withdrawn"
# Excel splits a line at semicolons in much of Europe, so a cell may start there too.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])""")


async def rows(tx: Tx, period: Period | None = None) -> list[dict[str, str]]:
    """Return a period's refunds: a paid one by the day of payment, any other by that of request."""
    payment = select(func.max(RefundEvent.at)).where(
        RefundEvent.refund_id == Refund.id,
        RefundEvent.event == Status.PAID,
        Refund.status == Status.PAID,
    )
    booked_at = func.coalesce(payment.scalar_subquery(), Refund.requested_at)
    wanted = select(Refund.id).where(period.holds(booked_at) if period else true())
    ids = (await tx.scalars(wanted.order_by(Refund.id))).all()
    query = select(Refund, Order, Person.forgotten_at).join(Person, Person.id == Refund.person_id)
    query = query.outerjoin(Order, Order.id == Refund.order_id).order_by(Refund.id)
    found = []
    for start in range(0, len(ids), BATCH):
        batch = await tx.execute(query.where(Refund.id.in_(ids[start : start + BATCH])))
        found += [_row(refund, order, forgotten_at) for refund, order, forgotten_at in batch]
        await asyncio.sleep(0)
    return found


def as_csv(lines: Sequence[dict[str, str]]) -> str:
    """Return the rows as CSV, with formulas escaped and a byte-order mark for Excel."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    writer.writerows([_FORMULA.sub(r"\1'", line[name]) for name in COLUMNS] for line in lines)
    return f"\ufeff{file.getvalue()}"


def _row(refund: Refund, order: Order | None, forgotten_at: datetime | None) -> dict[str, str]:
    # The order stays after /forget, but its email beside the account's id would name the person.
    is_forgotten = forgotten_at and forgotten_at >= refund.requested_at
    tax = _tax(refund, order) if order else None
    asked, paid = refund.events[0], ledger.latest(refund, Status.PAID)
    decided = next((each for each in refund.events if each.event in _DECISIONS), None)
    cells = (
        *(refund.id, refund.order_id, refund.amount, refund.currency, refund.status),
        *(asked.amount, asked.by, _timestamp(asked.at)),
        ", ".join(f"{count} × {name}" for name, count in refund.items.items()),
        refund.reason,
        *_who_and_when(decided),
        *_who_and_when(paid),
        refund.gateway_id or "",
        " | ".join(map(_describe, refund.events)),
        order.email if order and not is_forgotten else "",
        (order and order.country) or "",
        "" if tax is None else tax,
    )
    return dict(zip(COLUMNS, map(str, cells), strict=True))


def _tax(refund: Refund, order: Order) -> Decimal | None:
    """Return the tax in the refund, or None if a part of the order may have another rate."""
    if order.tax is None or not order.total or order.currency != refund.currency:
        return None
    is_one_line = len(order.items) == 1 and order.splittable and not order.shipping
    if order.one_tax_rate or is_one_line or not order.tax or refund.amount == order.total:
        return rounded(order.tax * refund.amount / order.total, refund.currency)
    return None


def _who_and_when(event: RefundEvent | None) -> tuple[str, str]:
    return (event.by, _timestamp(event.at)) if event else ("", "")


def _describe(event: RefundEvent) -> str:
    parts = _timestamp(event.at), event.event, str(event.amount), event.by, event.note
    return " ".join(part for part in parts if part)


def _timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")
