"""This module extracts the text of a plain text, Markdown or PDF file."""

import asyncio
from asyncio.subprocess import DEVNULL
from typing import Any

from bot import processes
from bot.media import Unreadable
from bot.media.encoding import encoding_of

SUFFIXES = (".txt", ".text", ".md", ".markdown", ".pdf")
MAX_BYTES = 10_000_000
MAX_PAGES = 300
MAX_LENGTH = 1_000_000
PDF_SECONDS = 60.0
PDF_MEMORY_BYTES = 512 << 20
"""The parser may allocate at most this much memory for one PDF."""


async def text_of(name: str, data: bytes) -> str:
    """Return the document's text, or raise `Unreadable`."""
    if len(data) > MAX_BYTES:
        raise Unreadable("large")
    if name.lower().endswith(".pdf"):
        text = await _pdf(data)
    else:
        text = await asyncio.to_thread(_plain, data)
    if len(text) > MAX_LENGTH:
        raise Unreadable("pages")
    if not text.strip():
        raise Unreadable("empty")
    return text.strip()


def _plain(data: bytes) -> str:
    try:
        text = data.decode(encoding_of(data)).removeprefix("\ufeff")
    except UnicodeError:
        raise Unreadable("damaged") from None
    if "\0" in text:
        raise Unreadable("damaged")
    return "\n".join(text.splitlines())


async def _pdf(data: bytes) -> str:
    """Parse a PDF in a child process, because even a small file can take hours or gigabytes."""
    limits = map(str, (MAX_PAGES, MAX_LENGTH, PDF_MEMORY_BYTES))
    process = await processes.start_async("bot.media.pdf", *limits, stderr=DEVNULL)
    try:
        output, _ = await asyncio.wait_for(process.communicate(data), PDF_SECONDS)
    except TimeoutError:
        raise Unreadable("slow") from None
    finally:
        await processes.kill(process)
    text: Any = output.decode()
    if process.returncode:
        raise Unreadable(text or "damaged")
    return str(text)
