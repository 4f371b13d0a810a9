"""Reading whether a row's order was paid, sent, cancelled or refunded."""

import re
from decimal import Decimal
from typing import Any

from bot.locales import clipped
from bot.shop.orders.importing.amounts import Amounts
from bot.shop.orders.importing.options import BadValue
from bot.shop.orders.importing.sheets import Cell
from bot.shop.orders.importing.table import Row, Table
from bot.shop.orders.importing.values import packed_refunds, yes_or_no
from bot.shop.orders.statuses import DISPUTE_WORDS, StatusFlags, status

REFUND_FIELDS = ("refunded", "is_refunded", "refund_items", "refunded_on")
_NOT_OF_A_PARCEL = StatusFlags.CANCELLED | StatusFlags.REFUNDED


class PaymentReader:
    """Reads one row. An empty cell tells nothing, so the order keeps what is known of it."""

    def __init__(
        self, table: Table, row: Row, amounts: Amounts, total: Decimal, currency: str
    ) -> None:
        self._table, self._row, self._amounts = table, row, amounts
        self._total, self._currency = total, currency

    def read(self) -> dict[str, Any]:
        """Return the columns of `Order` that the row tells."""
        cells, told = self._row.cells, dict[str, Any]()
        readers = {"status": self._status, "paid": self._paid, "fulfilment": self._fulfilment}
        meanings = {
            name: self._table.read(self._row, name, reader)
            for name, reader in readers.items()
            if name in cells
        }
        says = meanings.get("status", StatusFlags.NOTHING) | meanings.get(
            "paid", StatusFlags.NOTHING
        )
        if StatusFlags.FULFILLED in says | meanings.get("fulfilment", StatusFlags.NOTHING):
            told["fulfilled"] = True
        if "status" in cells or "cancelled" in cells:
            marked = yes_or_no(cells.get("cancelled", "no")) is not False
            told["cancelled"] = marked or StatusFlags.CANCELLED in says
        if "status" in cells or "paid" in cells:
            no_payment_date = "paid_on" in self._table.headings.keys() - cells.keys()
            told["unpaid"] = StatusFlags.UNPAID in says or (
                StatusFlags.CANCELLED in says and no_payment_date
            )
        if (refunded := self._refunded_so_far(says)) is not None:
            told["refunded"] = refunded

        doubtful = StatusFlags.UNCLEAR
        doubtful |= StatusFlags.NOTHING if refunded else StatusFlags.PART_REFUNDED
        doubtful |= StatusFlags.RETURNED if refunded is None else StatusFlags.NOTHING
        unclear = [name for name, meaning in meanings.items() if meaning & doubtful]
        if unclear:
            told["unclear_status"] = shown(self._table.headings[unclear[0]], cells[unclear[0]])
        elif "status" in cells or "paid" in cells:
            told["unclear_status"] = None
        return told

    def _status(self, cell: Cell) -> StatusFlags:
        return status(str(cell), was_paid="paid_on" in self._row.cells)

    def _fulfilment(self, cell: Cell) -> StatusFlags:
        says = status(str(cell))
        return StatusFlags.UNCLEAR if says & _NOT_OF_A_PARCEL else says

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
            return self._status(cell)
        return StatusFlags.PAID if paid >= self._total else StatusFlags.UNPAID

    def _refunded_so_far(self, says: StatusFlags) -> Decimal | None:
        cells = self._row.cells
        readers = {
            "refunded": self._amount_or_answer,
            "is_refunded": self._answer_or_amount,
            "refund_items": packed_refunds,
        }
        sums = [self._table.read(self._row, n, read) for n, read in readers.items() if n in cells]
        if StatusFlags.REFUNDED in says or yes_or_no(cells.get("refunded_on", "no")) is not False:
            sums.append(self._total)
        return next(filter(None, sums), Decimal(0)) if sums else None

    def _answer_or_amount(self, cell: Cell) -> Decimal:
        if str(cell) == "1" and self._total != 1:
            raise BadValue(cell, f"could be a yes or an amount. Write yes, or 1 {self._currency}.")
        return self._amount_or_answer(cell)

    def _amount_or_answer(self, cell: Cell) -> Decimal:
        if (answer := yes_or_no(cell)) is not None:
            return self._total if answer else Decimal(0)
        return abs(self._amounts.read(cell, self._currency))


def unclear_cell(row: Row, *, refunded: bool) -> str | None:
    """Return the row's first hint of money given back that no known refund accounts for.

    A refund's reason is accounted for once the order has a refunded sum. A figure or a dispute
    is not.
    """
    for heading, cell in row.hints:
        text = shown(heading, cell)
        if not refunded or DISPUTE_WORDS.search(text) or re.search(r"\d", str(cell)):
            return text
    return None


def shown(heading: str, cell: Cell) -> str:
    return clipped(" ".join(f"{heading}: {cell}".split()), 200)
