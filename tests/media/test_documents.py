"""These tests run the parsers in their real child process."""

from io import BytesIO

import pytest
from pypdf import PdfWriter

from bot.media import Unreadable, documents
from bot.media.isolation import Limits
from tests.support.files import pdf, xlsx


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
    monkeypatch.setattr(documents, "LIMITS", Limits(megabytes=64))
    with pytest.raises(Unreadable, match="memory"):
        await documents.text_of("a.pdf", data)
    assert await documents.text_of("a.pdf", pdf("Rent is 900.")) == "Rent is 900."


async def test_a_pdf_is_read_whatever_its_name():
    assert await documents.text_of("scan", pdf("The rent is due.")) == "The rent is due."


async def test_a_workbook_is_read_as_its_rows():
    text = await documents.text_of("Budget.XLSX", xlsx([["Item", "Sum"], ["Rent", 900]]))
    assert text.endswith("Item | Sum\nRent | 900")
