"""Reading an order's lines, and checking that they add up to its total."""

from collections.abc import Sequence
from decimal import Decimal
from functools import partial
from typing import Any

from bot.shop.orders import items
from bot.shop.orders.importing.amounts import Amounts
from bot.shop.orders.importing.hints import Hint, records_money_back
from bot.shop.orders.importing.table import Row, Table
from bot.shop.orders.importing.values import packed_item, quantity
from bot.shop.orders.items import Line
from bot.shop.orders.statuses import plain


class LineReader:
    def __init__(self, table: Table, amounts: Amounts) -> None:
        self._table, self._amounts = table, amounts
        packed = (name for name in table.headings if name.startswith("lineitem"))
        self._packed = sorted(packed, key=lambda name: (len(name), name))
        self._net = plain(table.headings.get("quantity", "")) == "quantityrefund"
        """The quantities leave out the units that the shop has refunded."""

    def read(self, row: Row, currency: str, *, partly_shipped: bool) -> list[Line]:
        read = self._table.read
        lines = [read(row, name, packed_item) for name in self._packed if name in row.cells]
        if "item" in row.cells:
            count = read(row, "quantity", quantity)
            if "price" in self._table.headings:
                paid = self._amount(row, "price", currency) * count
                paid -= abs(self._amount(row, "line_discount", currency))
            else:
                paid = self._amount(row, "line_total", currency)
            tax = self._amount(row, "line_tax", currency) if "line_tax" in row.cells else None
            waits = partly_shipped and row.cells.get("line_status") in ("pending", "unfulfilled")
            lines.append(Line(str(row.cells["item"]), count, paid + (tax or 0), waits, tax))
        return lines

    def drop_unreadable(self, rows: Sequence[Row], currency: str) -> None:
        """Leave out and report the item of a one-row order, if it has a cell such as `2 + 1`."""
        row, *others = rows
        if others or "item" not in row.cells:
            return
        amount = partial(self._amounts.unrounded, currency=currency)
        for name, reader in ("quantity", quantity), ("price", amount), ("line_total", amount):
            if name in row.cells and self._table.read_or_skip(row, name, reader) is None:
                row.cells.pop("item", None)

    def credits(self, rows: Sequence[Row], currency: str) -> list[Hint]:
        """Return the lines that record money given back, such as `Refund` at a negative price."""
        return [
            (self._table.headings["item"], row.cells["item"])
            for row in rows
            if "item" in row.cells
            and any(self._amount(row, name, currency) < 0 for name in ("price", "line_total"))
            and records_money_back(str(row.cells["item"]))
        ]

    def columns(self, order: dict[str, Any], rows: Sequence[Row]) -> dict[str, Any]:
        """Return the order's `items`, and what follows from them, as read from its rows."""
        currency, refunded = order["currency"], order.get("refunded", Decimal(0))
        written, partly_shipped = [], order.get("partly_shipped", False)
        for row in rows:
            with self._table.errors_in(row):
                written += self.read(row, currency, partly_shipped=partly_shipped)
        if not written:
            return {}
        lines = [line for line in written if line.quantity and line.paid >= 0]
        with self._table.errors_in(rows[0]):
            totals = self._possible_totals(order, rows)
        splittable, returned = items.add_up(lines, totals, currency), Decimal(0)
        if self._net and refunded:
            # A line's own total, tax or discount would still include its refunded units.
            if "price" not in self._table.headings or "line_tax" in self._table.headings:
                splittable = False
            elif not splittable and items.add_up(lines, [totals[0] - refunded], currency):
                splittable, returned = True, refunded
        found = {
            "items": items.stored(lines, currency),
            "splittable": splittable,
            "returned": returned,
        }
        if "tax" in order and items.have_one_tax_rate(
            lines, order["total"], order["tax"], currency
        ):
            found["one_tax_rate"] = True
        return found

    def _possible_totals(self, order: dict[str, Any], rows: Sequence[Row]) -> list[Decimal]:
        """Return what the lines may add up to, first with no order-wide discount or tax.

        An export does not say whether its prices already include its tax and its discount.
        """
        currency = order["currency"]
        tax, shipping_tax, discount = (
            abs(self._amount(rows[0], name, currency))
            for name in ("tax", "shipping_tax", "discount")
        )
        of_lines = sum(abs(self._amount(row, "line_discount", currency)) for row in rows)
        goods = order["total"] - order.get("shipping", 0)
        return [
            goods + off - added
            for off in (0, discount, max(discount - of_lines, 0))
            for added in (0, tax, max(tax - shipping_tax, 0))
        ]

    def _amount(self, row: Row, name: str, currency: str) -> Decimal:
        if row.cells.get(name, "0.00") == "0.00":  # Most discounts and taxes of an export are zero.
            return Decimal(0)
        return self._table.read(row, name, lambda cell: self._amounts.unrounded(cell, currency))
