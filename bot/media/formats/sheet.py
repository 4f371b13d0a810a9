"""Parses a sheet of questions and answers, from CSV or a workbook. Drafts are left out."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cache
from html import unescape
from itertools import zip_longest
from typing import NamedTuple

from bot.media import Unreadable
from bot.media.formats import blocks, html, text, workbook
from bot.media.formats.drafts import Drafts, is_draft_title
from bot.media.formats.workbook import Rows

HEADER_WITHIN = 20
DELIMITERS = "\t;|,"
_MARKUP = re.compile(r"<(p|br|div|ul|ol|a|b|img|span)(\s[^<>]*|/)?>|</\w+>", re.IGNORECASE)
_NUMBER_LABELS = {"id", "no", "nr", "#"}
_QUALIFIERS = {"text", "faq", "our", "customer", "to", "testo", "cliente", "kunde"}
"""These words leave a heading's meaning as it is, as in "Reply to customer"."""


class _Pair(NamedTuple):
    question: str
    answer: str
    is_draft: bool


def read(data: bytes) -> list[tuple[str, str]]:
    """Return the pairs of question and answer. The file's content decides its format."""
    if data.startswith(workbook.SIGNATURES):
        sheets = (rows for title, rows in workbook.sheets(data) if not is_draft_title(title))
        found = [pair for rows in sheets for pair in _pairs(rows)]
    else:
        found = _from_text(text.decoded(data))
    if not any(pair.answer for pair in found):
        raise Unreadable("columns")
    if not any(pair.answer for pair in found if not pair.is_draft):
        raise Unreadable("drafts")
    return [(pair.question, pair.answer) for pair in found if not pair.is_draft]


def delimited_rows(source: str, delimiter: str, *, strict: bool) -> Rows:
    """Return the rows. Without `strict`, an unclosed quotation mark swallows all later rows.

    A cell keeps its leading space if possible, so that "5,90" and "38, 40" can be joined again.
    """
    skip = bool(re.search(rf'(?m)(^|{re.escape(delimiter)}) +"', source))
    lines = io.StringIO(source)
    return list(csv.reader(lines, delimiter=delimiter, skipinitialspace=skip, strict=strict))


def _from_text(source: str) -> list[_Pair]:
    """Use the delimiter that gives the most answers. If none gives any, raise the first refusal."""
    readings, refusals = [], []
    for delimiter in DELIMITERS:
        try:
            readings.append(_delimited(source, delimiter))
        except Unreadable as refusal:
            refusals.append(refusal)
    best = max(readings, key=lambda pairs: sum(bool(pair.answer) for pair in pairs), default=[])
    if refusals and not best:
        raise refusals[0]
    return best


def _delimited(source: str, delimiter: str) -> list[_Pair]:
    with suppress(csv.Error):
        return list(_pairs(delimited_rows(source, delimiter, strict=True), delimiter))
    with suppress(csv.Error):
        if _header(delimited_rows(source, delimiter, strict=False)):
            raise Unreadable("quotes")
    return []


def _pairs(rows: Rows, delimiter: str = "") -> Iterator[_Pair]:
    rows = [row for row in rows if "".join(row).strip()]
    if header := _header(rows):
        at, columns = header
        width = len(rows[at])
        body = [row for row in rows[at + 1 :] if row != rows[at]]
        drafts = Drafts(rows[at], body)
    else:
        body, columns = _without_header(rows)
        width, drafts = max(map(len, body), default=0), Drafts([], body)
    for question, answer in columns:
        pairs: list[_Pair] = []
        for row in body:
            is_draft = drafts.marks(row)
            if delimiter and len(row) > width == answer + 1:  # The answer lacks quotation marks.
                row = [*row[:answer], _rejoined(row[answer:], delimiter)]
            asked, answered = (cell_at(row, n) for n in (question, answer))
            if asked:
                pairs.append(_Pair(asked, answered, is_draft or drafts.lacks_approval(row)))
            elif pairs and not (is_draft or "".join(row[:answer]).strip()):  # The answer goes on.
                pairs[-1] = pairs[-1]._replace(answer=f"{pairs[-1].answer}\n{answered}")
        for asked, answered, is_draft in pairs:
            if not re.match(r"#\s|//", asked):
                yield _Pair(" ".join(plain(asked).split()), plain(answered), is_draft)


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
        # "Answer (EN)" names a language, whereas "Answer notes" is another column.
        cells = ({*re.findall(r"[^\W\d_]+|#", cell.casefold())} for cell in row)
        return [
            n
            for n, words in enumerate(cells)
            if words & names and words - names <= _harmless_words()
        ]

    for at, row in enumerate(rows[:HEADER_WITHIN]):
        questions, answers = headed(row, blocks.QUESTION_LABELS), headed(row, blocks.ANSWER_LABELS)
        if questions and answers and not {*questions} & {*answers}:
            if len(questions) != len(answers):
                raise Unreadable("ambiguous")
            return at, list(zip(questions, answers, strict=True))
    return None


@cache
def _harmless_words() -> set[str]:
    from babel import Locale

    from bot.locales.catalogue import shipped

    languages = [x for each in shipped() for x in Locale(each).languages.items()]
    names = {name.casefold() for pair in languages if len(pair[0]) == 2 for name in pair}
    return (names | _QUALIFIERS) - _NUMBER_LABELS


def _without_header(rows: Rows) -> tuple[Rows, list[tuple[int, int]]]:
    """Take the column in which most cells are questions, if only one other can hold answers."""
    full = [row for row in rows if _filled(row) > 1]
    counts = [sum(map(blocks.is_question, column)) for column in zip_longest(*full, fillvalue="")]
    if not full or max(counts) < len(full) / 2:
        return [], []
    question = counts.index(max(counts))
    first = next(n for n, x in enumerate(full) if blocks.is_question(cell_at(x, question)))
    body = full[min(first, 1) :]
    columns = ("".join(cell_at(row, n) for row in body) for n in range(len(counts)))
    # A column of numbers before the questions only counts them.
    others = [n for n, x in enumerate(columns) if x and not (n < question and x.isdecimal())]
    others.remove(question)
    if len(others) != 1:
        raise Unreadable("ambiguous")
    unanswered = [x for x in rows if _filled(x) == 1 and blocks.is_question(cell_at(x, question))]
    return body + unanswered, [(question, others[0])]


def _filled(row: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def plain(cell: str) -> str:
    """Return a cell's text without the comments and the HTML that an export leaves in it."""
    cell = text.without_comments(cell.replace("_x000D_", "")).strip()
    if _MARKUP.search(cell):
        return blocks.text_of(html.parse(cell))
    return re.sub(r"&#?\w+;", lambda entity: unescape(entity[0]), cell).strip()
