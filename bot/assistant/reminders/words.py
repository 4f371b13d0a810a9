"""Matches patterns against a sentence, with one language's words for times.

The words come from the catalogue's table `[assistant.time_words]`, and the names of days and months
from Babel. A pattern names a list as `<list>`, so one pattern serves every language.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import cached_property

from bot.locales import Texts
from bot.locales.catalogue import locale_of

TAKEN = "\0"
"""This character replaces the text that a pattern has taken."""
UNITS = "seconds", "minutes", "hours", "days", "weeks", "months", "years"
PARTS_OF_DAY = "morning", "afternoon", "evening", "night"

_CATALOGUE = Texts("assistant.time_")
_UNIONS = {"unit": UNITS, "part": PARTS_OF_DAY}
_START = r"(?<![\w'/#@-])(?<!\d[.,:])"
_END = r"(?:(?<=[a-z]')|(?![\w'%°€$£/]|[.,:]\d|-\w))"
"""An elided word, such as the "d'" of "d'appeler", runs straight into the next."""


class Vocabulary:
    def __init__(self, language: str) -> None:
        self.language, self._locale = language, locale_of(language)

    @property
    def has_am_and_pm(self) -> bool:
        return "H" not in self._locale.time_formats["short"].pattern

    @property
    def may_put_month_first(self) -> bool:
        return str(self._locale.date_formats["short"].pattern).startswith("M")

    def pattern(self, template: str) -> re.Pattern[str]:
        """Compile a template that matches whole words. A space stands for any white space."""
        body = re.sub(r"(?<!\?P)<(\w+)>", lambda x: self._any(x[1]), template.replace(" ", r"\s+"))
        return re.compile(f"{_START}(?:{body}){_END}")

    def has(self, name: str, text: str) -> bool:
        return bool(self.pattern(f"<{name}>").search(text))

    def which(self, names: tuple[str, ...], word: str) -> str:
        """Return the name of the list that has this word."""
        return next(name for name in names if " ".join(word.split()) in self._words(name))

    def value(self, name: str, word: str) -> str:
        """Return what a word stands for, in a list whose entries are `word = value`."""
        return self._words(name)[" ".join(word.split())]

    def _any(self, name: str) -> str:
        words = [word for each in _UNIONS.get(name, [name]) for word in self._words(each)]
        spaced = (r"\s+".join(map(re.escape, x.split())) for x in sorted(words, key=_longest))
        return f"(?:{'|'.join(spaced) or '(?!)'})"

    def _words(self, name: str) -> dict[str, str]:
        if name not in self._lists:
            entries = (folded(x).partition("=") for x in _CATALOGUE.words(name, self.language))
            self._lists[name] = {word.strip(): value.strip() for word, _, value in entries}
        return self._lists[name]

    @cached_property
    def _lists(self) -> dict[str, dict[str, str]]:
        days, months = self._locale.days["format"], self._locale.months["format"]
        names = {
            "weekday": [*days["wide"].items()],
            "any_weekday": [*days["wide"].items(), *days["abbreviated"].items()],
            "month": [*months["wide"].items(), *months["abbreviated"].items()],
        }
        return {
            key: {folded(name).rstrip("."): str(number) for number, name in pairs}
            for key, pairs in names.items()
        }


class Sentence:
    """`text` is the sentence in small letters, without accents, and with shorthands spelled out.

    Each of its characters remembers its place in the source, so the words that are left over can be
    returned as the person wrote them.
    """

    def __init__(self, source: str, vocabulary: Vocabulary) -> None:
        self._source = unicodedata.normalize("NFC", source).replace(TAKEN, " ")
        self.text = folded(self._source)
        self._places = [range(n, n + 1) for n in range(len(self.text))]
        for found in reversed([*vocabulary.pattern("<shorthands>").finditer(self.text)]):
            meaning, (start, end) = vocabulary.value("shorthands", found[0]), found.span()
            self.text = self.text[:start] + meaning + self.text[end:]
            self._places[start:end] = [range(start, end)] * len(meaning)

    def source_of(self, span: range) -> str:
        return self._source[self._places[span[0]].start : self._places[span[-1]].stop]

    def without(self, spans: list[range]) -> Iterator[str]:
        """Yield the pieces of the source that lie around these spans of `text`, which may nest."""
        start = 0
        for span in sorted(spans, key=lambda each: each.start):
            yield self._source[start : self._places[span[0]].start]
            start = max(start, self._places[span[-1]].stop)
        yield self._source[start:]


def folded(text: str) -> str:
    """Return the text in small letters and without accents, at the same length."""
    return "".join(unicodedata.normalize("NFD", x.lower())[0] for x in text).replace("’", "'")


def taken(text: str, span: range) -> str:
    return text[: span.start] + TAKEN * len(span) + text[span.stop :]


def _longest(word: str) -> tuple[int, str]:
    return -len(word), word
