"""Parses a PDF: the text of its pages, and the values that were filled into its form."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from bot.media import Unreadable
from bot.media.formats import blocks, text
from bot.media.formats.blocks import BODY, MARKED, Block, is_question, looks_like_heading

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

MAX_PAGES = 300
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_LIGATURE_NAME = re.compile(r"/(f(?:_f)?_[fijlt]|t_[ti]|T_h)(?:\.liga)?")
"""A font with no Unicode map gives only the name of a ligature's glyph."""
_BOLD = re.compile(r"bold|black|heavy|demi|CMBX", re.IGNORECASE)
_PASSWORD_FLAG = 1 << 13
_STOPS = ".", "!", "?"
_MIN_COLUMN_LENGTH = 12


@dataclass(frozen=True)
class _Font:
    size: int
    bold: bool


@dataclass(frozen=True)
class _Line:
    """This is a line, or a piece of one. `x` and `y` are where it starts, in points."""

    text: str
    font: _Font | None
    """This is None for a line in several fonts."""
    x: int
    y: int

    @property
    def size(self) -> int:
        return max(self.font.size, 1) if self.font else 11

    def is_above(self, other: "_Line") -> bool:
        """Return whether the other line follows in the same column, with no space between."""
        return abs(self.x - other.x) <= 2 * self.size and abs(self.y - other.y) <= 1.6 * self.size


