"""The one form in which buyers' phone numbers are stored."""

import re

_NUMBER = re.compile(r"\+?[0-9]{6,15}")
_PUNCTUATION = re.compile(r"\(0\)|\.0$|[\s().\-/'\"=]")
"""In `+49 (0)30`, the zero is dialled only at home. A spreadsheet may add `.0` to a number."""


def normalised(written: str) -> str | None:
    """Return the digits, after a `+` if the number is international, or None for any other text."""
    number = _PUNCTUATION.sub("", written)
    number = f"+{number[2:]}" if number.startswith("00") else number
    return number if _NUMBER.fullmatch(number) else None
