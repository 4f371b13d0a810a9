"""Provides the bot's texts in every language, and helpers for translated text.

A message is formatted in every language at once. It can therefore be stored, and shown later in the
language of whoever reads it. The owner can change the catalogue while the bot runs, so call these
functions when a text is needed, and never while a module is imported.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass

from bot.locales.catalogue import ENGLISH, Catalogue, Entries
from bot.locales.catalogue import Text as Text
from bot.locales.catalogue import localize as localize

_EMAIL = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w.-]+")
_in_use: Catalogue | None = None


def use(owners: Mapping[str, Entries]) -> Catalogue:
    """Lay the owner's entries over the shipped ones, for this whole process."""
    global _in_use
    _in_use = Catalogue(owners)
    return _in_use


def _catalogue() -> Catalogue:
    return _in_use or use({})


@dataclass(frozen=True)
class Texts:
    """This object looks up the catalogue's keys that start with `prefix`."""

    prefix: str = ""

    def __call__(self, key: str, /, **placeholders: object) -> dict[str, str]:
        """Return the text `table.key` in every language, with its placeholders filled in."""
        catalogue = _catalogue()
        return {
            language: catalogue.format(self.prefix + key, language, placeholders)
            for language in catalogue.languages
        }

    def lazy(self, key: str) -> Mapping[str, str]:
        """Return a text that is looked up whenever it is read, for a decorator's argument."""
        return _LazyText(self.prefix + key)

    def words(self, name: str, *codes: str) -> set[str]:
        """Return the list `words.NAME` of these languages, or by default of all."""
        key = f"{self.prefix}words.{name}"
        return {word for each in codes or languages() for word in _catalogue().words(key, each)}

    def any_word(self, name: str) -> str:
        """Return a regular expression for any word of the list `words.NAME`, in any language."""
        return _catalogue().pattern(f"{self.prefix}words.{name}")

    def whole_word(self, *names: str) -> str:
        """Return `any_word` of these lists, for a word that stands alone and in either case.

        The "can" of "cancel", "can't" or "can@example.com" does not stand alone.
        """
        return rf"(?<![\w@'’])(?i:{'|'.join(map(self.any_word, names))})(?![\w@]|['’]\w)"

    def has_word(self, text: str, name: str) -> bool:
        """Return whether the text has a word of the list `words.NAME`, outside email addresses."""
        return re.search(self.whole_word(name), _EMAIL.sub(" ", text)) is not None


t = Texts()


class _LazyText(Mapping[str, str]):
    def __init__(self, key: str) -> None:
        self._key = key

    def __getitem__(self, language: str) -> str:
        return t(self._key)[language]

    def __iter__(self) -> Iterator[str]:
        return iter(languages())

    def __len__(self) -> int:
        return len(languages())


def languages() -> tuple[str, ...]:
    """Return the codes of the languages that have texts. English comes first."""
    return _catalogue().languages


def in_each_language(write: Callable[[str], str]) -> dict[str, str]:
    return {language: write(language) for language in languages()}


def is_text(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, Mapping) and ENGLISH in value)


def language_of(tag: str | None) -> str:
    """Return the supported language for a tag such as `it-CH`, or English if there is none."""
    language = re.split("[-_.]", (tag or "").lower())[0]
    return language if language in languages() else ENGLISH


def joined(texts: Iterable[Text | None], separator: str = "\n") -> dict[str, str]:
    parts = [text for text in texts if text is not None]
    return in_each_language(lambda each: separator.join(localize(part, each) for part in parts))


def clipped(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def folded(text: str) -> str:
    """Return a text without case and accents, to compare it with another."""
    letters = unicodedata.normalize("NFKD", text)
    return "".join(each for each in letters if not unicodedata.combining(each)).casefold()


def quoted(words: str, limit: int = 300) -> str:
    """Escape untrusted text, so that it can appear inside one of the bot's own messages.

    The result is one line between « and », with the text cut to `limit` characters. Control
    characters are removed, and any « or » inside becomes `"`, so the text cannot end the quote.
    """
    visible = "".join(c for c in " ".join(words.split()) if unicodedata.category(c)[0] != "C")
    inner = visible.replace("«", '"').replace("»", '"')
    return f"«{clipped(inner, limit)}»"


def as_quote(text: str) -> str:
    """Mark each line as someone else's words, as an email does."""
    return "\n".join(f"> {line}" for line in text.splitlines())


def as_forwarded(text: str, name: str, language: str) -> str:
    heading = localize(t("files.forwarded", name=quoted(name, 64)), language)
    return as_quote(f"{heading}\n{text}")


def unquoted(text: str) -> str:
    """Return the text without the lines that `as_quote` has marked."""
    return "\n".join(line for line in text.split("\n") if not line.startswith("> ")).strip()
