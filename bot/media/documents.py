"""This module extracts the text of an HTML, Word, Excel or PDF file, or of any text file."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import PurePath

from bot.media import Unreadable, isolation
from bot.media.encoding import page_text
from bot.media.formats import blocks, docx, html, pdf, text, workbook

MAX_BYTES = 10_000_000
MAX_LENGTH = 1_000_000
SHORT_BYTES = 100_000
"""UTF-8 text of up to this size needs no parser, so it needs no child process either."""
LIMITS = isolation.Limits()

_TEXT_READERS = {
    **dict.fromkeys((".txt", ".text"), text.read_plain),
    **dict.fromkeys((".md", ".markdown"), text.read_markdown),
}
READERS: dict[str, Callable[[bytes], list[blocks.Block]]] = {
    **_TEXT_READERS,
    **dict.fromkeys((".html", ".htm"), html.read),
    ".docx": docx.read,
    ".pdf": partial(pdf.read, max_length=MAX_LENGTH),
}
SUFFIXES = tuple(READERS)
"""A chat's file with any other ending, such as CSV or source code, is read if it is text."""
WORKBOOKS = ".xlsx", ".ods"
PDF = b"%PDF-"
"""A file that starts like this is a PDF, whatever its name."""
_BINARY = re.compile(rb"[\0-\x07\x0e-\x19]")


async def text_of(
    name: str, data: bytes, sender: int | None = None, charset: str | None = None
) -> str:
    """Return the document's text, or raise `Unreadable`. A text file is returned as it is."""
    check_size(len(data))
    suffix = ".pdf" if data.startswith(PDF) else PurePath(f"_{name}").suffix.lower()
    if suffix in READERS and suffix not in _TEXT_READERS:
        return await isolation.parse(partial(_formatted, suffix, data), LIMITS, sender)
    if suffix in WORKBOOKS:
        return await isolation.parse(partial(_sheets, data), LIMITS, sender)
    if suffix not in _TEXT_READERS and not _is_text(data):
        raise Unreadable("kind")
    if len(data) <= SHORT_BYTES:
        with suppress(UnicodeError):
            return checked(text.tidied(data.decode()))
    return await isolation.parse(partial(_plain, data, charset), LIMITS, sender)


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Unreadable("large", MAX_BYTES // 10**6)


def checked(content: str) -> str:
    if len(content) > MAX_LENGTH:
        raise Unreadable("characters", MAX_LENGTH)
    if not content.strip():
        raise Unreadable("empty")
    return content.strip()


def _is_text(data: bytes) -> bool:
    return data.startswith((BOM_UTF16_LE, BOM_UTF16_BE)) or not _BINARY.search(data[:SHORT_BYTES])


def _plain(data: bytes, charset: str | None) -> str:
    return checked(text.tidied(page_text(data, charset)) if charset else text.decoded(data))


def _sheets(data: bytes) -> str:
    filled = ((name, rows) for name, rows in workbook.sheets(data) if rows)
    return checked("\n\n".join("\n".join([name, *map(" | ".join, rows)]) for name, rows in filled))


def _formatted(suffix: str, data: bytes) -> str:
    return checked(blocks.text_of(READERS[suffix](data)))
