"""Turning the rows of a table into orders."""

import re
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any

from bot.shop.orders.importing.amounts import Amounts, split
from bot.shop.orders.importing.columns import BOOKKEEPING, LINE_FIELDS, OPTIONAL
from bot.shop.orders.importing.currencies import SHARED, currency, currency_in
from bot.shop.orders.importing.dates import Dates
from bot.shop.orders.importing.hints import first_unexplained
from bot.shop.orders.importing.lines import LineReader
from bot.shop.orders.importing.options import BadValue, Options, Phrase, Place, row_of
from bot.shop.orders.importing.parcels import ParcelReader, own_fields
from bot.shop.orders.importing.payments import REFUND_FIELDS, PaymentReader, status_fields
from bot.shop.orders.importing.sheets import Cell
from bot.shop.orders.importing.table import Row, Table
from bot.shop.orders.importing.taxes import TaxReader
from bot.shop.orders.importing.values import country, digits, email, order_number, phone, yes_or_no
from bot.shop.orders.statuses import plain

Values = dict[str, Any]
"""An order's values, by column name. A column that the file omits keeps its stored value."""
FoundOrder = tuple[Values, Place, int]
"""An order's values, with the name of its sheet and the number of its row."""

AMOUNTS = ("total", "shipping", "shipping_tax", "refunded", "is_refunded", "price", "line_total")
DATES = ("delivered_on", "shipped_on", "expected_on", "ordered_on", "paid_on")
_MAY_DIFFER = {"id", *LINE_FIELDS, *OPTIONAL}


@dataclass(slots=True)
class ParsedOrder:
    values: Values
    sheet: Place
    row: Row


