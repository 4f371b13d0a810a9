"""Finding the table of orders in a sheet, among its titles, blank rows, notes and totals."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, count, islice
from typing import TypeVar

from bot.shop.orders.importing.columns import HEADER_WITHIN, OPTIONAL, columns, header_score
from bot.shop.orders.importing.hints import Hint, HintFinder, records_money_back
from bot.shop.orders.importing.options import BadValue, ImportRefused, Phrase, Place, row_of
from bot.shop.orders.importing.sheets import ERROR, Cell, Sheet, cell
from bot.shop.orders.importing.values import EMPTY

T = TypeVar("T")

MAX_ROWS = 500_000
_SUM = re.compile(
    r"(?i)(grand |sub[ -]?|sous[ -])?(total[esi]?|totales|totaux|tot|suma?|somm?a|somme"
    r"|(ins)?gesamt|(gesamt|zwischen|end)?summe)(?![\w/-]|\.\d)"
)
_ERRORS = {ERROR, "#N/A", "#N/D", "#REF!", "#RIF!", "#VALUE!", "#VALORE!", "#DIV/0!", "#NAME?"}
_ERRORS |= {"#NV", "#BEZUG!", "#WERT!", "#VALEUR!", "#¡REF!", "#¡VALOR!", "#VALOR!"}


@dataclass(slots=True)
class Row:
    number: int
    cells: dict[str, Cell]
    """The row's values by field name, without the empty ones."""
    fingerprint: int
    """A hash of the whole row, including the columns that are not read."""
    hints: Sequence[Hint] = ()
    """The heading and value of each unread cell that may record money given back."""


@dataclass
class Table:
    name: Place
    headings: dict[str, str]
    rows: list[Row] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)
    ignored: list[str] = field(default_factory=list)
    unread: list[Phrase] = field(default_factory=list)
    """The place and fault of each cell that `read_or_skip` has left out."""
    watches_columns: bool = False
    """Whether the table has an unread column that could hold a hint, such as `Notes`."""

    def read(self, row: Row, name: str, reader: Callable[[Cell], T]) -> T:
        """Read one field of a row. An error gets the field's heading."""
        try:
            return reader(row.cells.get(name, ""))
        except BadValue as error:
            error.cause = Phrase("under", heading=self.headings[name], cause=error.cause)
            raise

    def read_or_skip(self, row: Row, name: str, reader: Callable[[Cell], T]) -> T | None:
        """Read an optional field. A bad cell is left out, unless an option would settle it."""
        try:
            return self.read(row, name, reader) if name in row.cells else None
        except BadValue as error:
            if error.option:
                raise
            self.unread.append(
                Phrase("note", where=row_of(self.name, row.number), cause=error.cause)
            )
            return None

    @contextmanager
    def errors_in(self, row: Row) -> Iterator[None]:
        """Turn a `BadValue` into a refusal that names this row."""
        try:
            yield
        except BadValue as error:
            where = row_of(self.name, row.number)
            raise ImportRefused(where, error.cause, error.option, error.value) from None

    def values(self, *fields: str) -> Iterator[Cell]:
        wanted = [name for name in fields if name in self.headings]
        return (row.cells[name] for name in wanted for row in self.rows if name in row.cells)


def find_table(sheet: Sheet) -> Table | None:
    """Return the sheet's table of orders, or None if no row near the top looks like a header."""
    rows = zip(sheet.row_numbers or count(1), sheet.rows, strict=False)
    top = list(islice(rows, HEADER_WITHIN))
    start, header = max(top, key=lambda numbered: header_score(numbered[1]), default=(0, ()))
    if header_score(header) < 2:
        return None
    places = columns(header, row_of(sheet.name, start))
    found = Table(sheet.name, {name: str(header[at]).strip() for name, at in places.items()})
    found.ignored = _ignored(header, set(places.values()))
    # A column such as `Tracking` may say "returned", so it is searched as an unknown one is.
    hints = HintFinder(header, {at for name, at in places.items() if name not in OPTIONAL})
    found.watches_columns = bool(hints.watched)
    filled = ((number, row) for number, row in chain(top, rows) if row.count("") < len(row))
    for seen, (number, row) in enumerate(filled, start=1):
        if seen > MAX_ROWS:
            raise ImportRefused.because(sheet.name, "rows", MAX_ROWS)
        if number <= start:
            continue
        if sheet.delimited and any(map(cell, row[len(header) :])):
            raise ImportRefused(row_of(sheet.name, number), Phrase("extra_cells"))
        cells = {
            name: value
            for name, at in places.items()
            if at < len(row) and row[at] != "" and (value := cell(row[at])) not in EMPTY
        }
        if has_error := not _ERRORS.isdisjoint(cells.values()):
            # A lookup of a tracking number gives #N/A until the order ships.
            cells = {n: x for n, x in cells.items() if x not in _ERRORS or n not in OPTIONAL}
        if row == header or (cells.keys() <= OPTIONAL and "tracking_number" not in cells):
            continue
        if _is_remark(cells, row):
            found.skipped.append(number)
        elif has_error and not _ERRORS.isdisjoint(cells.values()):
            heading = next(found.headings[name] for name in cells if cells[name] in _ERRORS)
            raise ImportRefused(row_of(sheet.name, number), Phrase("formula", heading=heading))
        else:
            found.rows.append(Row(number, cells, hash(tuple(row)), hints.find(row)))
    return found


def _ignored(header: Sequence[object], read: set[int]) -> list[str]:
    """Return the unread headings. Those about refunds come first, as a report shows only a few."""
    names = [" ".join(str(name).split())[:40] for at, name in enumerate(header) if at not in read]
    return sorted(filter(None, names), key=lambda name: not records_money_back(name))


def _is_remark(cells: dict[str, Cell], row: Sequence[object]) -> bool:
    # A note or a sum's label may stand in the items' column.
    is_item = "item" in cells and ("id" in cells or (len(cells) > 1 and "total" not in cells))
    if is_item or "@" in str(cells.get("email")):
        return False
    filled = [text for value in row if (text := str(cell(value)))]
    # A lone cell is a remark, unless it is an order number or a whole row that was not split.
    if len(filled) == 1:
        return bool(re.search(r"[^\d\s] | \D|^\D+$", filled[0])) and not re.search(
            r"[,;\t].*@", filled[0]
        )
    return any(map(_SUM.match, [str(cells["id"])] if "id" in cells else filled))
