"""This module detects the character encoding of a text file."""

import re
from itertools import islice

ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "mac_roman"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1257"),
)
NON_LATIN = ("cp1251", "cp1253")
SAMPLE_LINES = 1000
_WORD = re.compile(rb"[A-Za-z\x80-\xff]{3,}|[\xc2-\xff][\x80-\xff]")


def encoding_of(data: bytes) -> str:
    """Return the likely encoding. chardet gets only the words, because numbers mislead it."""
    import chardet

    lines = islice((line for line in data.splitlines() if not line.isascii()), SAMPLE_LINES)
    words = b" ".join(word for line in lines for word in _WORD.findall(line))
    # Every letter of a Cyrillic or Greek word is outside ASCII. A lone such byte is an accent.
    excluded = () if re.search(rb"[\x80-\xff]{2}", words) else NON_LATIN
    candidates = [name for name in ENCODINGS if name not in excluded]
    found = chardet.detect(
        words, include_encodings=candidates, prefer_superset=True, empty_input_encoding="cp1252"
    )
    return found["encoding"] or "utf-8"
