"""This module detects the character encoding of a text file."""

ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1250"
"""With Mac Roman, Cyrillic or Greek in this list, chardet misreads Windows-1252 text."""


def encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)
    return found["encoding"] or "utf-8"


def as_declared(data: bytes, charset: str) -> str:
    """Decode as a browser does. It reads Latin-1 as Windows-1252, which also has the euro sign."""
    return data.decode("cp1252" if charset.lower() == "iso-8859-1" else charset)