def read(data: bytes, max_length: int) -> list[Block]:
    from pypdf import PdfReader

    reader = PdfReader(BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable("locked")
    if len(reader.pages) > MAX_PAGES:
        raise Unreadable("pages", MAX_PAGES)
    pages, length = [], 0
    for page in reader.pages:
        pages.append(_lines(page))
        if (length := length + sum(len(line.text) for line in pages[-1])) > max_length:
            raise Unreadable("characters", max_length)
    return [*_blocks(_unwrapped(_without_page_margins(pages))), *_form_values(reader)]


def _lines(page: "PageObject") -> list[_Line]:
    """Return a page's lines. In a table, a question's cell ends its line."""
    rows: list[list[_Line]] = [[]]

    def note(piece: str, page_matrix: Any, text_matrix: Any, font: Any, size: float) -> None:
        scale = math.hypot(*page_matrix[2:4]) * math.hypot(*text_matrix[2:4])
        is_bold = bool(font and _BOLD.search(str(font.get("/BaseFont"))))
        (a, b, c, d, e, f), (x, y) = page_matrix, text_matrix[4:]
        at = round(a * x + c * y + e), round(b * x + d * y + f)
        for n, part in enumerate(re.split(r"\r\n?|\n", piece)):
            if n:
                rows.append([])
            rows[-1].append(_Line(part, _Font(round(size * scale), is_bold), *at))

    page.extract_text(visitor_text=note)
    starts = Counter(piece.x for row in rows for piece in row if piece.text.strip())
    lines = []
    for row in rows:
        start, last = 0, ""
        for n, piece in enumerate(row):
            if piece.text.strip():
                if last.endswith("?") and starts[piece.x] > 1 and piece.x != row[start].x:
                    lines += _merged(row[start:n])
                    start = n
                last = piece.text.strip()
        lines += _merged(row[start:])
    return [line for line in lines if not _is_table_header(line.text)]


def _merged(pieces: list[_Line]) -> list[_Line]:
    if not (content := _plain("".join(piece.text for piece in pieces))):
        return []
    first, *rest = [piece for piece in pieces if piece.text.strip()]
    font = first.font if all(piece.font == first.font for piece in rest) else None
    return [replace(first, text=content, font=font)]


def _is_table_header(line: str) -> bool:
    first, _, rest = line.casefold().partition(" ")
    return first in blocks.QUESTION_LABELS and rest in blocks.ANSWER_LABELS


def _without_page_margins(pages: list[list[_Line]]) -> list[_Line]:
    """Drop page numbers, and the repeats of a header or footer that every page has."""

    def pattern(line: str, page: int) -> str:
        return re.sub(rf"\b{page}\b", "#", line, count=1)

    margins = Counter(
        each
        for n, lines in enumerate(pages, 1)
        for each in {x for y in (*lines[:2], *lines[-2:]) for x in (y.text, pattern(y.text, n))}
    )
    kept = []
    for n, lines in enumerate(pages, 1):
        for at, line in enumerate(lines):
            is_at_edge = len(pages) > 1 and len(lines) > 4 and not 2 <= at < len(lines) - 2
            is_repeated = max(margins[line.text], margins[pattern(line.text, n)]) == len(pages)
            if not (is_at_edge and is_repeated) or (n, at) == (1, 0) or line.text.endswith(_STOPS):
                kept.append(line)
    return kept


def _unwrapped(lines: list[_Line]) -> list[_Line]:
    """Join the lines that were broken only to fit their column."""
    widths = Counter[int]()
    for line in lines:
        widths[line.x] = max(widths[line.x], len(line.text) * line.size)

    def fill(line: _Line, after: _Line) -> float:
        """Return how much of its column the line would fill with the next line's first word."""
        return (len(line.text) + 1 + len(after.text.split()[0])) * line.size / widths[line.x]

    def is_open(line: _Line, after: _Line) -> bool:
        is_alike = not (line.font and after.font) or line.font == after.font
        is_long = len(line.text) >= _MIN_COLUMN_LENGTH
        return is_alike and is_long and text.may_continue(line.text, after.text)

    def is_mid_sentence(line: _Line, after: _Line) -> bool:
        return after.text[0].islower() and is_open(line, after) and fill(line, after) > 0.6

    # A capital can continue a line only where lines do wrap. Short lines may be a price list.
    wrapping = {line.x for line, after in pairwise(lines) if is_mid_sentence(line, after)}
    in_question = {
        line
        for each in _paragraphs(lines)
        if _is_one_question(each) and all(fill(*pair) > 0.6 for pair in pairwise(each))
        for line in each[:-1]
    }
    joined = lines[:1]
    for line, after in pairwise(lines):
        wraps = line.x in wrapping or len(line.text) >= text.MIN_WRAPPED_LENGTH
        is_full = wraps and line.is_above(after) and fill(line, after) > 0.85
        if (
            line in in_question
            or is_mid_sentence(line, after)
            or (is_full and is_open(line, after))
        ):
            font = joined[-1].font if joined[-1].font == after.font else None
            joined[-1] = replace(line, text=text.rejoined(joined[-1].text, after.text), font=font)
        else:
            joined.append(after)
    return joined


def _paragraphs(lines: list[_Line]) -> list[list[_Line]]:
    """Group the lines that no space, change of font or edge of a table's cell sets apart."""
    found: list[list[_Line]] = []
    for line in lines:
        if found and found[-1][-1].is_above(line) and found[-1][-1].font == line.font:
            found[-1].append(line)
        else:
            found.append([line])
    return found


def _is_one_question(lines: list[_Line]) -> bool:
    whole = " ".join(line.text for line in lines)
    return is_question(whole) and whole.count("?") == 1


def _blocks(lines: list[_Line]) -> list[Block]:
    """Take lines in a larger or bolder font than most of the text for headings."""
    usage = Counter[_Font]()
    for line in lines:
        if line.font:
            usage[line.font] += 0 if line.font.bold else len(line.text)
    body = max(usage, key=usage.__getitem__, default=_Font(0, False))
    larger = sorted({each.size for each in usage if each.size > body.size}, reverse=True)

    def level(font: _Font | None) -> int:
        if not (font and usage[body]):
            return BODY
        if font.size in larger:
            return min(larger.index(font.size) + 1, MARKED - 1)
        return MARKED if font.bold else BODY

    found: list[Block] = []
    for line in lines:
        is_heading = level(line.font) != BODY and looks_like_heading(line.text)
        # A PDF has no blank lines, so a few words after a whole sentence may start a paragraph.
        is_apart = len(line.text.split()) <= 3 and bool(found) and found[-1].text[-1] in ".!"
        is_title = is_apart and looks_like_heading(line.text)
        found.append(
            Block(line.text, level(line.font) if is_heading else BODY, is_heading or is_title)
        )
    return found


def _form_values(reader: "PdfReader") -> Iterator[Block]:
    """Yield each filled field as "label: value". A page's text does not include these values."""
    for name, field in (reader.get_fields() or {}).items():
        value = field.value.get_object() if hasattr(field.value, "get_object") else field.value
        if hasattr(value, "get_data"):
            value = text.decoded(value.get_data())
        values = [x for x in (value if isinstance(value, list) else [value]) if isinstance(x, str)]
        if field.field_type == "/Btn":
            values = [each.removeprefix("/") for each in values if each != "/Off"]
        if (filled := _plain(", ".join(values))) and not (field.flags or 0) & _PASSWORD_FLAG:
            label = _plain(str(field.alternate_name or name)).removesuffix(":")
            yield Block(f"{label}: {filled}")


def _plain(line: str) -> str:
    line = _LIGATURE.sub(lambda found: unicodedata.normalize("NFKC", found[0]), line)
    line = _LIGATURE_NAME.sub(lambda found: found[1].replace("_", ""), line)
    line = re.sub("\xad$", "-", line.strip()).replace("\xad", "").replace("\0", "")
    # A font can map a glyph to a lone surrogate, which no database stores.
    return " ".join(line.encode(errors="replace").decode().split())