class Reader:
    """Reads the orders of one sheet, using that sheet's own date, decimal and currency formats."""

    def __init__(self, table: Table, options: Options, shown_in: str | None) -> None:
        self._table, self._has = table, table.headings
        self._amounts = Amounts(table.values(*AMOUNTS), options.decimal)
        self._dates = Dates(map(str, table.values(*DATES)), options.dates)
        self._lines = LineReader(table, self._amounts)
        self._taxes = TaxReader(table, self._amounts)
        self._parcels = ParcelReader(table, self._date)
        self._statuses = status_fields(table)
        self._is_order_total = plain(self._has["total"]).startswith("ordertotal")
        signs = self._amounts.signs
        hints = [currency_in(self._has["total"])[0], shown_in, *(signs if len(signs) == 1 else ())]
        hinted = next((hint for hint in hints if hint), "") if "currency" not in self._has else ""
        sure = hinted if hinted not in SHARED else ""
        self._currency = sure or options.currency or hinted

    def read_into(self, orders: dict[str, ParsedOrder]) -> None:
        last, rows_of = None, dict[str, list[Row]]()
        for row in self._table.rows:
            with self._table.errors_in(row):
                if row is self._table.rows[-1] and self._is_sum(row, orders):
                    self._table.skipped.append(row.number)
                    continue
                if "id" in row.cells:
                    last = self._table.read(row, "id", order_number)
                elif last is None or not _continues(row):
                    raise BadValue("", "number_missing")
                if (known := orders.get(key := last.lower())) is None:
                    orders[key] = ParsedOrder(self._order(last, row), self._table.name, row)
                elif row.fingerprint == known.row.fingerprint:  # The file repeats the order.
                    rows_of.pop(key, None)
                else:
                    self._check_further_row(known, row)
                rows_of.setdefault(key, []).append(row)
        for key, rows in rows_of.items():
            self._finish(orders[key].values, rows)

    def _finish(self, order: Values, rows: list[Row]) -> None:
        """Add the values that depend on all of an order's rows: tax, items, parcels and hints."""
        with self._table.errors_in(rows[0]):
            self._lines.drop_unreadable(rows, order["currency"])
            order |= self._taxes.columns(order, rows)
        order |= self._lines.columns(order, rows)
        if not order.get("splittable", True):
            self._check_repeated_total(order, rows)
        if self._parcels.is_needed:
            order |= self._parcels.columns(rows)
        hints = [hint for row in rows for hint in row.hints]
        hints += self._lines.credits(rows, order["currency"])
        refunded, unpaid = bool(order.get("refunded")), bool(order.get("unpaid"))
        if hint := first_unexplained(hints, refunded=refunded, unpaid=unpaid):
            order["unclear_cell"] = hint
        elif self._table.watches_columns or not self._has.keys().isdisjoint(REFUND_FIELDS):
            order.setdefault("unclear_cell", None)

    def _order(self, number: str, row: Row) -> Values:
        cells, has = row.cells, self._has
        sign, figure = split(cells.get("total", ""))
        if figure in ("", "-"):
            raise BadValue("", "total_missing", order=number)
        code = currency(str(cells.get("currency", "")), sign, self._currency)
        total = self._amount(row, "total", code)
        address = self._table.read(row, "email" if "email" in cells else "other_email", email)
        order: Values = {"id": number, "email": address, "total": total, "currency": code}

        for name in "billing_phone", "phone":
            if name in cells and (found := self._table.read_or_skip(row, name, phone)):
                order["phone"] = found
        name = "country" if "country" in cells else "billing_country"
        if found := self._table.read_or_skip(row, name, country):
            order["country"] = found
        for name in ("delivered_on", "shipped_on"):
            if name in has:
                order[name] = self._table.read(row, name, self._date)
        if "shipping" in cells:
            order["shipping"] = sum(
                self._amount(row, n, code) for n in ("shipping", "shipping_tax")
            )

        order |= PaymentReader(self._table, row, self._amounts, total, code).read(self._statuses)

        payment = str(cells.get("payment_id", ""))
        if "remote_id" in cells and re.fullmatch("[0-9]+", remote := digits(cells["remote_id"])):
            order["remote_id"] = remote
        if payment and ("remote_id" in order or re.fullmatch(r"(ch|py|pi)_\w+", payment)):
            order["payment_id"] = payment
        return order

    def _check_further_row(self, known: ParsedOrder, row: Row) -> None:
        """Refuse a second row with the same order number, unless it is an item or a parcel."""
        first, number = known.row, known.values["id"]
        here = known.sheet == self._table.name
        earlier = Phrase("row", row=first.number) if here else row_of(known.sheet, first.number)
        of_its_parcel = own_fields(row, first) if here and self._parcels.is_needed else []
        for name, value in row.cells.items():
            if name in _MAY_DIFFER or name in of_its_parcel:
                continue
            if str(value).lower() != str(first.cells.get(name)).lower():
                raise BadValue("", "differs", order=number, place=earlier, heading=self._has[name])
        of_the_order = "item" in row.cells or self._is_order_total
        if "total" in row.cells and not (of_the_order or of_its_parcel):
            raise BadValue("", "repeated", order=number, place=earlier)

    def _check_repeated_total(self, order: Values, rows: list[Row]) -> None:
        """Refuse items of equal value whose repeated total may be each row's own."""
        first, *others = rows
        again = [row for row in others if "total" in row.cells and not own_fields(row, first)]
        values = [round(Decimal(line["price"]) * line["quantity"], 2) for line in order["items"]]
        is_doubtful = len(set(values)) == 1 and sum(values) > order["total"]
        if again and is_doubtful and not self._is_order_total:
            with self._table.errors_in(again[0]):
                earlier = Phrase("row", row=first.number)
                raise BadValue("", "repeated", order=order["id"], place=earlier)

    def _amount(self, row: Row, name: str, code: str) -> Decimal:
        def read(cell: Cell) -> Decimal:
            if (amount := self._amounts.read(cell, code)) < 0:
                raise BadValue(cell, "negative")
            return amount

        return self._table.read(row, name, read)

    def _date(self, cell: Cell) -> date | None:
        return None if cell == "" or yes_or_no(cell) is False else self._dates.read(str(cell))

    def _is_sum(self, row: Row, orders: dict[str, ParsedOrder]) -> bool:
        figures = row.cells.keys() - {"id", "quantity", "price", "line_total", *BOOKKEEPING}
        if figures != {"total"} or re.search(r"\d", str(row.cells.get("id"))):
            return False
        above = [found.values for found in orders.values() if found.sheet == self._table.name]
        total = sum(order["total"] for order in above)
        return bool(above) and self._amount(row, "total", above[0]["currency"]) == total


def _continues(row: Row) -> bool:
    """Return whether a row without a number is an item or a parcel of the order above it."""
    is_parcel = "tracking_number" in row.cells and "email" not in row.cells
    return "total" not in row.cells and ("item" in row.cells or is_parcel)
