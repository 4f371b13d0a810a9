"""Detects the language of a text.

The first detection loads the library's model, which takes about a second, so detect in a thread.
"""

import re
import threading
from array import array
from functools import lru_cache
from typing import TYPE_CHECKING

from bot.locales import languages, t
from bot.locales.catalogue import ENGLISH, any_of

if TYPE_CHECKING:
    from py3langid.langid import LanguageIdentifier

CONFIDENT = 0.75
"""A name, an email address or "ok" stays far below this probability in every language."""
SAMPLE_LENGTH = 1000
STOP_WORD_ODDS = 3
"""Each of a language's stop words makes that language this many times likelier."""
MAX_STOP_WORDS = 3
_CANDIDATES = "ar cs de el en es fr hi it ja ko nl pl pt ro ru sv tr uk zh"
"""With all the library's languages, a short Italian or Spanish text has too many close rivals."""
_LIBRARY_CODES = {"nb": "no", "fil": "tl"}
_QUOTED = re.compile(r'(?s)```.*?(?:```|$)|`[^`]*`|"[^"]*"|[“„][^“”]*[“”]|«[^»]*»')
_NOT_A_WORD = re.compile(r"[\d@#/\\_=]|\w\.[a-z]")
"""An order number, an email address, a link, a command or a file name has one of these."""
_HOUSE_NUMBER = re.compile(r"\b\d{1,3}[a-z]?,")
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\d_]+")
"""Chinese and Japanese have no spaces, so each of their characters counts as a word."""
_loading = threading.Lock()


def load() -> None:
    """Load the model now. It needs 110 MB while it loads, and a fifth of that afterwards."""
    _probabilities("")


def detect(text: str) -> str | None:
    """Return the text's language code, or None if the text is too short to tell."""
    probabilities = _probabilities(text[:SAMPLE_LENGTH])
    return next((code for code in probabilities if probabilities[code] >= CONFIDENT), None)


def own_words(message: str) -> str:
    """Return the part of a message that can show which language its sender writes.

    The result has no quotation, address, number or "ok". It is empty if what remains is a single
    word, or only capitalised words, as in a name or a product, or a postal address.
    """
    tokens = _QUOTED.sub(" ", message[:SAMPLE_LENGTH]).split()
    neutral = t.words("yes")
    text = " ".join(
        x for x in tokens if not (_NOT_A_WORD.search(x) or x.lower().strip(",.!?") in neutral)
    )
    words = _WORD.findall(text)
    is_sentence = words[2:] and (text.isupper() or text.endswith("?"))
    is_name = all(word[0].isupper() for word in words) and not is_sentence
    is_mostly_names = sum(word.istitle() for word in words) > len(words) / 2
    is_address = is_mostly_names and _HOUSE_NUMBER.search(message[:SAMPLE_LENGTH])
    return "" if len(set(words)) < 2 or is_name or is_address else text


def language_to_answer_in(message: str) -> str | None:
    """Return the language that a person's message is clearly in, if the bot has texts in it."""
    introduction, colon, _ = message[:SAMPLE_LENGTH].partition(":")
    # What follows a colon is often someone else's text, such as a carrier's notice.
    return (colon and _clear_language(introduction)) or _clear_language(message)


def language_of_request(message: str) -> str | None:
    """Return the language of a word such as "Riassumi", alone or beside links."""
    words = " ".join(x for x in message[:SAMPLE_LENGTH].split() if not _NOT_A_WORD.search(x))
    word = words.strip(" .,:!?")
    fitting = (x for x in languages() if re.fullmatch(any_of(t.words("summary", x)), word.lower()))
    return next(fitting, None) if word.isalpha() else None


def _clear_language(message: str) -> str | None:
    if not (text := own_words(message)):
        return None
    words, odds = _WORD.findall(text.lower()), _probabilities(text)
    stop_words = {code: len(t.words("stop", code).intersection(words)) for code in languages()}
    for code in odds.keys() & stop_words.keys():
        odds[code] *= STOP_WORD_ODDS ** min(stop_words[code], MAX_STOP_WORDS)
    best = max(odds, key=odds.__getitem__)
    # Writers of every language borrow English phrases, such as "thank you" and "tracking link".
    is_own_english = (words[2:] and stop_words[ENGLISH]) or "english" in words
    is_borrowed = best == ENGLISH and not is_own_english
    is_clear = odds[best] >= CONFIDENT * sum(odds.values()) and not is_borrowed
    return best if is_clear and best in languages() else None


def can_detect(language: str) -> bool:
    return language in _probabilities("")


def _probabilities(text: str) -> dict[str, float]:
    with _loading:
        identifier, codes = _identifier(frozenset([*_CANDIDATES.split(), *languages()]))
    return {codes[label]: probability for label, probability in identifier.rank(text)}


@lru_cache(maxsize=1)
def _identifier(candidates: frozenset[str]) -> tuple["LanguageIdentifier", dict[str, str]]:
    """Return the library's classifier, and the language code for each of its labels."""
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    whole = LanguageIdentifier.from_model_file(MODEL_FILE)
    codes = {_LIBRARY_CODES.get(code, code): code for code in candidates}
    whole.set_languages(codes.keys() & whole.labels)
    # `whole` keeps the weights of every other language too, and a new classifier does not.
    weights, rows = (whole.nb_ptc, whole.nb_pc, whole.nb_classes), whole.tk_row
    transitions, outputs = whole.tk_nextmove, array("i", whole.tk_output)
    del whole
    compact = _Deduplicated(transitions)
    return LanguageIdentifier(*weights, compact, outputs, norm_probs=True, tk_row=rows), codes


class _Deduplicated:
    """A read-only array that stores equal blocks once. The library's 39 MB table becomes 7 MB."""

    BLOCK = 32

    def __init__(self, table: "array[int]") -> None:
        numbers: dict[bytes, int] = {}
        blocks = (table[x : x + self.BLOCK].tobytes() for x in range(0, len(table), self.BLOCK))
        self._numbers = array("I", (numbers.setdefault(each, len(numbers)) for each in blocks))
        self._items = array(table.typecode, b"".join(numbers))

    def __getitem__(self, index: int) -> int:
        block, offset = divmod(index, self.BLOCK)
        return self._items[self._numbers[block] * self.BLOCK + offset]
