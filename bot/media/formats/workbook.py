"""Reads a workbook's cells as a spreadsheet shows them. Whatever is hidden is left out."""

import re
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, time
from decimal import ROUND_HALF_UP, Decimal
from io import BytesIO
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from bot.media import Unreadable
from bot.media.formats.blocks import link_suffix

ZIP, OLD_EXCEL = SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_LINK_FORMULA = re.compile(r'=HYPERLINK\("([^"]+)"\s*[,)]', re.IGNORECASE)
_FORMAT_TOKEN = re.compile(r'"([^"]*)"|\\(.)|\[\$([^]-]*)[^]]*\]|\[[^]]*\]|[_*].|(General|.)')
"""The groups are a quoted text, an escaped character, a currency sign, and any other code."""
_DIGITS = "0", "#", "?"
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_STYLE_NAME = "{urn:oasis:names:tc:opendocument:xmlns:style:1.0}name"
_MAX_REPEATS = 1024

Rows = list[list[str]]


def sheets(data: bytes) -> Iterator[tuple[str, Rows]]:
    """Yield the name and the rows of each sheet that is not hidden."""
    if data.startswith(OLD_EXCEL):
        raise Unreadable("old_workbook")
    with zipfile.ZipFile(BytesIO(data)) as archive:
        if "content.xml" in archive.namelist():
            return _ods_sheets(ElementTree.fromstring(archive.read("content.xml")))
    return _xlsx_sheets(data)


def _xlsx_sheets(data: bytes) -> Iterator[tuple[str, Rows]]:
    from openpyxl import load_workbook

    values, formulas = (load_workbook(BytesIO(data), data_only=each) for each in (True, False))
    for sheet in (each for each in values.worksheets if each.sheet_state == "visible"):
        hidden = [range(x.min, x.max + 1) for x in sheet.column_dimensions.values() if x.hidden]
        rows = defaultdict[int, dict[int, str]](dict)
        # `iter_rows` would create every empty cell up to the last one that has a style.
        for (row, column), cell in sheet._cells.items():
            is_hidden = sheet.row_dimensions[row].hidden or any(column in x for x in hidden)
            if cell.value is not None and cell.data_type != "e" and not is_hidden:
                formula = formulas[sheet.title].cell(row, column).value
                rows[row][column] = _linked(cell, str(formula))
        columns = sorted({column for cells in rows.values() for column in cells})
        yield (
            sheet.title,
            [[rows[row].get(column, "") for column in columns] for row in sorted(rows)],
        )


def _linked(cell: Any, formula: str) -> str:
    label, link = _shown(cell.value, cell.number_format), _LINK_FORMULA.match(formula)
    address = link[1] if link else cell.hyperlink and cell.hyperlink.target
    return label + link_suffix(label, address or "")


def _shown(value: Any, number_format: str) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M}".removesuffix(" 00:00")
    if isinstance(value, time):
        return f"{value:%H:%M}"
    if type(value) in (int, float):
        return _formatted(Decimal(f"{value:.15g}"), number_format)
    return str(value)


def _formatted(number: Decimal, number_format: str) -> str:
    """Write a number in an Excel format, such as `"£"0.00`, `0%` or `00000 000000`.

    A file does not say which marks its owner sees, so thousands get none: "1,200" can mean 1.2.
    """
    tokens = [("".join(x[:3]), x[3]) for x in _FORMAT_TOKEN.findall(number_format.split(";")[0])]
    codes = [code for _, code in tokens]
    sign, number = "-" * (number < 0), abs(number) * 100 ** codes.count("%")
    if not {*codes} & {*_DIGITS, "General"} or re.search(r"E[+-]|\?/|0,+$", "".join(codes)):
        return f"{sign}{number:f}"  # The format is for text, fractions, powers or thousands.
    point = codes.index(".") if "." in codes else len(codes)
    places = sum(code in _DIGITS for code in codes[point:])
    rounded = number.scaleb(places).to_integral_value(ROUND_HALF_UP).scaleb(-places)
    whole, _, decimals = f"{rounded:.{places}f}".partition(".")
    decimals = decimals.rstrip("0").ljust(codes[point:].count("0"), "0")
    parts = [x + {",": "", "General": f"{number:f}"}.get(code, code) for x, code in tokens]
    slots = [n for n, code in enumerate(codes) if code in _DIGITS]
    for n in reversed(slots):
        if n > point:
            parts[n] = ""
        else:  # The leftmost placeholder takes all the digits that remain.
            whole, digits = ("", whole) if n == slots[0] else (whole[:-1], whole[-1:])
            parts[n] = digits or "0" * (codes[n] == "0")
    if places:
        parts[point] = f".{decimals}".rstrip(".")
    return sign + "".join(parts).strip()


def _ods_sheets(root: Element) -> Iterator[tuple[str, Rows]]:
    hidden_styles = {
        style.get(_STYLE_NAME)
        for style in root.iterfind(".//{*}style")
        if style.find(f"*[@{_TABLE}display='false']") is not None
    }
    for table in root.iter(f"{_TABLE}table"):
        if table.get(f"{_TABLE}style-name") not in hidden_styles:
            columns = _repeated(table.iter(f"{_TABLE}table-column"))
            hidden = {n for n, column in enumerate(columns) if not _is_visible(column)}
            yield (
                table.get(f"{_TABLE}name", ""),
                [
                    [_ods_cell(x) for n, x in enumerate(_repeated(iter(row))) if n not in hidden]
                    for row in filter(_is_visible, table.iter(f"{_TABLE}table-row"))
                ],
            )


def _is_visible(element: Element) -> bool:
    return element.get(f"{_TABLE}visibility", "visible") == "visible"


def _repeated(elements: Iterator[Element]) -> Iterator[Element]:
    for each in elements:
        yield from [each] * min(int(each.get(f"{_TABLE}number-columns-repeated", 1)), _MAX_REPEATS)


def _ods_cell(cell: Element) -> str:
    if any(key.endswith("}value-type") and kind == "error" for key, kind in cell.items()):
        return ""
    return "\n".join(map(_ods_text, cell.iterfind("{*}p")))


def _ods_text(element: Element) -> str:
    start = {"s": " ", "tab": " ", "line-break": "\n"}.get(element.tag.rpartition("}")[2])
    text = (start or element.text or "") + "".join(_ods_text(x) + (x.tail or "") for x in element)
    return text + link_suffix(text, element.get("{http://www.w3.org/1999/xlink}href", ""))
