"""Reads a shop's past tickets, from JSON Lines or a sheet with the columns `text` and `intent`."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from bot.errors import OperatorError
from bot.locales import localize, quoted
from bot.media import Unreadable, documents, isolation
from bot.media.formats import sheet, workbook
from bot.media.formats.text import decoded
from bot.runtime.agents.schema import Intent
from bot.runtime.intents.examples import MAX_LEARNT

COLUMNS = "text", "intent"
SHOWN_PROBLEMS = 10
_JSON = re.compile(r'(?m)^[ \t\[]*\{\s*"')
_NEXT_OBJECT = re.compile(r"[^\s,\[\]]")
_PLACEHOLDER = re.compile(r"#[A-Z]+(/0)?[!?]|#N/?[ADV]|(?i:n/a|null|none|nan|undefined)|Err:\d+")
"""A spreadsheet or an export writes these where a value is missing."""

Ticket = tuple[str, str, str]
"""A ticket is its place in the file, such as "row 3", its text and its intent."""


async def read(file: Path, intents: Sequence[Intent]) -> dict[str, str]:
    """Return each text's intent id. If any ticket is wrong, raise an error that names it."""
    try:
        documents.check_size(file.stat().st_size)
        tickets = await isolation.parse(partial(parse, file.read_bytes()), isolation.Limits(), None)
    except OSError as error:
        raise OperatorError(f"{file} cannot be read: {error.strerror}.") from None
    except Unreadable as error:
        raise OperatorError(f"{file}: {localize(error.text, 'en')}") from None
    except OperatorError as error:
        raise OperatorError(f"{file}: {error}") from None
    ids = {_plain(intent.id): intent.id for intent in intents}
    problems, first = [], dict[str, tuple[str, str]]()
    for place, text, intent in tickets:
        if text and _is_placeholder(text):
            problems.append(f"{file}, {place}: {quoted(text, 60)} is no customer's message.")
        elif not (text and intent):
            problems.append(f"{file}, {place}: the {'intent' if text else 'text'} is missing.")
        elif _plain(intent) not in ids:
            near = "".join(f" Is it {ids[x]}?" for x in get_close_matches(_plain(intent), ids, 1))
            problems.append(f"{file}, {place}: {quoted(intent, 60)} is no intent.{near}")
        else:
            own = ids[_plain(intent)]
            where, other = first.setdefault(" ".join(text.casefold().split()), (place, own))
            if other != own:
                problems.append(f"{file}, {place}: this text is {own} here and {other} in {where}.")
    if problems:
        hidden = len(problems[SHOWN_PROBLEMS:])
        lines = [*problems[:SHOWN_PROBLEMS], *([f"There are {hidden} more."] if hidden else [])]
        known = ", ".join(ids.values())
        raise OperatorError("\n".join([*lines, f"Nothing was learnt. The intents are {known}."]))
    return {text: ids[_plain(intent)] for _, text, intent in tickets}


def parse(data: bytes) -> list[Ticket]:
    """Return the tickets. The file's content decides its format."""
    if data.startswith(workbook.SIGNATURES):
        tickets = [*_from_workbook(data)]
    elif _JSON.search(source := decoded(data)):
        tickets = [*_from_json(source)]
    else:
        tickets = max(([*_from_delimited(source, each)] for each in sheet.DELIMITERS), key=len)
    if not tickets:
        raise OperatorError('there are no tickets. A sheet needs the columns "text" and "intent".')
    if len(tickets) > MAX_LEARNT:
        raise OperatorError(f"it has {len(tickets):,} tickets, and the limit is {MAX_LEARNT:,}.")
    return [(place, sheet.plain(text), intent) for place, text, intent in tickets]


def _is_placeholder(text: str) -> bool:
    """Return whether a text is a mark such as "#N/A", or has no letter, digit or emoji."""
    has_content = any(x.isalnum() or unicodedata.category(x) == "So" for x in text)
    return not has_content or bool(_PLACEHOLDER.fullmatch(text))


def _from_workbook(data: bytes) -> Iterator[Ticket]:
    from python_calamine import CalamineWorkbook, SheetVisibleEnum

    book = CalamineWorkbook.from_filelike(io.BytesIO(data))
    for each in book.sheets_metadata:
        if each.visible == SheetVisibleEnum.Visible:
            rows = book.get_sheet_by_name(each.name).to_python(skip_empty_area=False)
            yield from _from_rows([[*map(str, row)] for row in rows])


def _from_json(source: str) -> Iterator[Ticket]:
    """Read one object after another. They may be on lines of their own, or in one list."""
    start, end, line, decoder = 0, 0, 1, json.JSONDecoder(strict=False)
    while found := _NEXT_OBJECT.search(source, end):
        line += source.count("\n", start, found.start())
        start, place = found.start(), f"line {line}"
        try:
            values, end = decoder.raw_decode(source, start)
            cells = {_plain(key): _as_text(value) for key, value in values.items()}
        except (ValueError, AttributeError):
            raise OperatorError(f"{place} is not a JSON object.") from None
        yield place, cells.get("text", ""), cells.get("intent", "")


def _as_text(value: object) -> str:
    """Drop what no database stores: NUL, and the half of an emoji that an export has cut off."""
    text = "" if value is None else str(value)
    return text.encode(errors="ignore").decode().replace("\0", "").strip()


def _from_delimited(source: str, delimiter: str) -> Iterator[Ticket]:
    rows = partial(sheet.delimited_rows, source, delimiter)
    with suppress(csv.Error):  # The wrong delimiter can make one huge cell of the file.
        if any(_from_rows(rows(strict=False))):
            try:
                yield from _from_rows(rows(strict=True))
            except csv.Error:
                raise OperatorError("a quotation mark is out of place.") from None


def _from_rows(rows: workbook.Rows) -> Iterator[Ticket]:
    header: list[str] = []
    for number, row in enumerate(rows, start=1):
        if {*COLUMNS} <= {*(names := [*map(_plain, row)])}:
            header = names
        elif header:
            if "".join(row[len(header) :]).strip():
                problem = "has more cells than the header. Put its text in quotation marks."
                raise OperatorError(f"row {number} {problem}")
            text, intent = (sheet.cell_at(row, header.index(name)) for name in COLUMNS)
            if text or intent:
                yield f"row {number}", text, intent


def _plain(name: str) -> str:
    return "_".join(name.casefold().replace("-", " ").split())
