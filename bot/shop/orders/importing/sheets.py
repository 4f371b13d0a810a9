"""Decoding a CSV file or a workbook into rows of cells."""

import codecs
import csv
import io
import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from xml.etree import ElementTree

from bot.media.encoding import encoding_of
from bot.shop.orders.importing import sparse
from bot.shop.orders.importing.columns import HEADER_WITHIN, header_score
from bot.shop.orders.importing.options import ImportRefused, Phrase, Place, row_of

MAX_UNPACKED = 300_000_000
MAX_ODS_CELLS = 100_000_000
"""This is calamine's own limit."""
ERROR = "#ERROR!"
ZIP, OLD_EXCEL = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
ODS = b"opendocument.spreadsheet"
_ERROR_CELL = re.compile(rb'<(?:\w+:)?c(?=[^<>]* t="e")[^<>]* r="([A-Z]{1,3})([0-9]{1,7})"')

Cell = str | Decimal
"""A workbook's numbers stay numbers, so their decimal mark is never in question."""


@dataclass
class Sheet:
    name: Place
    rows: Iterable[Sequence[object]]
    currency: str | None = None
    """The currency sign in the workbook's number formats, if there is exactly one."""
    delimited: bool = False
    row_numbers: Sequence[int] | None = None
    """The rows' numbers in the file, if `rows` leaves out the empty ones."""


def open_sheets(data: bytes, name: str) -> Iterator[Sheet]:
    """Yield the sheets of a file. The file's content decides its format, and its name does not."""
    if data.startswith((ZIP, OLD_EXCEL)):
        yield from _workbook(data, name)
    else:
        yield Sheet(name, _delimited(data, name), delimited=True)


def cell(value: object) -> Cell:
    if isinstance(value, str):
        return value.strip()
    if isinstance(value, float | int) and not isinstance(value, bool):
        return Decimal(f"{value:.15g}")
    return str(value)


def _delimited(data: bytes, name: str) -> Iterator[list[str]]:
    data = data.removeprefix(codecs.BOM_UTF8)

    def rows(delimiter: str, *, strict: bool) -> Iterator[list[str]]:
        lines = io.TextIOWrapper(io.BytesIO(data), encoding, newline="")
        return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)

    def fit(delimiter: str) -> int:
        best = 0
        with suppress(csv.Error):  # The wrong delimiter can make one huge cell of the file.
            for row in islice(rows(delimiter, strict=False), HEADER_WITHIN):
                best = max(best, header_score(row))
        return best

    done = 0
    try:
        encoding = encoding_of(data)
        # Without `strict`, an unclosed quotation mark would turn all later orders into one cell.
        for row in rows(max(",;\t|", key=fit), strict=True):
            yield row
            done += 1
    except csv.Error:
        raise ImportRefused(row_of(name, done + 1) if done else name, Phrase("quotes")) from None
    except UnicodeError:
        raise ImportRefused(name, Phrase("encoding")) from None


def _workbook(data: bytes, name: str) -> Iterator[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    damage = (
        zipfile.BadZipFile,
        zlib.error,
        ElementTree.ParseError,
        EOFError,
        RuntimeError,
        KeyError,
    )
    try:
        currency = _inspect_archive(data, name) if data.startswith(ZIP) else None
        data, errors, row_numbers = _prepared(data) if data.startswith(ZIP) else (data, {}, {})
        book = CalamineWorkbook.from_filelike(io.BytesIO(data))
        shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        for title in shown:
            if (sheet := book.get_sheet_by_name(title)).height:
                where = Phrase("sheet_of", file=name, sheet=title) if len(shown) > 1 else name
                first_column = sheet.start[1] if sheet.start else 0
                rows = _with_errors(sheet.iter_rows(), errors.get(title, {}), first_column)
                yield Sheet(where, rows, currency, row_numbers=row_numbers.get(title))
    except (CalamineError, *damage) as error:
        if ODS in data[:100]:  # Calamine hides why it refused such a file.
            raise ImportRefused.because(name, "cells", MAX_ODS_CELLS) from None
        raise ImportRefused(name, Phrase("workbook", error=str(error))) from None


def _inspect_archive(data: bytes, name: str) -> str | None:
    """Refuse a workbook that unpacks too large. Return the currency in its number formats."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if sum(part.file_size for part in archive.infolist()) > MAX_UNPACKED:
            raise ImportRefused.because(name, "unpacked", MAX_UNPACKED // 10**6)
        if "xl/styles.xml" not in archive.namelist():
            return None
        with archive.open("xl/styles.xml") as part:
            styles = ElementTree.fromstring(part.read(MAX_UNPACKED))
    used = {style.get("numFmtId") for style in styles.iterfind("{*}cellXfs/*")}
    formats = (f for f in styles.iterfind("{*}numFmts/*") if f.get("numFmtId") in used)
    # In a format, `[$` starts a currency tag and is not a dollar sign.
    signs = {
        sign for f in formats for sign in re.findall(r"[€£¥]|(?<!\[)\$", f.get("formatCode", ""))
    }
    return signs.pop() if len(signs) == 1 else None


def _prepared(data: bytes) -> tuple[bytes, dict[str, dict[int, list[int]]], dict[str, list[int]]]:
    """Return the archive with its sparse sheets compacted, and their errors and row numbers."""
    errors, row_numbers, rewritten = {}, {}, {}
    for title, path, xml in _worksheets(data):
        if compacted := sparse.compacted(xml):
            rewritten[path], row_numbers[title] = compacted
        errors[title] = _error_cells(rewritten.get(path, xml))
    return _with_parts(data, rewritten) if rewritten else data, errors, row_numbers


def _worksheets(data: bytes) -> Iterator[tuple[str, str, bytes]]:
    """Yield the title, the path and the XML of each sheet, if the archive is an xlsx."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            return
        links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
        parts = {link.get("Id"): link.get("Target", "").removeprefix("/xl/") for link in links}
        workbook = ElementTree.fromstring(archive.read("xl/workbook.xml"))
        for sheet in workbook.iterfind("{*}sheets/*"):
            link = next((sheet.get(name) for name in sheet.attrib if name.endswith("}id")), None)
            path = f"xl/{parts[link]}"
            yield sheet.get("name", ""), path, archive.read(path)


def _with_parts(data: bytes, parts: dict[str, bytes]) -> bytes:
    """Return a copy of the archive in which these parts are replaced."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(copy, "w") as new:
        for path in old.namelist():
            new.writestr(path, parts.get(path) or old.read(path))
    return copy.getvalue()


def _error_cells(xml: bytes) -> dict[int, list[int]]:
    """Return the columns of a sheet's cells that have a formula error, by row.

    Calamine reads such a cell as empty, which could hide a refund.
    """
    rows = defaultdict(list)
    for letters, row in _ERROR_CELL.findall(xml) if b' t="e"' in xml else ():
        rows[int(row)].append(sparse.column_number(letters) - 1)
    return rows


def _with_errors(
    rows: Iterable[Sequence[object]], errors: dict[int, list[int]], first_column: int
) -> Iterator[Sequence[object]]:
    for number, row in enumerate(rows, start=1):
        if columns := errors.get(number):
            row = [ERROR if at in columns else value for at, value in enumerate(row, first_column)]
        yield row
