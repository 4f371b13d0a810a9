"""Reading an order's parcels, from one row or from a row for each parcel."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from datetime import date
from functools import partial
from itertools import zip_longest
from typing import Any

from bot.shop.orders.importing.options import BadValue
from bot.shop.orders.importing.sheets import Cell
from bot.shop.orders.importing.table import Row, Table
from bot.shop.orders.importing.values import carrier, quantity, tracking_links, tracking_numbers
from bot.shop.orders.statuses import StatusFlags, status
from bot.shop.parcels import DATES, TRACKING, Parcel, order_columns

Tracking = tuple[str | None, str | None, str | None]
"""A carrier, a tracking number and a link."""

IDENTIFYING = ("tracking_number", "tracking_url")
"""Two rows of an order are different parcels if they differ in one of these fields."""
STATUSES = ("status", "fulfilment")
_ONLY_SHIPPING = StatusFlags.FULFILLED | StatusFlags.PARTLY | StatusFlags.ARRIVED | StatusFlags.PAID


def own_fields(row: Row, first: Row) -> list[str]:
    """Return the fields in which a row may differ from its order's first, as another parcel's."""
    if _identity(row) == _identity(first):
        return []
    statuses = [n for n in STATUSES if _flags(row, n) | _flags(first, n) in _ONLY_SHIPPING]
    return [*DATES, *statuses]


class ParcelReader:
    def __init__(self, table: Table, read_date: Callable[[Cell], date | None]) -> None:
        self._table, self._read_date = table, read_date
        self.is_needed = not table.headings.keys().isdisjoint(
            (*TRACKING, "expected_on", "shipments")
        )

    def columns(self, rows: Sequence[Row]) -> dict[str, Any]:
        """Return the columns of `Order` that these rows of one order give."""
        parcels = [parcel for group in _by_parcel(rows) for parcel in self._parcels(group)]
        columns = order_columns(parcels)
        dates = [name for name in DATES if name in self._table.headings]
        given = {name: value for name, value in columns.items() if value or name in dates}
        if len(parcels) > 1:
            given |= dict.fromkeys(TRACKING)
            if any(parcel.sent for parcel in parcels):  # The first row's status is only its own.
                given["fulfilled"] = all(parcel.sent for parcel in parcels)
                given["arrived"] = all(parcel.arrived for parcel in parcels)
        elif given.keys() & IDENTIFYING:
            given["split"] = None
        return given

    def _parcels(self, rows: Sequence[Row]) -> list[Parcel]:
        """Read the rows of one parcel. The result is several if a cell lists several numbers."""
        row, table = rows[0], self._table
        with table.errors_in(row):
            shipped_on = table.read(row, "shipped_on", self._read_date)
            expected_on = table.read_or_skip(row, "expected_on", self._read_date)
            delivered_on = table.read(row, "delivered_on", self._read_date)
        flags = _flags(row, "status") | _flags(row, "fulfilment")
        parcel = partial(
            Parcel,
            expected_on=expected_on,
            delivered_on=delivered_on,
            sent=StatusFlags.FULFILLED in flags and StatusFlags.PARTLY not in flags,
            arrived=StatusFlags.ARRIVED in flags,
        )
        if listed := table.read_or_skip(row, "shipments", _shipments):
            return [
                parcel(x.carrier, x.tracking_number, x.tracking_url, shipped_on or x.shipped_on)
                for x in listed
            ]
        tracking = self._tracking(row)
        items = self._items(rows) if len(tracking) == 1 else {}
        return [parcel(*each, shipped_on, items=items) for each in tracking]

    def _tracking(self, row: Row) -> list[Tracking]:
        """Pair a row's numbers with its carriers and links. A single one is for all numbers."""
        read = self._table.read_or_skip
        numbers, links = read(row, "tracking_number", tracking_numbers) or ([], [])
        links = read(row, "tracking_url", tracking_links) or links
        count, name = max(len(numbers), len(links), 1), read(row, "carrier", carrier)
        names = re.split(r" *[,;|/] *", name or "")
        carriers = names if 1 < len(names) == count else [name] * count
        return list(zip_longest(carriers, numbers, links * count if len(links) == 1 else links))

    def _items(self, rows: Sequence[Row]) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for row in rows:
            if "item" in row.cells:
                counts[str(row.cells["item"])] += self._table.read(row, "quantity", quantity)
        return dict(+counts)


def _by_parcel(rows: Sequence[Row]) -> list[list[Row]]:
    """Group an order's rows. A row with neither tracking nor a total continues the one above."""
    groups: dict[tuple[Cell | None, ...], list[Row]] = {}
    key = _identity(rows[0])
    for row in rows:
        if "total" in row.cells or any(_identity(row)):
            key = _identity(row)
        groups.setdefault(key, []).append(row)
    return list(groups.values())


def _identity(row: Row) -> tuple[Cell | None, ...]:
    return tuple(map(row.cells.get, IDENTIFYING))


def _flags(row: Row, name: str) -> StatusFlags:
    return status(str(row.cells.get(name, "")))


def _shipments(cell: Cell) -> list[Parcel]:
    """Read the JSON in which WebToffee exports the entries of WooCommerce's tracking plugins."""
    # Only such a file pays for importing pydantic.
    from bot.shop.orders.woo_tracking import SHIPMENTS

    try:
        return [shipment.parcel() for shipment in SHIPMENTS.validate_json(str(cell))]
    except ValueError:
        raise BadValue(cell, "no_shipments") from None
