"""This module turns the bytes of a text file or a web page into text."""

ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1250"
"""With Mac Roman, Cyrillic or Greek in this list, chardet misreads Windows-1252 text."""


def encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)
    return found["encoding"] or "utf-8"


def page_text(data: bytes, charset: str | None) -> str:
    """Decode a page as a browser does. `charset` is the one that its server has declared."""
    from w3lib.encoding import html_to_unicode

    return html_to_unicode(f"charset={charset or ''}", data)[1]
