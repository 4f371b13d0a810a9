"""Finding an order number, an email address or an amount in free text."""

import re
from decimal import Decimal

from bot.shop.texts import t

MAX_CHARACTERS = 2000
"""Only this many characters are searched. If they hold no match, the customer is asked."""

_EMAIL = re.compile(r"(?<![\w.+'%-])\w[\w.+'%-]{0,63}@[\w-]+(?:\.[\w-]+)*\.[^\W\d_]{2,}(?![\w@])")
_ID = r"(?<![\w/-])(?=[\w/-]{0,40}\d)[^\W_]+(?:[-/_][^\W_]+)*"

# An answer must match its pattern. The patterns are loose, so that a customer who makes a typo is
# asked again.
CODE_ANSWER = r"\d{3} ?\d"
AMOUNT_ANSWER = (
    r"^(?P<answer>\D{0,4}\d[\d., ]*?\D{0,6}?)"
    r"(?:(?:\n|:\s|(?:[,.;]|\s[-\u2013])(?=\s+[^\W\d]))(?P<reason>[\s\S]+))?$"
)
"""A reason needs a separator before it, because "10 euros less" is no amount with a reason."""


def order_answer() -> str:
    """Return a pattern for an order number, an email address, or "I don't have it"."""
    return (
        r"(?i)^[\w./-]{0,40}\d[\w./-]{0,40}\W{0,3}$|^(?-i:[A-Z]{3,4}) \d+$|\d{3}|#\w"
        rf"|\b{_order_label()}[\w-]{{0,20}}\d|\w@[\w-]+\.\w|{_lacking()}"
    )


def email_answer() -> str:
    """Return a pattern for an email address, or for a short correction of the order number."""
    domain = t.any_word("domains")
    return rf"(?i)\w ?@|@\w+\.|\w\.{domain}\b|^[^?]{{0,30}}\d{{3}}[^?]{{0,12}}$|{_lacking()}"


def says_lacking(text: str) -> bool:
    return bool(re.search(_lacking(), text, re.IGNORECASE))


def means_other_order(text: str) -> bool:
    """Return whether a text without one clear number is about another order than the last one."""
    return t.has_word(text[:MAX_CHARACTERS], "other_order") or bool(order_numbers(text))


def percent_back(text: str) -> Decimal | None:
    """Return the share of the price that the text asks for. "80% cotton" asks for none."""
    number = rf"(?<![\d.,])(\d\d?(?:[.,]\d)?) ?(?:%|{t.any_word('percent')}\b)"
    return _asked_back(number, text)


def sum_back(text: str) -> Decimal | None:
    """Return the sum of money that the text asks for, as "refund me €10" does."""
    number = r"(?<![\d.,])(\d{1,6}(?:[.,]\d\d?)?)(?![.,]?\d)"
    unit = r"(?:[€$£]|eur[oi]?s?\b|usd\b|gbp\b|chf\b|dollars?\b|pounds?\b)"
    return _asked_back(rf"(?:[€$£] ?{number}|{number} ?{unit})", text)


def _asked_back(number: str, text: str) -> Decimal | None:
    """Return the number that this pattern captures within a few words of a word for a refund."""
    back, gap = rf"\b{t.any_word('money_back')}\b", r"(?:[ '’]+\w+){0,3}?[ '’]+"
    found = re.search(rf"(?i){back}{gap}{number}|{number}{gap}{back}", text[:MAX_CHARACTERS])
    return Decimal(next(filter(None, found.groups())).replace(",", ".")) if found else None


def order_number(text: str) -> str | None:
    """Return the order number in the text, or None if the text has none or has several."""
    found = order_numbers(text)
    return found[0] if len({number.lower() for number in found}) == 1 else None


