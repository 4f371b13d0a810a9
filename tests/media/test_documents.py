"""These tests run the PDF parser in its real child process."""

import asyncio
from io import BytesIO

import psutil
import pytest
from pypdf import PdfWriter

from bot.media import Unreadable, documents
from tests.support.files import pdf


def inflating_pdf(pages, megabytes_each):
    """Return a small PDF in which each page decompresses to a long comment."""
    writer, file = PdfWriter(BytesIO(pdf(*["Page"] * pages))), BytesIO()
    for number, page in enumerate(writer.pages):
        contents = page.get_contents()
        contents.set_data(contents.get_data() + b"\n%%%d" % number + b"x" * (megabytes_each << 20))
        page.replace_contents(contents)
        page.compress_content_streams()
    writer.write(file)
    return file.getvalue()


async def test_a_pdf_that_needs_too_much_memory_is_refused(monkeypatch):
    data = inflating_pdf(pages=1, megabytes_each=40)
    assert len(data) < 100_000
    monkeypatch.setattr(documents, "PDF_MEMORY_BYTES", 64 << 20)
    with pytest.raises(Unreadable, match="memory"):
        await asyncio.wait_for(documents.text_of("a.pdf", data), documents.PDF_SECONDS / 2)
    assert await documents.text_of("a.pdf", pdf("Rent is 900.")) == "Rent is 900."


async def test_the_parser_gets_no_secret_and_ends_when_cancelled(monkeypatch):
    monkeypatch.setenv("SPORTELLO_TOKEN", "sesame")
    monkeypatch.setenv("CRM_API_KEY", "sesame")
    task = asyncio.create_task(documents.text_of("a.pdf", pdf("Page")))
    while not (found := [p for p in psutil.Process().children() if "bot.media.pdf" in p.cmdline()]):
        assert not task.done()
        await asyncio.sleep(0)
    [parser] = found
    assert "sesame" not in parser.environ().values()
    task.cancel()
    await asyncio.wait([task])
    assert not parser.is_running()
