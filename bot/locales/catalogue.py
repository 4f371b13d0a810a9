"""Holds the texts and the word lists of every language, and fills in a text's placeholders."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Any

from babel import Locale, UnknownLocaleError
from babel.dates import format_date, format_skeleton
from babel.languages import get_official_languages

ENGLISH = "en"
_DATE_PATTERNS = {
    ENGLISH: ("d MMM", "d MMM y"),  # Babel's English puts the month first, as only the US does.
    "fr": ("d MMMM", "d MMMM y"),
    "es": ("d 'de' MMMM", "d 'de' MMMM 'de' y"),
    "pt": ("d 'de' MMMM", "d 'de' MMMM 'de' y"),
}
"""Each language has a pattern without the year, and one with it."""
_ACCENTED = "áàâãçéèêíìîñóòôõúùû"
_UNACCENTED = str.maketrans(_ACCENTED, "aaaaceeeiiinoooouuu")

Text = str | Mapping[str, str]
"""A text is one string for everyone, or a string per language: `{"en": "Hi", "it": "Ciao"}`."""
Entries = Mapping[str, Any]
"""A language's entries map each `table.key` to a template, to plural forms, or to a word list."""


class Catalogue:
    """A catalogue has the shipped languages, and the owner's entries laid over them.

    An owner's text replaces the shipped one, and an owner's words are added to the shipped ones.
    """

    def __init__(self, owners: Mapping[str, Entries]) -> None:
        self._entries = {language: dict(entries) for language, entries in shipped().items()}
        for language, own in owners.items():
            entries = self._entries.setdefault(language, {})
            for key, entry in own.items():
                entries[key] = [*entries.get(key, ()), *entry] if isinstance(entry, list) else entry
        self.languages = tuple(sorted(self._entries, key=lambda each: (each != ENGLISH, each)))
        self._patterns: dict[str, str] = {}

    def format(self, key: str, language: str, values: Mapping[str, object]) -> str:
        source = language if key in self._entries[language] else ENGLISH
        entry = self._entries[source][key]
        template: str = entry if isinstance(entry, str) else _plural_form(entry, source, values)
        return template.format_map({name: _formatted(x, language) for name, x in values.items()})

    def words(self, key: str, language: str) -> list[str]:
        return list(self._entries.get(language, {}).get(key, ()))

    def pattern(self, key: str) -> str:
        """Return a regular expression for any word of this list, in any language."""
        if key not in self._patterns:
            words = {word for each in self.languages for word in self.words(key, each)}
            self._patterns[key] = any_of(words)
        return self._patterns[key]


@cache
def shipped() -> dict[str, Entries]:
    return {
        file.stem: dict(flattened(tomllib.loads(file.read_text(encoding="utf-8"))))
        for file in sorted(Path(__file__).parent.glob("*.toml"))
    }


def flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield each entry of a TOML table under its full key. Plural forms stay together."""
    for name, value in table.items():
        if isinstance(value, dict) and (name == "words" or prefix in ("", "shop.", "assistant.")):
            yield from flattened(value, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", value


def placeholders(template: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(template) if name is not None]


def localize(text: Text, language: str) -> str:
    if isinstance(text, str):
        return text
    return text.get(language) or text.get(ENGLISH) or next(iter(text.values()), "")


@cache
def locale_of(language: str, country: str | None = None) -> Locale:
    """Return a language's formats: those of `country`, if the language is at home there."""
    if (
        country
        and language != ENGLISH
        and language in get_official_languages(country, de_facto=True)
    ):
        with suppress(UnknownLocaleError):
            return Locale(language, country)
    return Locale("pt", "PT") if language == "pt" else Locale(language)  # Babel's is Brazil's.


def written_date(day: date, language: str, *, year: bool = True) -> str:
    if language not in _DATE_PATTERNS:
        return format_skeleton("yMMMd" if year else "MMMd", day, locale=language)
    written = format_date(day, _DATE_PATTERNS[language][year], locale=language)
    return re.sub(r"^1\b", "1er", written) if language == "fr" else written


def _plural_form(forms: Mapping[str, str], language: str, values: Mapping[str, object]) -> str:
    """Return the form for the first number among the placeholders of the form `other`."""
    for name in placeholders(forms["other"]):
        if isinstance(number := values[name], int | float | Decimal):
            return forms.get(locale_of(language).plural_form(number), forms["other"])
    return forms["other"]


def _formatted(value: object, language: str) -> object:
    if isinstance(value, Mapping):
        return localize(value, language)
    return written_date(value, language) if isinstance(value, date) else value


def any_of(words: Iterable[str]) -> str:
    """Return a regular expression for any of these words."""
    longest_first = sorted(words, key=lambda word: (-len(word), word))
    return f"(?:{'|'.join(map(_word_pattern, longest_first))})"


def _word_pattern(word: str) -> str:
    """A final `*` stands for any ending, and a final `?` for the end of the message.

    A `…` stands for up to twelve words of the same sentence, and `a|b` for either word.
    """
    ending = {"*": r"\w*", "?": r"\W*$"}.get(word[-1], "")
    first, *rest = word.rstrip("*?").split() or [""]
    gap = r"(?:,?\s+\S*(?:[^\s.!?]|\d\.)){0,12}?,?"
    return _either(first) + "".join(gap if x == "…" else rf"\s+{_either(x)}" for x in rest) + ending


def _either(word: str) -> str:
    return f"(?:{'|'.join(map(_as_typed, word.split('|')))})" if "|" in word else _as_typed(word)


def _as_typed(word: str) -> str:
    """Allow either apostrophe, and a long word without its accents. "Où" is not "ou"."""
    pattern = re.escape(word).replace("'", "['’]")
    if len(word) < 4:
        return pattern
    return "".join(f"[{x}{unaccented(x)}]" if x in _ACCENTED else x for x in pattern)


def unaccented(text: str) -> str:
    """Drop the accents that people leave out when they type. An umlaut is no such accent."""
    return text.translate(_UNACCENTED)
