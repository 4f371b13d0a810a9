"""The sampler picks the next token from the logits."""

from collections.abc import Sequence

import numpy as np

from bot.llm.model import Sampling
from bot.llm.worker.llama import Floats

CANDIDATES = 64
PENALISED = 64
"""The repeat penalty applies to this many of the reply's latest tokens."""


class Sampler:
    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        # With no seed, numpy takes a fresh one from the system.
        self._random = np.random.default_rng(None if sampling.seed is None else abs(sampling.seed))

    def penalise(self, logits: Floats, written: Sequence[int]) -> None:
        recent, penalty = list(written[-PENALISED:]), self._sampling.repeat_penalty
        scores = logits[recent]
        logits[recent] = np.where(scores > 0, scores / penalty, scores * penalty)

    def pick(self, logits: Floats) -> int:
        if self._sampling.temperature <= 0:
            return likeliest(logits)
        best = np.argpartition(-logits, CANDIDATES)[:CANDIDATES]
        best = best[np.argsort(-logits[best])]
        scores = logits[best].astype(np.float64)
        reach = np.cumsum(np.exp((scores - scores[0]) / self._sampling.temperature))
        last = np.searchsorted(reach, min(self._sampling.top_p, 1) * reach[-1])
        return int(best[np.searchsorted(reach, self._random.random() * reach[last])])


def likeliest(logits: Floats) -> int:
    return int(logits.argmax())


def probability(logits: Floats, token: int) -> float:
    weights = np.exp(logits - logits.max())
    return float(weights[token] / weights.sum())
