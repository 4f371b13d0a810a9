"""Reading the tax that is part of an order's total. A doubtful value is left out."""

import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from bot.shop.money import minor_unit, rounded
from bot.shop.orders.importing.amounts import Amounts
from bot.shop.orders.importing.columns import may_be_line_tax
from bot.shop.orders.importing.options import BadValue, Phrase
from bot.shop.orders.importing.sheets import Cell
from bot.shop.orders.importing.table import Row, Table

MAX_RATES = 4
"""A country has a standard rate of tax, and up to three reduced ones."""
_RATE = re.compile(r"(?<![\d.,])(\d\d?(?:[.,]\d{1,3})?) ?%")


class TaxReader:
    def __init__(self, table: Table, amounts: Amounts) -> None:
        self._table, self._amounts = table, amounts
        self._holds_rates = _holds_rates(table)
        if self._holds_rates:
            cause = Phrase("rates", heading=table.headings["order_tax"])
            table.unread.append(Phrase("note", where=table.name, cause=cause))

    def columns(self, order: dict[str, Any], rows: Sequence[Row]) -> dict[str, Any]:
        """Return the order's `tax` and `one_tax_rate`, or nothing if its rows give no one tax."""
        total, currency = order["total"], order["currency"]

        def read(cell: Cell) -> Decimal:
            tax = rounded(self._amounts.unrounded(cell, currency), currency)
            if tax and not 0 < tax < total:
                raise BadValue(cell, "impossible_tax")
            return tax

        written = {row.cells["order_tax"] for row in rows if "order_tax" in row.cells}
        if self._holds_rates or len(written) != 1:
            return {}
        of_items = sum({"item", "order_tax"} <= row.cells.keys() for row in rows)
        if of_items > 1 and may_be_line_tax(self._table.headings["order_tax"]):
            return {}
        if (tax := self._table.read_or_skip(rows[0], "order_tax", read)) is None:
            return {}
        # Shopify names each tax with its rate, as in `IVA 22%`.
        named = _RATE.search(str(rows[0].cells.get("tax_name", "")))
        rate = Decimal(named[1].replace(",", ".")) if named else Decimal(0)
        error = abs(tax - total * rate / (100 + rate))
        return {"tax": tax, "one_tax_rate": error <= minor_unit(currency) * (1 + len(rows))}


def _holds_rates(table: Table) -> bool:
    """Return whether a column such as `VAT` has 22 for 22%, and so repeats for different totals."""
    if "%" in table.headings.get("order_tax", ""):
        return True
    pairs = {
        (row.cells["order_tax"], row.cells["total"])
        for row in table.rows
        if "total" in row.cells and re.search("[1-9]", str(row.cells.get("order_tax", "")))
    }
    taxes = {tax for tax, _ in pairs}
    return len(taxes) <= MAX_RATES and len(taxes) < len(pairs)
