"""Reading a question or a product's name as terms, which are the same however they are spelled."""

import re
import unicodedata

from bot.locales import Texts
from bot.locales import t as common
from bot.shop.cases.mentions import stem
from bot.shop.texts import t

COLOURS = (
    *("black", "white", "red", "blue", "green", "yellow"),
    *("grey", "brown", "pink", "purple", "orange", "beige"),
)
_SIZES = {"small": "s", "medium": "m", "large": "l"}
_lists = Texts("shop.product.")


def words(text: str) -> list[str]:
    """The "m" of "I'm" and the "l" of "l'abito" are no sizes, so they are left out."""
    text = unicodedata.normalize("NFC", text).lower()
    text = re.sub(r"['’]\w{1,2}\b|\b\w['’]", " ", text)
    text = re.sub(r"\b([2-6])x(?=[- ]?(?:l|large)\b)", lambda found: "x" * int(found[1]), text)
    text = re.sub(r"\bextra[- ](?=small\b|large\b)", "x", text)
    return re.findall(r"[^\W_]+", re.sub(r"\b(x+)[- ]?(?:(s)mall|(l)arge)\b", r"\1\2\3", text))


def term(word: str) -> str:
    """Return a colour's English name, a size's letter, or any other word's stem."""
    for name in (*COLOURS, *_SIZES):
        if re.fullmatch(_lists.any_word(name), word):
            return _SIZES.get(name, name)
    short = root(word)
    # A vowel after a very short stem is no mere ending: a cape is no cap.
    return f"{short}e" if re.fullmatch(r"\w\w[^xs][aeio][sn]?", word) and not short[3:] else short


def root(word: str) -> str:
    """Return the start that a word shares with its plural, as "dress" does with "dresses"."""
    return re.sub(r"(?<=\w{3})s+$", "", stem(word))


def terms(*texts: str) -> set[str]:
    return {term(word) for text in texts for word in words(text)}


def is_size(term: str) -> bool:
    return bool(re.fullmatch(r"x{0,6}[sl]|m|\d\d", term))


def is_noun(word: str) -> bool:
    """Return whether a word may say what a product is. Colours and sizes do not."""
    if len(word) < 3 or word in common.words("stop") or t.has_word(word, "shopping"):
        return False
    return not (t.has_word(word, "variants") or term(word) in COLOURS or is_size(term(word)))


def qualifiers(text: str) -> set[str]:
    """Return the terms that only describe another noun, as in "leather belt" or "belt of wool"."""
    found = set()
    for phrase in map(words, re.split(r"[,;:.!?\n]", text)):
        for first, second, third in zip(phrase, phrase[1:], [*phrase[2:], ""], strict=False):
            if is_noun(first) and is_noun(second):
                found.add(term(first))
            elif is_noun(first) and re.fullmatch(_lists.any_word("of"), second) and is_noun(third):
                found.add(term(third))
    return found
