"""Finding the products and variants that a customer's words name, by word lists alone."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

from bot.shop.products.product import Product, Variant
from bot.shop.products.words import COLOURS, is_noun, is_size, qualifiers, root, term, terms, words

T = TypeVar("T")

MAX_SEARCHED = 4
MAX_READ = 2000
MIN_COMPOUND = 5
"""A word of this length also matches the end of a longer one, as in the German "Wollpullover"."""


@dataclass(frozen=True)
class Match:
    product: Product
    named: frozenset[str]
    """The question's nouns that are in the product's name."""
    share: float
    """How much of the name the question has, from 0 to 1."""
    score: tuple[int, ...]
    is_doubtful: bool
    """If true, the question has a noun that may mean another product, as "sofa cover" does."""


@dataclass(frozen=True)
class Question:
    terms: frozenset[str]
    """The term of every word, however short."""
    nouns: tuple[str, ...]
    """The words that may be a part of a product's name, in the order of the text."""
    colours: tuple[str, ...]
    qualifiers: frozenset[str]

    @classmethod
    def of(cls, text: str) -> Self:
        # Only the last part of a link names the product.
        text = re.sub(r"\S+@\S+|https?://[^\s?]*/(?=[^\s/?])|\?\S+", " ", text[:MAX_READ])
        each = dict.fromkeys(words(text))
        colours = tuple(word for word in each if term(word) in COLOURS)
        nouns = tuple(filter(is_noun, each))
        return cls(frozenset(map(term, each)), nouns, colours, frozenset(qualifiers(text)))

    def after(self, earlier: Sequence[str]) -> Self | None:
        """Give a question such as "and in green?" the product of the last message that had one."""
        last = next((each for each in map(self.of, reversed(earlier)) if each.nouns), None)
        return last and replace(self, nouns=(*last.nouns, *self.nouns), qualifiers=last.qualifiers)

    @property
    def search(self) -> list[str]:
        roots = map(root, (*self.nouns, *self.colours, *map(term, self.colours)))
        return [*dict.fromkeys(roots)][:MAX_SEARCHED]

    def products(self, candidates: Iterable[Product]) -> list[Match]:
        """Return the products that match the most words, and any other that is named in full."""
        matches = sorted(filter(None, map(self._match, candidates)), key=lambda each: -each.share)
        best = _best(matches, lambda each: each.score)
        used = {word for each in best for word in each.named}
        found = [x for x in matches if x in best or (x.share == 1 and not x.named & used)]
        # "The hoodie, as a gift" names the hoodie in full, and so not a gift card.
        whole = [each.named for each in found if each.share == 1]
        return [x for x in found if not whole or x.named in whole or len(x.named) > 1]

    def variants(self, variants: Sequence[Variant]) -> list[Variant]:
        """Return the variants that have the most of the named options, or all if none is named."""
        return _best(variants, lambda variant: self._options_named(variant.options))

    def is_met_by(self, product: Product, variant: Variant) -> bool:
        """Return whether a variant has a colour and a size that were asked for, if any were."""
        has = terms(product.name, *variant.options)
        sizes = set(filter(is_size, self.terms)) if any(map(is_size, has)) else set()
        return all(not asked or asked & has for asked in (terms(*self.colours), sizes))

    def _match(self, product: Product) -> Match | None:
        """Any green product may be "the green one", but a cotton shirt is never "a cotton bag"."""
        nouns, colours = terms(*self.nouns), terms(*self.colours)
        name, options = terms(product.name), terms(*product.options)
        named = _among(nouns, name)
        unknown = nouns - named - _among(nouns, options)
        if not named and (unknown or not (nouns or colours & (name | options))):
            return None
        own = terms(*filter(is_noun, words(product.name))) if named else set()
        share = sum(bool(_among(named, [each])) for each in own) / (len(own) or 1)
        is_other = bool(named and unknown and named <= self.qualifiers)
        if is_other and share < 1 and named <= qualifiers(product.name):
            return None  # A leather wallet is no leather belt.
        numbers = [each for each in name | options if is_size(each) or each.isdigit()]
        score = (
            len(named),
            len(nouns - unknown) + len(colours & (name | options)),
            len(self.terms.intersection(numbers)),
        )
        is_doubtful = is_other or bool(unknown and share <= 1 / 2)
        return Match(product, frozenset(named), share, score, is_doubtful)

    def _options_named(self, options: Iterable[str]) -> tuple[int, ...]:
        """Count the options that are named at least in part, and then those named in full."""
        telling = terms(*self.nouns, *self.colours) | set(filter(is_size, self.terms))
        each = [terms(option) for option in options]
        whole = [bool(x) and x <= self.terms for x in each]
        partly = [is_whole or bool(x & telling) for x, is_whole in zip(each, whole, strict=True)]
        return sum(partly), sum(whole)


def _best(candidates: Sequence[T], score: Callable[[T], tuple[int, ...]]) -> list[T]:
    scores = [*map(score, candidates)]
    highest = max(scores, default=None)
    return [each for each, scored in zip(candidates, scores, strict=True) if scored == highest]


def _among(ours: Iterable[str], theirs: Collection[str]) -> set[str]:
    return {
        word
        for word in ours
        if word in theirs or (len(word) >= MIN_COMPOUND and any(x.endswith(word) for x in theirs))
    }
