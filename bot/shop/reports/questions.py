"""Grouping questions that use nearly the same words. "To Norway?" and "To Sweden?" stay apart."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile

from bot.locales import folded
from bot.locales import t as common
from bot.shop.texts import t

MAX_LENGTH = 300
"""Only this much of a question is compared and shown."""
MIN_OVERLAP = 0.75
"""Two questions belong together if this share of all their key words is in both."""
MIN_STEM, MAX_ENDINGS = 4, 4
"""Two words are the same if they share a stem, and the rest of both is this short together."""


@dataclass
class Question:
    text: str
    """The group's commonest wording."""
    conversations: int


def commonest(asked: Iterable[Iterable[str]], limit: int) -> list[Question]:
    """Group the questions of some conversations, and return the groups that most of them asked."""
    askers, vocabulary = defaultdict[str, set[int]](set), _Vocabulary()
    for number, texts in enumerate(asked):
        for text in texts:
            askers[" ".join(text.split())[:MAX_LENGTH]].add(number)
    groups: list[tuple[str, frozenset[str], set[int]]] = []
    with_word = defaultdict[str, list[int]](list)
    for text in sorted(askers, key=lambda text: (-len(askers[text]), len(text))):
        words = vocabulary.key_words(text)
        shared = Counter(place for word in words for place in with_word[word])
        for place, count in shared.items():
            if count >= MIN_OVERLAP * (len(words) + len(groups[place][1]) - count):
                groups[place][2].update(askers[text])
                break
        else:
            for word in words:
                with_word[word].append(len(groups))
            groups.append((text, words, askers[text]))
    found = (Question(text, len(numbers)) for text, words, numbers in groups if words)
    return sorted(found, key=lambda question: -question.conversations)[:limit]


class _Vocabulary:
    """The vocabulary spells each word as the first of its forms that it has met."""

    def __init__(self) -> None:
        polite = (word for name in ("filler", "greeting", "thanks") for word in common.words(name))
        self._ignored = {folded(word) for word in (*polite, *t.words("grammar"))}
        self._by_stem = defaultdict[str, list[str]](list)

    def key_words(self, text: str) -> frozenset[str]:
        words = re.findall(r"[^\W_]+", re.sub(r"['’](s|t|m|d|re|ve|ll)\b", "", folded(text)))
        return frozenset(self._first_form(word) for word in words if word not in self._ignored)

    def _first_form(self, word: str) -> str:
        if len(word) < MIN_STEM or not word.isalpha():
            return word
        forms = self._by_stem[word[:MIN_STEM]]
        for form in forms:
            stem = sum(takewhile(bool, map(str.__eq__, form, word)))
            if len(form) + len(word) - 2 * stem <= MAX_ENDINGS:
                return form
        forms.append(word)
        return word
