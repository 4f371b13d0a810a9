"""Reading whether a row's order was paid, sent, cancelled or refunded."""

import re
from collections.abc import Sequence
from decimal import Decimal
from functools import reduce
from operator import or_
from typing import Any

from bot.shop.orders.importing.amounts import Amounts
from bot.shop.orders.importing.hints import DATE, shown
from bot.shop.orders.importing.options import BadValue
from bot.shop.orders.importing.sheets import Cell
from bot.shop.orders.importing.table import Row, Table
from bot.shop.orders.importing.values import packed_refunds, yes_or_no
from bot.shop.orders.statuses import (
    StatusFlags,
    fulfilment_status,
    payment_status,
    plain,
    read_refund,
    status,
)

AMOUNT_FIELDS = ("refunded", "is_refunded", "refund_items")
REFUND_FIELDS = (*AMOUNT_FIELDS, "refunded_on")


def status_fields(table: Table) -> list[str]:
    """Return the fields of all the table's status columns. A table may have several of a kind."""
    kinds = "status", "paid", "fulfilment"
    return [name for name in table.headings if name.partition(":")[0] in kinds]


class PaymentReader:
    """Reads the statuses and refunds of one row. An empty cell keeps the order's stored value."""

    def __init__(
        self, table: Table, row: Row, amounts: Amounts, total: Decimal, currency: str
    ) -> None:
        self._table, self._row, self._amounts = table, row, amounts
        self._total, self._currency = total, currency
        self._was_paid = "paid_on" in row.cells

    def read(self, statuses: Sequence[str]) -> dict[str, Any]:
        """Return the columns of `Order` that the row gives. `statuses` is from `status_fields`."""
        cells, given = self._row.cells, dict[str, Any]()
        meanings = self._meanings([name for name in statuses if name in cells])
        flags = reduce(or_, meanings.values(), StatusFlags.NOTHING)
        has_status = any(name != "fulfilment" for name in meanings)
        if StatusFlags.FULFILLED in flags:
            given |= {"fulfilled": True, "partly_shipped": StatusFlags.PARTLY in flags}
            if StatusFlags.ARRIVED in flags:
                given["arrived"] = True
        cancelled = StatusFlags.CANCELLED in flags
        if cancelled or "status" in cells or "cancelled" in cells:
            given["cancelled"] = cancelled or yes_or_no(cells.get("cancelled", "no")) is not False
        if has_status:
            no_payment_date = "paid_on" in self._table.headings and "paid_on" not in cells
            given["unpaid"] = StatusFlags.UNPAID in flags or (cancelled and no_payment_date)
            given["unclear_status"] = None
        return given | self._refund(meanings, flags)

    def _meanings(self, names: Sequence[str]) -> dict[str, StatusFlags]:
        meanings = {name: self._meaning(name) for name in names}
        if not self._was_paid and any(StatusFlags.PAID in each for each in meanings.values()):
            self._was_paid = True  # "On hold" in another column may now be a dispute.
            return {name: self._meaning(name) for name in names}
        return meanings

    def _meaning(self, name: str) -> StatusFlags:
        if name.startswith("paid"):
            return self._table.read(self._row, name, self._paid)
        written = str(self._row.cells[name])
        if name == "fulfilment":
            return fulfilment_status(written)
        financial = plain(self._table.headings[name]) == "financialstatus"
        return (payment_status if financial else status)(written, was_paid=self._was_paid)

    def _paid(self, cell: Cell) -> StatusFlags:
        if (answer := yes_or_no(cell)) is not None:
            return StatusFlags.PAID if answer else StatusFlags.UNPAID
        if re.fullmatch(r"\d+[-/.]\d+[-/.]\d+( .*)?", str(cell)) or str(cell) == "1":
            return StatusFlags.PAID
        try:
            paid = self._amounts.read(cell, self._currency)
        except BadValue as error:
            if error.option:
                raise
            return payment_status(str(cell), was_paid=self._was_paid)
        return StatusFlags.PAID if paid >= self._total else StatusFlags.UNPAID

    def _refund(self, meanings: dict[str, StatusFlags], flags: StatusFlags) -> dict[str, Any]:
        """Return the refunded amount, and the cells that are unclear or contradict each other."""
        cells = self._row.cells
        values = {name: self._refund_value(name) for name in AMOUNT_FIELDS if name in cells}
        amounts = [value for value in values.values() if isinstance(value, Decimal)]
        denied, affirmed = (any(x is answer for x in values.values()) for answer in (False, True))
        amount = max(amounts, default=Decimal(0) if denied else None)
        dated = _is_date(cells["refunded_on"]) if "refunded_on" in cells else False
        unreadable = dated is None or any(value is None for value in values.values())
        if affirmed or (dated and not amount):
            flags |= StatusFlags.REFUNDED
        reading = read_refund(flags, amount, self._total, denied=denied)

        disagree = (denied and amount) or len(set(filter(None, amounts))) > 1
        given: dict[str, Any] = {} if reading.amount is None else {"refunded": reading.amount}
        if unclear := [name for name, meaning in meanings.items() if meaning & reading.unclear]:
            contradicting = values if StatusFlags.REFUNDED in reading.unclear else ()
            given["unclear_status"] = self._shown([unclear[0], *contradicting])
        elif reading.unclear or unreadable or disagree:
            given["unclear_cell"] = self._shown([name for name in REFUND_FIELDS if name in cells])
        return given

    def _refund_value(self, name: str) -> Decimal | bool | None:
        """Return the amount in a refund column, or its yes or no, or None for any other text."""

        def read(cell: Cell) -> Decimal | bool | None:
            if name == "refund_items":
                return packed_refunds(cell)
            if name == "is_refunded" and str(cell) == "1" and self._total != 1:
                raise BadValue(cell, "yes_or_one", currency=self._currency)
            if plain(cell) != "0" and (answer := yes_or_no(cell)) is not None:
                return answer
            try:
                return abs(self._amounts.read(cell, self._currency))
            except BadValue as error:
                if error.option:
                    raise
                return None

        return self._table.read(self._row, name, read)

    def _shown(self, names: Sequence[str]) -> str:
        return ", ".join(shown(self._table.headings[name], self._row.cells[name]) for name in names)


def _is_date(cell: Cell) -> bool | None:
    """Return True for a date or a yes, False for a no, and None for any other text."""
    return True if DATE.fullmatch(str(cell)) else yes_or_no(cell)
