"""Fits a kernel ridge regression from example messages to intents.

The kernel adds two similarities: shared character n-grams, and the cosine between embeddings. Ridge
regression has a closed form for its leave-one-out predictions, so calibrating the probabilities
needs no second fit.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RIDGE = 0.05
INVERSE_TEMPERATURE_RANGE = (1.0, 40.0)
"""Before the softmax, the scores are multiplied by an inverse temperature in this range."""


class RidgeModel:
    """A ridge model predicts a text's label. Without `embeddings`, it uses spelling alone.

    The `labels` must be consecutive integers that start at 0.
    """

    def __init__(
        self,
        texts: Sequence[str],
        labels: Sequence[int],
        embeddings: Sequence[Sequence[float]] = (),
    ) -> None:
        self._spelling = _SpellingKernel(texts)
        self._embedding = (
            _EmbeddingKernel(np.array(embeddings, dtype=np.float64)) if embeddings else None
        )
        kernel = np.array([self._spelling.kernel(text) for text in texts])
        if self._embedding:
            kernel += self._embedding.directions @ self._embedding.directions.T
        truth = np.eye(max(labels) + 1)[list(labels)]
        inverse = np.linalg.inv(kernel + 1 + RIDGE * np.eye(len(texts)))  # 1: the intercept.
        self._weights = inverse @ truth
        left_out = truth - self._weights / np.diag(inverse)[:, None]
        has_peers = truth @ truth.sum(axis=0) > 1
        self._inverse_temperature = _calibrate(left_out[has_peers], truth[has_peers])

    def probabilities(self, text: str, embedding: Sequence[float] = ()) -> list[float]:
        """Return the probability of each label for a text."""
        kernel = self._spelling.kernel(text)
        if self._embedding:
            kernel += self._embedding.kernel(np.array(embedding))
        scores = (kernel + 1) @ self._weights
        return [float(each) for each in np.exp(_log_softmax(self._inverse_temperature * scores))]


class _SpellingKernel:
    """This kernel is the cosine between two texts' sets of n-grams, of three to five characters.

    A typo changes only a few of a text's n-grams.
    """

    def __init__(self, texts: Sequence[str]) -> None:
        self._rows: defaultdict[str, list[int]] = defaultdict(list)
        self._sizes = np.zeros(len(texts))
        for row, ngrams in enumerate(map(_ngrams, texts)):
            self._sizes[row] = len(ngrams)
            for ngram in ngrams:
                self._rows[ngram].append(row)

    def kernel(self, text: str) -> Floats:
        ngrams = _ngrams(text)
        shared = np.zeros_like(self._sizes)
        for ngram in ngrams:
            shared[self._rows.get(ngram, [])] += 1
        return shared / np.sqrt(np.maximum(len(ngrams) * self._sizes, 1))


class _EmbeddingKernel:
    """This kernel is the cosine between two embeddings.

    Each dimension is standardised first, because a few are far larger than the rest.
    """

    def __init__(self, embeddings: Floats) -> None:
        self._mean, spread = embeddings.mean(axis=0), embeddings.std(axis=0)
        self._spread = spread + (0.01 * spread.mean() or 1)
        self.directions = self._direction(embeddings)

    def kernel(self, embedding: Floats) -> Floats:
        return self.directions @ self._direction(embedding)

    def _direction(self, embeddings: Floats) -> Floats:
        standard = (embeddings - self._mean) / self._spread
        length = np.linalg.norm(standard, axis=-1, keepdims=True)
        return np.asarray(standard / np.maximum(length, 1e-9))


def _ngrams(text: str) -> set[str]:
    words = re.findall(r"\w+|\?", re.sub(r"\d+", "0", text.casefold()))
    line = f" {' '.join(words)} "
    return {line[at : at + size] for size in (3, 4, 5) for at in range(len(line) - size + 1)}


def _calibrate(scores: Floats, truth: Floats) -> float:
    """Return the inverse temperature with the least log loss.

    The targets are smoothed, so that a few correct predictions do not produce certainty.
    """
    smoothing = 1 / (len(truth) + 1)
    target = (1 - smoothing) * truth + smoothing / truth.shape[1]
    candidates = np.geomspace(*INVERSE_TEMPERATURE_RANGE, num=64)
    losses = [-(target * _log_softmax(each * scores)).sum() for each in candidates]
    return float(candidates[np.argmin(losses)])


def _log_softmax(scores: Floats) -> Floats:
    return np.asarray(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))
