"""Parsing amounts as people write them: `1,234.50`, `1.234,50 €`, `CHF 1'234.50`."""

import re
from collections.abc import Iterable
from decimal import Decimal

from babel.numbers import get_currency_precision

from bot.shop.money import decimals, rounded
from bot.shop.orders.importing.currencies import SHARED, currency_in
from bot.shop.orders.importing.options import BadValue
from bot.shop.orders.importing.sheets import Cell

MARKS = {"comma": ",", "point": "."}
LARGEST = Decimal("1e12")
FLOAT_TOLERANCE = Decimal("1e-6")
_CLEAN = re.compile(r"[0-9]{1,12}(\.[0-9]{1,2})?")
_EITHER = re.compile(r"[1-9][0-9]{0,2}([.,])[0-9]{3}")
_EURO_AS_MARK = re.compile(r"(?<=\d)\s?€\s?(\d\d)$")
"""The French write 12,50 € as 12€50."""
_UNGROUPED = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}
_WRITTEN = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{2,3}})*[{group} '’][0-9]{{3}})"
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, group in (".,", ",.")
}


def split(written: Cell) -> tuple[str, str]:
    """Split a written amount into its currency, which may be empty, and its number."""
    if isinstance(written, Decimal) or _CLEAN.fullmatch(written):
        return "", str(written)
    sign, rest = currency_in(_EURO_AS_MARK.sub(r",\1 €", written))
    if sign in SHARED and (named := currency_in(rest))[0]:
        sign, rest = named
    number = " ".join(rest.replace("−", "-").split()).lstrip("'+ ")
    return sign, number[:-1] if number.endswith((",-", ".-", ",–", ".–")) else number


class Amounts:
    """Parses one sheet's amounts. The sheet's other amounts decide how `1.234` is read."""

    def __init__(self, cells: Iterable[Cell], decimal: str | None) -> None:
        self._chosen = MARKS[decimal] if decimal else None
        self._seen: set[str] = set()
        self.signs: set[str] = set()
        for written in {cell for cell in cells if isinstance(cell, str)}:
            sign, number = split(written)
            if sign:
                self.signs.add(sign)
            if len(marks := _marks(number)) == 1:
                self._seen.add(marks)

    def read(self, written: Cell, currency: str) -> Decimal:
        """Parse an amount, and refuse text that has more decimals than the currency has.

        A workbook's number is rounded instead, because the owner sees a formula's result rounded
        too.
        """
        amount = self.unrounded(written, currency)
        whole = rounded(amount, currency)
        if isinstance(written, str) and abs(whole - amount) > FLOAT_TOLERANCE:
            raise BadValue(written, "many_decimals", currency=currency)
        return whole

    def unrounded(self, written: Cell, currency: str) -> Decimal:
        if isinstance(written, Decimal):
            amount = written
        elif not written or (self._chosen != "," and _CLEAN.fullmatch(written)):
            amount = Decimal(written or 0)
        else:
            amount = self._parsed(written, currency)
        if not amount.is_finite() or abs(amount) >= LARGEST:
            raise BadValue(written, "huge_amount")
        return amount

    def _parsed(self, written: str, currency: str) -> Decimal:
        number = split(written)[1]
        if number in ("", "-", "–"):
            return Decimal(0)
        negative = number[0] in "-(" or number[-1] == "-"
        number = number.strip("-() ") if negative else number
        marks = _marks(number)
        if not marks:
            raise BadValue(written, "no_amount")
        if self._chosen and self._chosen not in marks:
            raise BadValue(written, "other_decimal", "decimal")
        mark = self._chosen or marks[0]
        if not self._chosen and (either := _EITHER.fullmatch(number)):
            mark = self._disambiguate(written, either[1], currency)
        amount = Decimal(number.translate(_UNGROUPED[mark]))
        return -amount if negative else amount

    def _disambiguate(self, written: str, used: str, currency: str) -> str:
        other, three_places = "," if used == "." else ".", decimals(currency) == 3
        usually_whole = get_currency_precision(currency) == 0
        if self._seen == {other}:
            return other
        if usually_whole and not self._seen and not (three_places and used == "."):
            return other
        if three_places and (self._seen or {"."}) == {used} and (self._seen or not usually_whole):
            return used
        raise BadValue(written, "either_decimal", "decimal")


def _marks(number: str) -> str:
    """Return the decimal marks under which this text is a valid number: none, one or both."""
    if len(number) > 40 or not number.strip(".,"):
        return ""
    return "." * bool(_WRITTEN["."].fullmatch(number)) + "," * bool(_WRITTEN[","].fullmatch(number))