def order_numbers(text: str) -> list[str]:
    text = _EMAIL.sub("", _with_at_signs(text)).strip(" \n,;")
    if alone := re.fullmatch(rf"#?((?:[A-Z]{{3,4}} )?{_ID}(?:\.\d+)?)[.!?]*", text):
        return [alone[1]]
    text = _not_an_order().sub(" ; ", text)
    labelled = [*_named_orders().finditer(text)]
    clear = [each for each in labelled if _is_clearly_an_order(each)]
    named = [number for each in clear or labelled for number in each.groups() if number]
    long = [number for number in re.findall(_ID, text) if sum(map(str.isdigit, number)) >= 3]
    # A short number may be a quantity, as in "I want to order 2 more, and return 7311".
    return [number for number in named if len(number) > 2] or [*named, *long]


def email_address(text: str) -> str | None:
    found = {address.lower() for address in _EMAIL.findall(_with_at_signs(text))}
    return found.pop() if len(found) == 1 else None


def amount(text: str, decimals: int) -> Decimal | None:
    """Parse an amount with either decimal mark. Return None for `1.234`, which is ambiguous."""
    fraction = rf"(?:[.,]\d{{1,{decimals}}})?" if decimals else ""
    unit = r"\s*(?:[€$£¥]|[A-Z]{3}|(?i:eur[oi]?s?))?\s*"
    written = re.fullmatch(rf"{unit}(\d{{1,12}}{fraction}){unit}", text)
    return Decimal(written[1].replace(",", ".")) if written else None


def _is_clearly_an_order(found: re.Match[str]) -> bool:
    """Return False for a label such as "VAT number", of which only "number" could mean an order."""
    if not re.match(rf"(?i){t.any_word('any_number')}\b", found[0]):
        return True
    return bool(re.search(rf"(?i)\b{t.any_word('order')}[\s-]*$", found.string[: found.start()]))


def _with_at_signs(text: str) -> str:
    return re.sub(r"(?i) ?(?:@ |\(at\) ?|\[at\] ?)(?=[\w-]+\.[^\W\d])", "@", text[:MAX_CHARACTERS])


def _lacking() -> str:
    """Return a pattern for a short message that says that a detail is not at hand."""
    words = t.any_word("lacking").replace("['’]", "['’]?")
    return rf"^(?=[^?]{{0,80}}$).*\b{words}(?!\w)"


def _order_label() -> str:
    """Return a pattern for what introduces an order number, such as "order no. "."""
    return rf"{t.any_word('order')}\b[\s.:°º#]*(?:{t.any_word('order_is')}\b[\s.:#]*)?"


def _named_orders() -> re.Pattern[str]:
    return re.compile(
        rf"(?i)(?:#|\b{_order_label()})({_ID})"
        rf"(?:\s*(?:,|&|{t.any_word('and_or')})\s*#?(?=[\w/-]{{3}})({_ID}))?"
        r"|#([^\W\d_]{3,})\b"
    )


def _not_an_order() -> re.Pattern[str]:
    word = t.any_word
    mistyped_email = r"(?<!\S)\S*@\S*"
    price = r"[€$£]\s?\d[\d.,]*|\b\d+[.,]\d\d\b|\b\d+,[-–]"
    measure = rf"(?<![\w#-])\d[\d.,]{{0,15}}\s?(?:[€$£%](?!\s?\d)|{word('units')}\b)"
    time = r"(?<![\w/-])(?:\d\d?[-/.]\d\d?(?:[-/.]\d{2,4})?|\d{4}-\d\d-\d\d|\d\d?:\d\d)(?![\w/-])"
    month = rf"\b{word('months')}\.?(?: \d\d?\w{{0,2}})?,? 20\d\d\b"
    ordinal = rf"\b\d+{word('ordinal_endings')}\b"
    phone = r"\+\d[\d ]{7,}"
    other = rf"\b{word('other_number')}\b[\s.:#]*(?:{word('order_is')}\b[\s.:#]*)?{_ID}"
    parcel = (
        r"\b(?:[A-Z]{2}\d{9}[A-Z]{2}|1Z[A-Z\d]{16})\b"  # The post's and UPS's tracking numbers.
    )
    kinds = parcel, mistyped_email, time, price, measure, month, ordinal, phone, other
    return re.compile("|".join(kinds), re.IGNORECASE)
