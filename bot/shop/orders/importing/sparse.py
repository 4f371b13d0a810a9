"""Closing the gaps between the cells of an xlsx sheet.

Calamine allocates the whole rectangle around a sheet's cells, so one stray cell at CQ1048576 would
take 3 GB. Without its empty rows and columns, the sheet has the same cells in a small rectangle.
"""

import re
from string import ascii_uppercase

SMALL_AREA = 1_000_000
"""A rectangle of up to this many cells is cheap enough to leave as it is."""
_CELL = re.compile(rb"(<(?:\w+:)?c(?:\s[^<>]*?)?\sr=[\"'])([A-Z]{1,3})([0-9]+)(?=[^<>]*[^/<>]>)")
"""This pattern matches the address of a cell that has content."""
_WITHOUT_ADDRESS = re.compile(rb"<(?:\w+:)?c(?=[\s>])(?![^<>]*\sr=)")


def compacted(xml: bytes) -> tuple[bytes, list[int]] | None:
    """Return the sheet without its gaps, and its rows' true numbers, or None if it has few gaps."""
    letters, digits = set(), set()
    for cell in _CELL.finditer(xml):
        letters.add(cell[2])
        digits.add(cell[3])
    columns, rows = sorted(letters, key=column_number), sorted(set(map(int, digits)))
    area = column_number(columns[-1]) * rows[-1] if rows else 0
    # A cell without an address follows the cell before it, so it could collide with a moved one.
    if area <= max(SMALL_AREA, 2 * len(columns) * len(rows)) or _WITHOUT_ADDRESS.search(xml):
        return None
    new_column = {old: _column_letters(new) for new, old in enumerate(columns, start=1)}
    new_row = {old: b"%d" % new for new, old in enumerate(rows, start=1)}
    return _CELL.sub(lambda cell: cell[1] + new_column[cell[2]] + new_row[int(cell[3])], xml), rows


def column_number(letters: bytes) -> int:
    """Return 1 for A, and 27 for AA."""
    return sum((letter - 64) * int(26**n) for n, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> bytes:
    before, last = divmod(number - 1, 26)
    return (_column_letters(before) if before else b"") + ascii_uppercase[last].encode()
