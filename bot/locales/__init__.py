"""Message catalogues.

A text is worded in every language at once, so it can be stored, and shown later to whoever
reads it in their own.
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
"""The same words for everyone, or words by language: `{"en": "Hello", "it": "Ciao"}`."""


class Catalogue:
    """A folder with one TOML file a language. Call it with `"table.key"` and the blanks."""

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
    """Our language for a tag such as `it-CH`."""
    language = (tag or "").lower().partition("-")[0]
    return language if language in LANGUAGES else "en"


def joined(texts: Iterable[Text | None], separator: str = "\n") -> dict[str, str]:
    parts = [text for text in texts if text is not None]
    return {
        language: separator.join(localize(part, language) for part in parts)
        for language in LANGUAGES
    }


def clipped(words: str, limit: int) -> str:
    return words if len(words) <= limit else words[: limit - 1] + "…"


def quoted(words: str, limit: int = 300) -> str:
    """Someone else's words, fit to stand among ours: one line, in marks that it cannot close."""
    visible = "".join(c for c in " ".join(words.split()) if unicodedata.category(c)[0] != "C")
    inner = visible.replace("«", '"').replace("»", '"')
    return f"«{clipped(inner, limit)}»"


def _formatted(value: object, language: str) -> object:
    if isinstance(value, Mapping):
        return localize(value, language)
    if isinstance(value, date):
        return format_date(value, "d MMM y", locale=language)
    return value
