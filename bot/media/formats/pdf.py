"""Parses a PDF: the text of its pages, and the values that were filled into its form."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Any

from bot.media import Unreadable
from bot.media.formats import text
from bot.media.formats.blocks import BODY, MARKED, Block, looks_like_heading

if TYPE_CHECKING:
    from pypdf import PageObject, PdfReader

MAX_PAGES = 300
_LIGATURE = re.compile("[\ufb00-\ufb06]")
_LIGATURE_NAME = re.compile(r"/(f(?:_f)?_[fijlt]|t_[ti]|T_h)(?:\.liga)?")
"""A font with no Unicode map gives only the name of a ligature's glyph."""
_BOLD = re.compile(r"bold|black|heavy|demi|CMBX", re.IGNORECASE)
_PASSWORD_FLAG = 1 << 13
_STOPS = ".", "!", "?"


@dataclass(frozen=True)
class _Font:
    size: int
    bold: bool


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
        if (length := length + sum(len(line) for line, _ in pages[-1])) > max_length:
            raise Unreadable("characters", max_length)
    return [*_blocks(_without_page_margins(pages)), *_form_values(reader)]


def _lines(page: "PageObject") -> list[tuple[str, _Font | None]]:
    """Return a page's lines, each with its font if the whole line is in one font."""
    fonts: dict[str, _Font] = {}

    def note(piece: str, page_matrix: Any, text_matrix: Any, font: Any, size: float) -> None:
        scale = math.hypot(*page_matrix[2:4]) * math.hypot(*text_matrix[2:4])
        is_bold = bool(font and _BOLD.search(str(font.get("/BaseFont"))))
        for line in piece.splitlines():
            fonts.setdefault(_plain(line), _Font(round(size * scale), is_bold))

    lines = map(_plain, page.extract_text(visitor_text=note).splitlines())
    return [(line, fonts.get(line)) for line in lines if line]


def _without_page_margins(
    pages: list[list[tuple[str, _Font | None]]],
) -> list[tuple[str, _Font | None]]:
    """Drop page numbers, and the repeats of a header or footer that every page has."""

    def pattern(line: str, page: int) -> str:
        return re.sub(rf"\b{page}\b", "#", line, count=1)

    margins = Counter(
        each
        for n, lines in enumerate(pages, 1)
        for each in {x for line, _ in (*lines[:2], *lines[-2:]) for x in (line, pattern(line, n))}
    )
    kept = []
    for n, lines in enumerate(pages, 1):
        for at, (line, font) in enumerate(lines):
            is_at_edge = len(pages) > 1 and len(lines) > 4 and not 2 <= at < len(lines) - 2
            is_repeated = max(margins[line], margins[pattern(line, n)]) == len(pages)
            if not (is_at_edge and is_repeated) or (n, at) == (1, 0) or line.endswith(_STOPS):
                kept.append((line, font))
    return kept


def _blocks(lines: list[tuple[str, _Font | None]]) -> list[Block]:
    """Take lines in a larger or bolder font than most of the text for headings."""
    usage = Counter[_Font]()
    for line, font in lines:
        usage[font or _Font(0, False)] += len(line) * bool(font and not font.bold)
    body = max(usage, key=usage.__getitem__, default=_Font(0, False))
    larger = sorted({each.size for each in usage if each.size > body.size}, reverse=True)

    def level(font: _Font | None) -> int:
        if not (font and usage[body]):
            return BODY
        if font.size in larger:
            return min(larger.index(font.size) + 1, MARKED - 1)
        return MARKED if font.bold else BODY

    found = [Block(line, level(font), starts_paragraph=False) for line, font in lines]
    found = text.unwrapped(found, width=max((len(line) for line, _ in lines), default=0))
    blocks: list[Block] = []
    for block in found:
        is_heading = block.level != BODY and looks_like_heading(block.text)
        # A PDF has no blank lines, so a few words after a whole sentence may start a paragraph.
        is_apart = len(block.text.split()) <= 3 and bool(blocks) and blocks[-1].text[-1] in ".!"
        is_title = is_apart and looks_like_heading(block.text)
        blocks.append(
            Block(block.text, block.level if is_heading else BODY, is_heading or is_title)
        )
    return blocks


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
