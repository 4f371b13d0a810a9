"""Turning the ledger into rows, for a listing or a spreadsheet."""

import csv
import io
import re
from collections.abc import Sequence
from datetime import datetime

from sqlalchemy import select

from bot.shop.refunds import ledger
from bot.shop.tables import Refund, RefundEvent, Status
from bot.store.database import Tx

COLUMNS = (
    *("id", "order", "amount", "currency", "status", "asked", "customer", "requested_at"),
    *("items", "reason", "decided_by", "decided_at", "paid_by", "paid_at", "gateway_id", "history"),
)
# Excel splits a line at semicolons in much of Europe, so a cell may start there too.
_FORMULA = re.compile(r"""(^|[;\t\r\n])(?=[\s"]*[=+\-@])""")


async def rows(tx: Tx) -> list[dict[str, str]]:
    return [_row(refund) for refund in await tx.scalars(select(Refund).order_by(Refund.id))]


def as_csv(lines: Sequence[dict[str, str]]) -> str:
    """Return the rows as CSV, with formulas escaped and a byte-order mark for Excel."""
    file = io.StringIO()
    writer = csv.writer(file)
    writer.writerow(COLUMNS)
    writer.writerows([_FORMULA.sub(r"\1'", line[name]) for name in COLUMNS] for line in lines)
    return f"\ufeff{file.getvalue()}"


def _row(refund: Refund) -> dict[str, str]:
    asked, paid = refund.events[0], ledger.latest(refund, Status.PAID)
    decided = next((event for event in refund.events[1:] if event.event != "lowered"), None)
    cells = (
        *(refund.id, refund.order_id, refund.amount, refund.currency, refund.status),
        *(asked.amount, asked.by, _timestamp(asked.at)),
        ", ".join(f"{count} × {name}" for name, count in refund.items.items()),
        refund.reason,
        *_who_and_when(decided),
        *_who_and_when(paid),
        refund.gateway_id or "",
        " | ".join(map(_describe, refund.events)),
    )
    return dict(zip(COLUMNS, map(str, cells), strict=True))


def _who_and_when(event: RefundEvent | None) -> tuple[str, str]:
    return (event.by, _timestamp(event.at)) if event else ("", "")


def _describe(event: RefundEvent) -> str:
    parts = _timestamp(event.at), event.event, str(event.amount), event.by, event.note
    return " ".join(part for part in parts if part)


def _timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds")
