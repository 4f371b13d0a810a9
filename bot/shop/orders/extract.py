"""Finding an order number, an email address or an amount in free text."""

import re
from decimal import Decimal

MAX_CHARACTERS = 2000
"""Only this many characters are searched. If they hold no match, the customer is asked."""

_EMAIL = re.compile(r"(?<![\w.+'%-])\w[\w.+'%-]{0,63}@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}(?![\w@])")
_ID = r"(?<![\w/-])(?=[\w/-]{0,40}\d)[^\W_]+(?:[-/_][^\W_]+)*"
_NAMED = re.compile(
    rf"(?:#|\b(?:orders?|ordin[ei]|number|numero|nr?)\b[\s.:°º#]*(?:(?:is|è|no|id)\b[\s.:#]*)?)"
    rf"({_ID})(?:\s*(?:,|&|and|or|e|o)\s*#?(?=[\w/-]{{3}})({_ID}))?"
    r"|#([^\W\d_]{3,})\b",
    re.IGNORECASE,
)
_MONTH = r"(?:jan|feb|mar|apr|ma[yg]|ju[nl]|aug|sep|o[ct]t|nov|dec|gen|giu|lug|ago|set|dic)[a-z]*"
_NOT_AN_ORDER = re.compile(
    r"""(?<!\S)\S*@\S*                                              # a mistyped email
    | [€$£]\s?\d[\d.,]* | \b\d+[.,]\d\d\b                           # an amount
    | (?<![\w#-])\d[\d.,]{0,15}\s?(?:[€$£%](?!\s?\d)|(?:eur[oi]?s?|usd|gbp|dollar[si]?|pounds?
        |days?|weeks?|months?|giorn[oi]|settiman[ae]|mes[ei]|ml|cm|kg)\b)
    | (?<![\w/-])(?:\d\d?[-/.]\d\d?(?:[-/.]\d{2,4})?|\d{4}-\d\d-\d\d|\d\d?:\d\d)(?![\w/-])
    | \b\d+(?:st|nd|rd|th)\b | \+\d[\d ]{7,}                        # an ordinal, a phone
    | \b"""
    + _MONTH
    + r"(?:\ \d\d?\w{0,2})?,?\ 20\d\d\b",
    re.IGNORECASE | re.VERBOSE,
)

# An answer must match its pattern. The patterns are loose, so that a customer who makes a typo is
# asked again.
ORDER_ANSWER = (
    r"(?i)^[\w./-]{0,40}\d[\w./-]{0,40}\W{0,3}$|^(?-i:[A-Z]{3,4}) \d+$|\d{3}|#\w"
    r"|\b(?:order|ordine|number|numero)\W{1,4}[\w-]{0,20}\d"
)
EMAIL_ANSWER = r"(?i)\w ?@|@\w+\.|\w\.(?:com|it|org|net|eu|uk)\b|^[^?]{0,30}\d{3}[^?]{0,12}$"
"""This pattern matches an email address, or a short correction of the order number."""
CODE_ANSWER = r"\d{3} ?\d"
AMOUNT_ANSWER = r"^\D{0,4}\d[\d., ]*\D{0,6}$"


def order_number(text: str) -> str | None:
    """Return the order number in the text, or None if the text has none or has several."""
    text = _EMAIL.sub("", text[:MAX_CHARACTERS]).strip(" \n,;")
    if alone := re.fullmatch(rf"#?((?:[A-Z]{{3,4}} )?{_ID}(?:\.\d+)?)[.!?]*", text):
        return alone[1]
    text = _NOT_AN_ORDER.sub(" ; ", text)
    named = [number for match in _NAMED.findall(text) for number in match if number]
    long = [number for number in re.findall(_ID, text) if sum(map(str.isdigit, number)) >= 3]
    # A short number may be a quantity, as in "I want to order 2 more, and return 7311".
    found = [number for number in named if len(number) > 2] or [*named, *long]
    return found[0] if len({number.lower() for number in found}) == 1 else None


def email_address(text: str) -> str | None:
    found = {address.lower() for address in _EMAIL.findall(text[:MAX_CHARACTERS])}
    return found.pop() if len(found) == 1 else None


def amount(text: str, decimals: int) -> Decimal | None:
    """Parse an amount with either decimal mark. Return None for `1.234`, which is ambiguous."""
    fraction = rf"(?:[.,]\d{{1,{decimals}}})?" if decimals else ""
    unit = r"\s*(?:[€$£¥]|[A-Z]{3}|(?i:eur[oi]?s?))?\s*"
    written = re.fullmatch(rf"{unit}(\d{{1,12}}{fraction}){unit}", text)
    return Decimal(written[1].replace(",", ".")) if written else None
