"""This module extracts the text of a plain text, Markdown or PDF file."""

from contextlib import suppress
from functools import partial
from io import BytesIO

from bot.media import Unreadable, isolation
from bot.media.encoding import encoding_of

SUFFIXES = (".txt", ".text", ".md", ".markdown", ".pdf")
MAX_BYTES = 10_000_000
MAX_PAGES = 300
MAX_LENGTH = 1_000_000
SHORT_BYTES = 100_000
"""UTF-8 text of up to this size needs no parser, so it needs no child process either."""
LIMITS = isolation.Limits()


async def text_of(name: str, data: bytes, sender: int | None = None) -> str:
    """Return the document's text, or raise `Unreadable`."""
    check_size(len(data))
    is_pdf = name.lower().endswith(".pdf")
    if not is_pdf and len(data) <= SHORT_BYTES:
        with suppress(UnicodeError):
            return _tidied(data.decode())
    return await isolation.parse(partial(_pdf if is_pdf else _plain, data), LIMITS, sender)


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise Unreadable("large", MAX_BYTES // 10**6)


def _plain(data: bytes) -> str:
    try:
        return _tidied(data.decode(encoding_of(data)))
    except UnicodeError:
        raise Unreadable("damaged") from None


def _tidied(text: str) -> str:
    if "\0" in text:
        raise Unreadable("damaged")
    return _checked("\n".join(text.removeprefix("\ufeff").splitlines()))


def _pdf(data: bytes) -> str:
    from pypdf import PdfReader

    reader = PdfReader(BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise Unreadable("locked")
    if len(reader.pages) > MAX_PAGES:
        raise Unreadable("pages", MAX_PAGES)
    text = ""
    for page in reader.pages:
        text += f"{page.extract_text()}\n\n"
        if len(text) > MAX_LENGTH:
            break
    # A PDF's font can map a glyph to a lone surrogate, which no database stores.
    return _checked(text.encode(errors="replace").decode())


def _checked(text: str) -> str:
    if len(text) > MAX_LENGTH:
        raise Unreadable("characters", MAX_LENGTH)
    if not text.strip():
        raise Unreadable("empty")
    return text.strip()
