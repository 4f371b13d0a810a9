"""Fits a kernel ridge regression from example messages to intents.

The kernel adds two similarities: of meaning, from the sentence encoder's vectors, and of spelling.
Ridge regression has a closed form for its leave-one-out predictions, so calibrating the
probabilities needs no second fit.
"""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from bot.llm.encoder import Vectors
from bot.llm.encoder.spelling import ngrams

Floats = NDArray[np.float64]

RIDGE = 0.05
SPELLING_WEIGHT = 0.4
"""Spelling counts this much beside meaning. It helps with typos and with a shop's own terms."""
SHARPNESS = 2.0
"""The higher this is, the sooner two texts stop being similar as their cosine falls."""
INVERSE_TEMPERATURE_RANGE = (1.0, 40.0)
"""Before the softmax, the scores are multiplied by an inverse temperature in this range."""


class RidgeModel:
    """A ridge model predicts a text's label. Without `vectors`, it uses spelling alone.

    The `labels` must be consecutive integers that start at 0.
    """

    def __init__(
        self, texts: Sequence[str], labels: Sequence[int], vectors: Vectors | None = None
    ) -> None:
        self._spelling = _SpellingKernel(texts)
        self._meaning = None if vectors is None else _MeaningKernel(vectors)
        kernel = self._kernel(texts, vectors)
        truth = np.eye(max(labels) + 1)[list(labels)]
        inverse = np.linalg.inv(kernel + RIDGE * np.eye(len(texts)))
        self._weights = inverse @ truth
        left_out = truth - self._weights / np.diag(inverse)[:, None]
        has_peers = truth @ truth.sum(axis=0) > 1
        self._inverse_temperature = _calibrate(left_out[has_peers], truth[has_peers])

    def log_probabilities(self, text: str, vector: Vectors | None = None) -> Floats:
        """Return the log-probability of each label. `vector` has one row, which is the text's."""
        [scores] = self._kernel([text], vector) @ self._weights
        return log_softmax(self._inverse_temperature * scores)

    def _kernel(self, texts: Sequence[str], vectors: Vectors | None) -> Floats:
        """Return the similarity of each text to each example, plus 1 for the intercept."""
        spelling = np.array([self._spelling.kernel(text) for text in texts])
        if self._meaning is None or vectors is None:
            return spelling + 1
        return SPELLING_WEIGHT * spelling + self._meaning.kernel(vectors) + 1


class _SpellingKernel:
    """This kernel is the cosine between two texts' sets of n-grams. Rare n-grams count most."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._size, sets = len(texts), [*map(ngrams, texts)]
        rows = defaultdict[str, list[int]](list)
        for row, found in enumerate(sets):
            for ngram in found:
                rows[ngram].append(row)
        self._rows = {ngram: np.array(each) for ngram, each in rows.items()}
        self._lengths = np.array([self._length(found) for found in sets])

    def kernel(self, text: str) -> Floats:
        found = ngrams(text)
        rows = [np.zeros(0, int), *(self._rows[each] for each in found & self._rows.keys())]
        counts = np.array([*map(len, rows)])
        shared = np.bincount(np.concatenate(rows), self._weight(counts).repeat(counts), self._size)
        return np.asarray(shared / self._lengths / self._length(found))

    def _length(self, found: set[str]) -> float:
        counts = np.array([len(self._rows.get(ngram, ())) for ngram in found])
        return float(np.sqrt(max(self._weight(counts).sum(), 1)))

    def _weight(self, counts: NDArray[np.int64]) -> Floats:
        """Return the squared inverse document frequency of n-grams that this many examples have."""
        return np.asarray((np.log((self._size + 1) / (counts + 1)) + 1) ** 2)


class _MeaningKernel:
    """This kernel is a Gaussian of the distance between two standardised vectors."""

    def __init__(self, vectors: Vectors) -> None:
        self._mean, spread = vectors.mean(axis=0), vectors.std(axis=0)
        self._spread = spread + (0.01 * spread.mean() or 1)
        self._directions = self._direction(vectors)

    def kernel(self, vectors: Vectors) -> Floats:
        return np.exp(SHARPNESS * (self._direction(vectors) @ self._directions.T - 1), dtype=float)

    def _direction(self, vectors: Vectors) -> Vectors:
        standard = (vectors - self._mean) / self._spread
        length = np.linalg.norm(standard, axis=-1, keepdims=True)
        return np.asarray(standard / np.maximum(length, 1e-9))


def _calibrate(scores: Floats, truth: Floats) -> float:
    """Return the inverse temperature with the least log loss.

    The targets are smoothed, so that a few correct predictions do not produce certainty.
    """
    smoothing = 1 / (len(truth) + 1)
    target = (1 - smoothing) * truth + smoothing / truth.shape[1]
    candidates = np.geomspace(*INVERSE_TEMPERATURE_RANGE, num=64)
    losses = [-(target * log_softmax(each * scores)).sum() for each in candidates]
    return float(candidates[np.argmin(losses)])


def log_softmax(scores: Floats) -> Floats:
    return np.asarray(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))
