"""Reads and writes arithmetic as people do: with words, percentages and decimal commas."""

import ast
import re
from contextlib import suppress
from decimal import Decimal

from babel.numbers import get_decimal_symbol
from text_to_num import alpha2digit

from bot.locales import t
from bot.runtime.triggers import word

NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
MAX_LENGTH = 200
"""The calculator takes no longer expression."""
DECIMALS = 6

_WORDS = {
    "root": "sqrt",
    "power": "**",
    "squared": "** 2",
    "cubed": "** 3",
    "percent": "%",
    "divided": "/",
    "times": "*",
    "plus": "+",
    "minus": "-",
}
_SIGNS = {
    "[×·]|(?<![^\\W\\d])x(?=\\s*[\\d(])": "*",
    "÷|\\s:\\s": "/",
    "[−–]": "-",
    "\\^": "**",
    "²": "** 2",
    "³": "** 3",
    "√": "sqrt",
    "[€$£]|[\\s=?!.]+$": "",
}
_VERBS = {"multiply": "*", "divide": "/", "add": "+"}
_PLAIN = r"\d+(?:\.\d+)?"
_SCALES = {"thousand": 3, "million": 6}
_SPACED = re.compile(r"(?<![\d.,])[1-9]\d{0,2}(?:\s\d{3})+(?!\d)")
"""Some people group digits with spaces, as in 2 500."""
_COLON = re.compile(r"(?<![\d:.])(?![012]?\d:[0-5]\d(?!\d))(\d+):(?=\d)")
"""Where the decimal mark is a comma, a colon divides, unless it is in a time of day."""
_DATE_OR_PHONE = re.compile(r"\d+([-/.])\d+\1\d+|(?<![\d.,])0\d|^\+")


def may_be_sum(message: str, language: str) -> bool:
    """Return whether the message is a sum, or would be one after an earlier result."""
    return expression_in(message, language, previous="1") is not None


def expression_in(message: str, language: str, previous: str = "") -> str | None:
    """Return the expression, if the message asks for one sum and for nothing else.

    A message such as "and times 3?" goes on from the `previous` result.
    """
    text = message.lower().replace("’", "'").strip()
    if len(text) > MAX_LENGTH or re.search(_word("not_sums"), text):
        return None
    is_bare = re.fullmatch(r"\d+[-/]\d+", text)  # This is a score, a range or a date.
    text = _SPACED.sub(lambda found: "".join(found[0].split()), text)
    if is_bare or any(not _is_grouped(x[0]) for x in _DATE_OR_PHONE.finditer(text)):
        return None
    text = _scaled(with_digits(text, language))
    if get_decimal_symbol(language) == "," and not re.fullmatch(r"[\d:]+", text):
        text = _COLON.sub(r"\1 / ", text)
    text = re.sub(rf"^(\D*){_word('half')}\s+({_PLAIN})", r"\1 \2 / 2", text)
    for name, sign in _VERBS.items():
        listed = rf"{_word(name)}\s+((?:{_PLAIN},\s+)*{_PLAIN},?\s+{_word('with')}\s+{_PLAIN})"
        if found := re.search(listed, text):
            text = text.replace(found[0], f" {sign} ".join(re.findall(_PLAIN, found[1])))
    text = re.sub(_word("polite"), " ", text)  # The Italian for "please" starts with "times".
    for name, sign in _WORDS.items():
        text = re.sub(_word(name), f" {sign} ", text)
    text = re.sub(rf"({_PLAIN})\s*%\s*{_word('off')}\s*[€$£]?({_PLAIN})", r"\2 - \1%", text)
    text = re.sub(rf"%\s*{_word('of')}", "% *", text)
    for name in "asking", "sum_question":
        text = re.sub(_word(name), " ", text)
    text = re.sub(rf"\b{t.any_word('thanks')}\W*$", "", text)
    text = text.strip(" ,:!¿¡\n")
    return checked(f"{previous} {text}" if re.match(r"[-+*/×÷x]\s", text) else text)


