"""This module detects the character encoding of a text file."""

ENCODINGS = "utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1250"
"""With Mac Roman, Cyrillic or Greek in this list, chardet misreads Windows-1252 text."""


def encoding_of(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, include_encodings=ENCODINGS, max_bytes=len(data) + 1)
    return found["encoding"] or "utf-8"
