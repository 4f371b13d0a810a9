"""Extracts the text of a downloaded page. A web page is reduced to its title and its article."""

from functools import partial

from bot.media import Unreadable, documents, isolation
from bot.media.encoding import page_text
from bot.media.web import Page

SHELL_LENGTH = 400
"""A page that is shorter than this, and mentions JavaScript, only asks for it to be turned on."""
_WORD = "application/vnd.openxmlformats-officedocument.wordprocessingml.document"
_HTML = "text/html", "application/xhtml+xml"


async def text_of(page: Page, sender: int | None = None) -> str:
    """Return the page's text, or raise `Unreadable`."""
    if page.media_type == _WORD:
        return await documents.text_of("page.docx", page.data, sender)
    is_html = page.media_type in _HTML or (not page.media_type and page.data.lstrip()[:1] == b"<")
    if is_html and not page.data.startswith(documents.PDF):
        return await isolation.parse(partial(_article, page), documents.LIMITS, sender)
    name = "page.txt" if page.media_type.startswith("text/") else "page"
    return await documents.text_of(name, page.data, sender, page.charset)


def _article(page: Page) -> str:
    import trafilatura

    if (tree := trafilatura.load_html(f"<html>{page_text(page.data, page.charset)}")) is None:
        raise Unreadable("no_article")
    title = " ".join(tree.findtext(".//title", "").split())
    body = trafilatura.extract(tree, include_comments=False, output_format="markdown") or ""
    if not body.strip() or (len(body) < SHELL_LENGTH and "javascript" in body.lower()):
        raise Unreadable("no_article")
    return documents.checked(body if title in body else f"{title}\n\n{body}")
