"""Ranks a FAQ's entries against a message, by meaning and across languages.

A cosine alone rewards what all of a shop's entries share, such as its product or "Do you offer".
So the message's vector is written as a weighted sum of the nearest entries' vectors, by ridge
regression. An entry's score is its weight, which counts only what no other entry explains.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np

from bot.llm.encoder import Vectors
from bot.locales import clipped, folded
from bot.locales.detection import detect
from bot.media.faq import Entry

MAX_JOINED_LENGTH = 10_000
"""An answer that was split into passages is sent whole, up to this many characters."""
NEAREST = 12
RIDGE = 0.3
WORD_WEIGHT = 0.2
"""A word that only one candidate has, such as a brand, adds to its score."""
TRANSLATION_COSINE, DUPLICATE_COSINE = 0.8, 0.97
SAME_QUESTION_COSINE = 0.85
"""Entries in two languages with such similar questions are translations, whatever they answer."""
GENERIC = (
    *("Hello!", "Thank you.", "Do you sell this product?", "Do you offer that?"),
    *("Can I do that?", "How much does it cost?", "I have a problem.", "What is it like?"),
)
"""These join every regression, so that even a FAQ of one entry gets no credit for mere phrasing."""


@dataclass(frozen=True)
class Match:
    entry: Entry
    score: float


def texts_of(entry: Entry) -> tuple[str, str, str]:
    """Return the texts whose vectors stand for an entry. Two of the three hold its question."""
    return entry.question or entry.answer, f"{entry.topic}\n{entry.text}".strip(), entry.answer


def label_of(entry: Entry) -> str:
    """Return a text that names this entry even if another topic has the same question."""
    return f"{entry.topic}: {entry.question}" if entry.topic else entry.question


class FaqIndex:
    """Building an index takes CPU time, so do it in a thread. It then lacks only its vectors."""

    def __init__(self, files: Sequence[Sequence[Entry]]) -> None:
        self.entries = [entry for file in files for entry in file]
        self._languages = [language for file in files for language in _languages(file)]
        self._stems = [_stems(entry.text) for entry in self.entries]
        self._by_question = defaultdict[str, list[int]](list)
        self._by_part = defaultdict[str, list[int]](list)
        for n, entry in enumerate(self.entries):
            for question in {plain(entry.question), plain(label_of(entry))} - {""}:
                self._by_question[question].append(n)
            for part in re.findall(r"[^?]+\?", entry.question):
                self._by_part[plain(part)].append(n)
        self._vectors: Vectors | None = None
        self._generic: Vectors | None = None

    @property
    def has_vectors(self) -> bool:
        return self._vectors is not None

    def texts(self) -> list[str]:
        return [*GENERIC, *(text for entry in self.entries for text in texts_of(entry))]

    def set_vectors(self, vectors: Vectors) -> None:
        """Take the vectors of `texts()`, in the same order."""
        self._generic = vectors[: len(GENERIC)]
        self._vectors = vectors[len(GENERIC) :].reshape(len(self.entries), 3, -1)

    def own_question(self, message: str, languages: Sequence[str]) -> list[Entry]:
        """Return the entry whose question the message is, or one for each topic that has it."""
        key = plain(message)
        found = self._by_question.get(key) or self._by_part.get(key, [])
        in_each = ([n for n in found if self._languages[n] == code] for code in languages)
        found = next(filter(None, in_each), found)
        first_by_topic = {self.entries[n].topic: n for n in reversed(found)}
        return [self._whole(n) for n in sorted(first_by_topic.values())]

    def rank(self, message: str, vector: Vectors, languages: Sequence[str]) -> list[Match]:
        """Return the nearest entries, best first, each in the first language that it exists in."""
        assert self._vectors is not None and self._generic is not None
        cosines, stems = self._vectors @ vector, _stems(message)
        nearness = cosines[:, :2].mean(axis=1) + self._word_scores(stems, range(len(self.entries)))
        chosen: list[int] = []
        for n in map(int, np.argsort(-nearness)):
            if len(chosen) == NEAREST:
                break
            # Two versions of one entry would share its weight, and neither would score enough.
            if not any(self._says_the_same(n, other) for other in chosen):
                chosen.append(n)
        basis = np.vstack([*self._vectors[chosen], self._generic])
        weights = np.linalg.solve(basis @ basis.T + RIDGE * np.eye(len(basis)), basis @ vector)
        scores = weights[: 3 * len(chosen)].reshape(-1, 3).sum(axis=1)
        scores += self._word_scores(stems, chosen)
        matches = (
            Match(self.entries[self._translated(n, languages)], float(score))
            for n, score in zip(chosen, scores, strict=True)
        )
        return sorted(matches, key=lambda match: -match.score)

    def _whole(self, n: int) -> Entry:
        """Return entry `n` joined to the later passages of its answer."""
        first = self.entries[n]
        passages = takewhile(lambda x: replace(x, answer=first.answer) == first, self.entries[n:])
        answer = "\n\n".join(each.answer for each in passages)
        return replace(first, answer=clipped(answer, MAX_JOINED_LENGTH))

    def _word_scores(self, stems: set[str], among: Sequence[int]) -> Vectors:
        shared = [stems & self._stems[n] for n in among]
        uses = Counter(stem for each in shared for stem in each)
        unique = [sum(uses[stem] == 1 for stem in each) for each in shared]
        return np.array(unique, np.float32) * (WORD_WEIGHT / max(len(stems), 2))

    def _similarity(self, one: int, other: int) -> float:
        assert self._vectors is not None
        return float((self._vectors[one, :2] * self._vectors[other, :2]).sum() / 2)

    def _says_the_same(self, one: int, other: int) -> bool:
        assert self._vectors is not None
        if self._languages[one] == self._languages[other]:
            return self._similarity(one, other) >= DUPLICATE_COSINE
        asks_the_same = self._vectors[one, 0] @ self._vectors[other, 0] >= SAME_QUESTION_COSINE
        return bool(asks_the_same) or self._similarity(one, other) >= TRANSLATION_COSINE

    def _translated(self, n: int, languages: Sequence[str]) -> int:
        """Return a translation of entry `n`: each of the two is the other's nearest entry."""

        def nearest(to: int, code: str | None) -> int:
            found = (m for m, each in enumerate(self._languages) if each == code)
            return max(found, key=lambda m: self._similarity(to, m), default=to)

        for code in (each for each in languages if each in self._languages):
            other = nearest(n, code)
            if self._says_the_same(n, other) and nearest(other, self._languages[n]) == n:
                return other
        return n


def _languages(file: Sequence[Entry]) -> list[str | None]:
    """Return each entry's language. An entry that is too short to tell has its file's."""
    found = [detect(entry.text) for entry in file]
    usual = Counter(filter(None, found)).most_common(1)
    return [language or (usual[0][0] if usual else None) for language in found]


def _stems(text: str) -> set[str]:
    return {word[:5] for word in re.findall(r"\w{4,}", text.casefold())}


def plain(text: str) -> str:
    """Return a text without case, accents, spaces and punctuation."""
    return "".join(re.findall(r"[^\W_]+", folded(text)))
