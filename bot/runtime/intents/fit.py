"""Kernel ridge regression from examples to intents.

Two messages are alike if they share runs of letters, and if they leave the model in like states.
Ridge regression gives in closed form what it would say of each example had it not seen it, so
calibrating the probabilities takes no second fit.
"""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RIDGE = 0.05
SHARPNESSES = (1.0, 40.0)
"""The least and the most that scores may be multiplied by before the softmax."""


class RidgeModel:
    """`labels` count from 0 and skip none. Without `states`, only spelling counts."""

    def __init__(
        self, texts: Sequence[str], labels: Sequence[int], states: Sequence[Sequence[float]] = ()
    ) -> None:
        self._spelling = _Spelling(texts)
        self._meaning = _Meaning(np.array(states, dtype=np.float64)) if states else None
        likeness = np.array([self._spelling.likeness(text) for text in texts])
        if self._meaning:
            likeness += self._meaning.directions @ self._meaning.directions.T
        truth = np.eye(max(labels) + 1)[list(labels)]
        inverse = np.linalg.inv(likeness + 1 + RIDGE * np.eye(len(texts)))  # 1: the intercept.
        self._weights = inverse @ truth
        left_out = truth - self._weights / np.diag(inverse)[:, None]
        has_peers = truth @ truth.sum(axis=0) > 1
        self._sharpness = _calibrate(left_out[has_peers], truth[has_peers])

    def probabilities(self, text: str, state: Sequence[float] = ()) -> list[float]:
        """The probability of each label."""
        likeness = self._spelling.likeness(text)
        if self._meaning:
            likeness += self._meaning.likeness(np.array(state))
        scores = (likeness + 1) @ self._weights
        return [float(chance) for chance in np.exp(_log_softmax(self._sharpness * scores))]


class _Spelling:
    """The cosine between sets of three to five letters, which a typo changes little."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._rows: defaultdict[str, list[int]] = defaultdict(list)
        self._sizes = np.zeros(len(texts))
        for row, runs in enumerate(map(_runs, texts)):
            self._sizes[row] = len(runs)
            for run in runs:
                self._rows[run].append(row)

    def likeness(self, text: str) -> Floats:
        runs = _runs(text)
        shared = np.zeros_like(self._sizes)
        for run in runs:
            shared[self._rows.get(run, [])] += 1
        return shared / np.sqrt(np.maximum(len(runs) * self._sizes, 1))


class _Meaning:
    """The cosine between hidden states, standardised because a few dimensions dwarf the rest."""

    def __init__(self, states: Floats) -> None:
        self._mean, spread = states.mean(axis=0), states.std(axis=0)
        self._spread = spread + (0.01 * spread.mean() or 1)
        self.directions = self._direction(states)

    def likeness(self, state: Floats) -> Floats:
        return self.directions @ self._direction(state)

    def _direction(self, states: Floats) -> Floats:
        standard = (states - self._mean) / self._spread
        length = np.linalg.norm(standard, axis=-1, keepdims=True)
        return np.asarray(standard / np.maximum(length, 1e-9))


def _runs(text: str) -> set[str]:
    words = re.findall(r"\w+|\?", re.sub(r"\d+", "0", text.casefold()))
    line = f" {' '.join(words)} "
    return {line[at : at + size] for size in (3, 4, 5) for at in range(len(line) - size + 1)}


def _calibrate(scores: Floats, truth: Floats) -> float:
    """The sharpness with the least log loss. A few right answers do not earn certainty."""
    doubt = 1 / (len(truth) + 1)
    target = (1 - doubt) * truth + doubt / truth.shape[1]
    tried = np.geomspace(*SHARPNESSES, num=64)
    losses = [-(target * _log_softmax(sharpness * scores)).sum() for sharpness in tried]
    return float(tried[np.argmin(losses)])


def _log_softmax(scores: Floats) -> Floats:
    return np.asarray(scores - np.logaddexp.reduce(scores, axis=-1, keepdims=True))