def checked(text: str) -> str | None:
    """Return arithmetic in the calculator's notation, or None if the text is anything else."""
    for pattern, sign in _SIGNS.items():
        text = re.sub(pattern, f" {sign} ", text)
    text = re.sub(rf"sqrt\s*({_PLAIN})", r"sqrt(\1)", text).strip(" ,")
    if not re.fullmatch(r"(?:[0-9.+\-*/()% ]|sqrt)+", text):
        return None
    if re.fullmatch(rf"[-+]?\s*{_PLAIN}\s*%", text):
        return None
    # "80 + 15%" adds 15% of 80, as a shop's till does.
    if found := re.fullmatch(rf"([^%]*\d[^%]*?)\s*([-+])\s*({_PLAIN}\s*%)", text):
        text = f"({found[1]}) * (1 {found[2]} {found[3]})"
    text = re.sub(rf"({_PLAIN})\s*%(?!\s*[\d(])", r"(\1 / 100)", text)
    try:
        tree = ast.parse(text, mode="eval")
    except SyntaxError:
        return None
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    if not all(isinstance(call.func, ast.Name) for call in calls):
        return None
    has_operation = calls or any(isinstance(node, ast.BinOp) for node in ast.walk(tree))
    # The text is only spaced, because Python would round a long decimal.
    text = re.sub(r"(?<=[\d)])(\*\*|//|[-+*/%])", r" \1 ", text.replace(" ", ""))
    text = re.sub(rf"(?<!sqrt)\(({_PLAIN})\)", r"\1", text)
    return text if has_operation and len(text) <= MAX_LENGTH else None


def with_digits(text: str, language: str) -> str:
    """Write each number in digits, with a decimal point and no other separator."""
    kept = rf"(?i)({_word('percent')}|{_word('amounts')}|\d\s*(?:{'|'.join(map(_word, _SCALES))}))"
    pieces = re.split(kept, text)
    with suppress(ValueError):  # The library does not know every language.
        pieces[::2] = [alpha2digit(piece, language, threshold=0) for piece in pieces[::2]]
    return NUMBER.sub(lambda found: _number(found[0], language), "".join(pieces))


def written(expression: str, result: str, language: str) -> str:
    """Return the sum and its result, with the signs and the decimal mark that people write."""
    exact = Decimal(result)
    places = DECIMALS - min(0, exact.adjusted() + 1)
    shown = result if len(result.partition(".")[2]) <= places else f"{exact:.{places}f}".rstrip("0")
    text = re.sub(rf"(?<!sqrt)\(({_PLAIN}) / 100\)", r"\1%", expression)
    text = re.sub(rf"sqrt\(({_PLAIN})\)", r"√\1", text).replace("sqrt", "√")
    text = re.sub(r"\s*\*\*\s*", "^", text).replace("*", "×").replace(" / ", " ÷ ")
    text = f"{text} {'=' if shown == result else '≈'} {shown.rstrip('.')}"
    return text.replace(".", get_decimal_symbol(language))


def states(text: str, result: str, language: str) -> bool:
    """Return whether the text has this result, whole or rounded to two or more decimals."""
    exact = abs(Decimal(result))
    for number in re.findall(_PLAIN, with_digits(text, language)):
        places = max(2, len(number.partition(".")[2]))
        if abs(Decimal(number) - exact) <= Decimal("0.5").scaleb(-places):
            return True
    return False


def _scaled(text: str) -> str:
    """Write "1.5 million" in digits."""
    for name, zeros in _SCALES.items():
        while found := re.search(rf"({_PLAIN})\s*{_word(name)}", text):
            digits = f"{Decimal(found[1]).scaleb(zeros):f}"
            text = text[: found.start()] + digits + text[found.end() :]
    return text


def _number(text: str, language: str) -> str:
    """Read "1,234.5", "1.234,5" and "3,5" in any language, and "1,234" as the language does."""
    *head, last = re.split("[.,]", text)
    marks = re.findall("[.,]", text)
    if not marks:
        return text
    is_decimal_mark = len(marks) == 1 and marks[0] == get_decimal_symbol(language)
    if _is_grouped(text) and not is_decimal_mark:
        return "".join([*head, last])
    is_valid = len(marks) == 1 or (_is_grouped(text[: -len(last) - 1]) and marks[0] != marks[-1])
    return f"{''.join(head)}.{last}" if is_valid else text


def _is_grouped(text: str) -> bool:
    return re.fullmatch(r"[1-9]\d{0,2}([.,])\d{3}(?:\1\d{3})*", text) is not None


def _word(name: str) -> str:
    return rf"(?<![^\W\d]){word(name)}(?:(?<=')|(?![^\W\d]))"
