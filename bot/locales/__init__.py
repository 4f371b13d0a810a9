"""Loads the message catalogues, and provides helpers for translated text.

A message is formatted in every language at once. It can therefore be stored, and shown later in the
language of whoever reads it.
"""

import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import date
from functools import cached_property
from pathlib import Path

from babel.dates import format_date

LANGUAGES = ("en", "it")

Text = str | Mapping[str, str]
"""A text is one string for everyone, or a string per language: `{"en": "Hi", "it": "Ciao"}`."""


class Catalogue:
    """A catalogue is a folder with one TOML file for each language.

    Call the catalogue with `"table.key"` and the placeholders' values to get the message in every
    language.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    @cached_property
    def templates(self) -> dict[str, dict[str, str]]:
        return {language: self._read(language) for language in LANGUAGES}

    def __call__(self, key: str, /, **placeholders: object) -> dict[str, str]:
        return {
            language: templates[key].format_map(
                {name: _formatted(value, language) for name, value in placeholders.items()}
            )
            for language, templates in self.templates.items()
        }

    def _read(self, language: str) -> dict[str, str]:
        tables = tomllib.loads((self._folder / f"{language}.toml").read_text(encoding="utf-8"))
        return {f"{name}.{key}": text for name in tables for key, text in tables[name].items()}


t = Catalogue(Path(__file__).parent)


def localize(text: Text, language: str) -> str:
    if isinstance(text, str):
        return text
    return text.get(language) or text.get("en") or next(iter(text.values()), "")


def is_text(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, Mapping) and "en" in value)


def language_of(tag: str | None) -> str:
    """Return the supported language for a tag such as `it-CH`, or English if there is none."""
    language = (tag or "").lower().partition("-")[0]
    return language if language in LANGUAGES else "en"


def joined(texts: Iterable[Text | None], separator: str = "\n") -> dict[str, str]:
    parts = [text for text in texts if text is not None]
    return {
        language: separator.join(localize(part, language) for part in parts)
        for language in LANGUAGES
    }


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def quoted(words: str, limit: int = 300) -> str:
    """Escape untrusted text, so that it can appear inside one of the bot's own messages.

    The result is one line between « and », with the text cut to `limit` characters. Control
    characters are removed, and any « or » inside becomes `"`, so the text cannot end the quote.
    """
    visible = "".join(c for c in " ".join(words.split()) if unicodedata.category(c)[0] != "C")
    inner = visible.replace("«", '"').replace("»", '"')
    return f"«{clipped(inner, limit)}»"


def _formatted(value: object, language: str) -> object:
    if isinstance(value, Mapping):
        return localize(value, language)
    if isinstance(value, date):
        return format_date(value, "d MMM y", locale=language)
    return value
