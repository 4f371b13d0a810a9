"""Parses a sheet of questions and answers, from CSV or a workbook. Other columns are left out."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import time
from itertools import zip_longest

from bot.media import Unreadable
from bot.media.formats import blocks, html, text

HEADER_WITHIN = 20
DELIMITERS = "\t;|,"
WORKBOOK_SIGNATURES = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
_MARKUP = re.compile(r"<(p|br|div|ul|ol|a|b|strong|em|span)\b[^<>]*>", re.IGNORECASE)
_NUMBER_LABELS = {"id", "nr", "number"}

Rows = list[list[str]]


def read(data: bytes) -> list[tuple[str, str]]:
    """Return the pairs of question and answer. The file's content decides its format."""
    if data.startswith(WORKBOOK_SIGNATURES):
        found = [pair for rows in workbook(data) for pair in _pairs(rows)]
    else:
        source = text.decoded(data)
        found = max((_delimited(source, each) for each in DELIMITERS), key=len)
    if not found:
        raise Unreadable("columns")
    return [(" ".join(_plain(question).split()), _plain(answer)) for question, answer in found]


def workbook(data: bytes) -> Iterator[Rows]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for sheet in book.sheets_metadata:
        if sheet.visible == SheetVisibleEnum.Visible:
            yield [list(map(_cell, row)) for row in book.get_sheet_by_name(sheet.name).to_python()]


def delimited_rows(source: str, delimiter: str, *, strict: bool) -> Rows:
    """Return the rows. Without `strict`, an unclosed quotation mark swallows all later rows.

    A cell keeps its leading space if possible, so that "5,90" and "38, 40" can be joined again.
    """
    skip = bool(re.search(rf'(?m)(^|{re.escape(delimiter)}) +"', source))
    lines = io.StringIO(source)
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=skip, strict=strict))


def _cell(value: object) -> str:
    if isinstance(value, time):
        return f"{value:%H:%M}"
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def _delimited(source: str, delimiter: str) -> list[tuple[str, str]]:
    with suppress(csv.Error):
        return list(_pairs(delimited_rows(source, delimiter, strict=True), delimiter))
    with suppress(csv.Error):
        if _header(delimited_rows(source, delimiter, strict=False)):
            raise Unreadable("quotes")
    return []


def _pairs(rows: Rows, delimiter: str = "") -> Iterator[tuple[str, str]]:
    rows = [row for row in rows if "".join(row).strip()]
    if header := _header(rows):
        at, columns = header
        width = len(rows[at])
        body = [row for row in rows[at + 1 :] if row != rows[at]]
    else:
        body, columns = _without_header(rows)
        width = max(map(len, body), default=0)
    for question, answer in columns:
        pairs: list[list[str]] = []
        for row in body:
            if delimiter and len(row) > width == answer + 1:  # The answer lacks quotation marks.
                row = [*row[:answer], _rejoined(row[answer:], delimiter)]
            asked, answered = (cell_at(row, n) for n in (question, answer))
            if asked:
                pairs.append([asked, answered])
            elif pairs and not "".join(row[:answer]).strip():  # The answer goes on in this row.
                pairs[-1][1] += f"\n{answered}"
        yield from ((q, a) for q, a in pairs if _plain(a) and not re.match(r"#\s|//", q))


def cell_at(row: Sequence[str], column: int) -> str:
    """Return a cell's text, which is empty if the row is too short to have that cell."""
    return row[column].strip() if column < len(row) else ""


def _rejoined(cells: Sequence[str], delimiter: str) -> str:
    """Join the cells of an unquoted answer. Only the decimals in "5,90" get no space."""
    first, *rest = [cell for cell in cells if cell.strip()] or [""]
    return first + "".join(f"{delimiter}{'' if x[0].isdigit() else ' '}{x.strip()}" for x in rest)


def _header(rows: Rows) -> tuple[int, list[tuple[int, int]]] | None:
    """Return the header's row, and its pairs of columns. Each language may have a pair."""

    def headed(row: Sequence[str], names: frozenset[str]) -> list[int]:
        cells = {n: {*re.findall(r"[^\W\d_]+", cell.casefold())} for n, cell in enumerate(row)}
        fitting = {
            n: words - names
            for n, words in cells.items()
            if len(words) <= 4 and words & names and not words & _NUMBER_LABELS
        }
        # "Answer (EN)" names a language, whereas "Answer notes" is another column.
        exact = [n for n, others in fitting.items() if all(len(word) == 2 for word in others)]
        return exact or list(fitting)

    for at, row in enumerate(rows[:HEADER_WITHIN]):
        questions, answers = headed(row, blocks.QUESTION_LABELS), headed(row, blocks.ANSWER_LABELS)
        if questions and answers and not {*questions} & {*answers}:
            return at, list(zip(questions, answers, strict=False))
    return None


def _without_header(rows: Rows) -> tuple[Rows, list[tuple[int, int]]]:
    """Take the column in which most cells are questions, and the next one as their answers."""
    rows = [row for row in rows if len([*filter(str.strip, row)]) > 1]
    counts = [sum(map(blocks.is_question, column)) for column in zip_longest(*rows, fillvalue="")]
    if not rows or max(counts) < len(rows) / 2:
        return [], []
    column = counts.index(max(counts))
    first = next(n for n, x in enumerate(rows) if blocks.is_question(cell_at(x, column)))
    return rows[min(first, 1) :], [(column, column + 1)]


def _plain(cell: str) -> str:
    cell = text.without_comments(cell.replace("_x000D_", "")).strip()
    return blocks.text_of(html.parse(cell)) if _MARKUP.search(cell) else cell
