"""Finding the products and variants that a customer's words name, by word lists alone."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from bot.locales import t as common
from bot.shop.cases.mentions import has_word, stem
from bot.shop.products.product import Product, Variant

T = TypeVar("T")

MAX_SEARCHED = 4
MAX_READ = 2000
MIN_COMPOUND = 5
"""A word of this length also matches the end of a longer one, as in the German "Wollpullover"."""
_SIZES = {"small": "s", "medium": "m", "large": "l"}


@dataclass(frozen=True)
class Question:
    words: frozenset[str]
    """The stem of every word, however short."""
    nouns: tuple[str, ...]
    """The stems that may be a part of a product's name, in the order of the text."""
    colours: tuple[str, ...]

    @classmethod
    def of(cls, text: str) -> Self:
        # Only the last part of a link names the product.
        text = re.sub(r"\S+@\S+|https?://[^\s?]*/(?=[^\s/?])|\?\S+", " ", text[:MAX_READ])
        stop = common.words("stop")
        telling = [x for x in _words(text) if len(x) > 2 and x not in stop and x not in _SIZES]
        telling = [x for x in telling if not (has_word(x, "shopping") or _is_size(x))]
        colours = [x for x in telling if has_word(x, "variants")]
        nouns = dict.fromkeys(_stem(x) for x in telling if x not in colours)
        return cls(frozenset(_stems(text)), tuple(nouns), tuple(map(_stem, colours)))

    def after(self, earlier: Sequence[str]) -> Self:
        """Give a question such as "and in green?" the product of the last message that had one."""
        nouns = (each.nouns for each in (self, *map(self.of, reversed(earlier))))
        return replace(self, nouns=next(filter(None, nouns), ()))

    @property
    def search(self) -> list[str]:
        return [*self.nouns, *self.colours][:MAX_SEARCHED]

    def products(self, candidates: Iterable[Product]) -> list[Product]:
        """Return the products that match the most words.

        "The green one" may be any green product, but "a green sweater" is never a green mug.
        """
        named = [x for x in candidates if _count(self.nouns or self.colours, x.name, *x.options)]
        return _best(named, self._score)

    def variants(self, variants: Sequence[Variant]) -> list[Variant]:
        """Return the variants that have the most of the named options, or all if none is named."""
        return _best(variants, lambda variant: self._options_named(variant.options))

    def _score(self, product: Product) -> tuple[int, ...]:
        sizes = [
            word for word in _stems(" ".join([product.name, *product.options])) if _is_size(word)
        ]
        return (
            _count(self.nouns, product.name),
            _count((*self.nouns, *self.colours), product.name, *product.options),
            len(self.words.intersection(sizes)),
        )

    def _options_named(self, options: Iterable[str]) -> tuple[int, ...]:
        """Count the options that are named at least in part, and then those named in full."""
        telling, each = {*self.nouns, *self.colours}, [_stems(option) for option in options]
        whole = [bool(words) and words <= self.words for words in each]
        partly = [is_whole or bool(x & telling) for x, is_whole in zip(each, whole, strict=True)]
        return sum(partly), sum(whole)


def _best(candidates: Sequence[T], score: Callable[[T], tuple[int, ...]]) -> list[T]:
    scores = [*map(score, candidates)]
    highest = max(scores, default=None)
    return [each for each, scored in zip(candidates, scores, strict=True) if scored == highest]


def _count(stems: Iterable[str], *texts: str) -> int:
    theirs = _stems(" ".join(texts))
    return sum(
        word in theirs or (len(word) >= MIN_COMPOUND and any(x.endswith(word) for x in theirs))
        for word in stems
    )


def _words(text: str) -> list[str]:
    """The "m" of "I'm" and the "l" of "l'abito" are no sizes, so they are left out."""
    text = unicodedata.normalize("NFC", text).lower()
    return re.findall(r"[^\W_]+", re.sub(r"['’]\w{1,2}\b|\b\w['’]", " ", text))


def _stems(text: str) -> set[str]:
    return set(map(_stem, _words(text)))


def _stem(word: str) -> str:
    """A second cut makes "dress" and "dresses" the same."""
    return _SIZES.get(word) or re.sub(r"(?<=\w{3})s+$", "", stem(word))


def _is_size(word: str) -> bool:
    return bool(re.fullmatch(r"\d?x{0,3}[sl]|m|\d\d", word))
