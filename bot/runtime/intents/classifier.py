"""Predicts which of an agent's intents a message has, and how confident that prediction is.

A prediction adds up log-probabilities: those of a model that is fitted to the agent's examples,
each intent's weight, the caller's hints, and, if the sum is still unsure, the chat model's opinion.
"""

import asyncio
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from bot.llm.encoder import Encoder, Vectors
from bot.llm.encoder.cache import CachedEncoder
from bot.llm.encoder.spelling import SpellingEncoder
from bot.llm.model import ModelError, Usage
from bot.llm.queue import Queue
from bot.outages import Dependency, OutageMonitor
from bot.runtime.agents import shipped
from bot.runtime.agents.schema import Agent, Intent
from bot.runtime.intents import request_examples, shipped_vectors
from bot.runtime.intents.fit import Floats, RidgeModel, log_softmax
from bot.runtime.intents.second_opinion import SecondOpinion
from bot.runtime.intents.texts import (
    MAX_BYTES,
    plain,
    sentences,
    shortened,
    training_texts,
    weightiest,
)

MIN_CONFIDENCE = 0.9
"""The bot acts without asking the user only if the best intent has at least this probability."""
NEEDS_NO_OPINION = 0.8
"""From this probability on, the chat model would rarely change the ranking, so it is not asked."""
OPINION_WEIGHT = 0.35
"""The chat model counts this much beside good examples. Without examples, it counts in full."""
MIN_EXAMPLES = 5
"""If an intent has fewer examples than this, the chat model is asked about every message."""
FIT_SECONDS = 5.0
"""A message waits this long for new examples to be read. It is then judged without them."""
EXAMPLE_MARGIN = 7.0
"""A message that is one of the owner's examples gets this lead, in log-odds, for that intent."""
_ONLY_AN_ADDRESS = re.compile(r"[^\s@]+@[^\s@]+")
"""An email address says nothing about the intent, although it looks like a wish for contact."""


@dataclass(frozen=True)
class Prediction:
    ranked: Sequence[tuple[str, float]]
    """The ranking holds every intent's id and probability, likeliest first."""
    confident: bool
    usage: Usage = field(default_factory=Usage)


class _Training:
    """This class holds one version of an agent's examples, and the models fitted to them."""

    def __init__(self, intents: Sequence[Intent], earlier: "_Training | None") -> None:
        self.intents = intents
        self.stand_in: RidgeModel | None = None
        """This model of the earlier examples is used until `by_meaning` has been fitted."""
        if earlier and [x.id for x in earlier.intents] == [x.id for x in intents]:
            self.stand_in = earlier.by_meaning or earlier.stand_in
        self.own_examples = defaultdict[str, set[int]](set)
        for label, intent in enumerate(intents):
            for text in intent.examples:
                if (intent.id, text) not in _shipped_examples():
                    self.own_examples[plain(text)].add(label)
        self.labels, self.texts = zip(*training_texts(intents), strict=True)
        self.fitting: asyncio.Task[None] | None = None
        self.by_meaning: RidgeModel | None = None
        self._by_spelling: RidgeModel | None = None
        self._lock = asyncio.Lock()

    async def by_spelling(self) -> RidgeModel:
        async with self._lock:
            if self._by_spelling is None:
                fit = RidgeModel if self.own_examples else _fit_to_shipped
                self._by_spelling = await asyncio.to_thread(fit, self.texts, self.labels)
            return self._by_spelling


class Classifier:
    """The classifier always answers, whether or not the encoder and the chat model work."""

    def __init__(self, queue: Queue, encoder: Encoder, cache: Path, outages: OutageMonitor) -> None:
        self._encoder, self._outages = encoder, outages
        self._knows_meaning = not isinstance(encoder, SpellingEncoder)
        self._examples = example_encoder(encoder, cache)
        self._opinion = SecondOpinion(queue)
        self._trainings: dict[str, _Training] = {}

    async def prepare(self, agent: Agent) -> None:
        """Read the agent's examples, and have the chat model read its list of intents."""
        if agent.all_triggers or agent.sums:
            await self.read_examples(request_examples.agent())
        if agent.has_intents:
            await asyncio.gather(self.read_examples(agent), self._opinion.prepare(agent.intents))

    async def read_examples(self, agent: Agent) -> None:
        await asyncio.wait([self._fitting(self._training(agent))])

    async def predict(
        self, agent: Agent, text: str, chat: str, hints: Mapping[str, float] | None = None
    ) -> Prediction:
        """Rank the agent's intents for a message. A hint multiplies the odds of one intent."""
        intents, usage = agent.intents, Usage()
        factors = [intent.weight * (hints or {}).get(intent.id, 1) for intent in intents]
        if _ONLY_AN_ADDRESS.fullmatch(text.strip()):
            return _ranked(intents, log_softmax(np.log(factors)), usage)
        training = self._training(agent)
        taught = [*training.own_examples.get(plain(text) or " ", ())]
        await asyncio.wait([self._fitting(training)], timeout=FIT_SECONDS)
        text = await self._gist(training, text)
        scores = log_softmax(await self._fitted(training, text) + np.log(factors))
        lacking = sum(len(intent.examples) < MIN_EXAMPLES for intent in intents) / len(intents)
        if len(taught) == 1:
            scores[taught] = scores.max() + EXAMPLE_MARGIN
            scores = log_softmax(scores)
        elif lacking or np.exp(scores.max()) < NEEDS_NO_OPINION:
            opinion, usage = await self._opinion.ask(intents, text, chat)
            scores = log_softmax(scores + max(OPINION_WEIGHT, lacking) * opinion)
        return _ranked(intents, scores, usage)

    def forget(self, example: str) -> None:
        """Delete an example's vector, and the models that were fitted to it."""
        text = shortened(example)
        for agent_id, training in [*self._trainings.items()]:
            training.stand_in = None
            if text in training.texts:
                self._drop(agent_id)
        self._examples.forget(text)

    async def _gist(self, training: _Training, text: str) -> str:
        """Cut a long message down to the sentences that most clearly ask for something."""
        if len(text.encode(errors="replace")) <= MAX_BYTES or len(parts := sentences(text)) < 2:
            return shortened(text)
        asks = [not intent.small_talk for intent in training.intents]
        scores = [await self._fitted(training, part) for part in parts]
        return weightiest(parts, [x.max(where=asks, initial=-np.inf) for x in scores])

    async def _fitted(self, training: _Training, text: str) -> Floats:
        model = training.by_meaning or training.stand_in
        if model and (vector := await self._encode(self._encoder, [text])) is not None:
            return model.log_probabilities(text, vector)
        return (await training.by_spelling()).log_probabilities(text)

    def _training(self, agent: Agent) -> _Training:
        known = self._trainings.get(agent.id)
        if known is None or known.intents != agent.intents:
            self._drop(agent.id)
            known = self._trainings[agent.id] = _Training(agent.intents, known)
        return known

    def _drop(self, agent_id: str) -> None:
        if (training := self._trainings.pop(agent_id, None)) and training.fitting:
            training.fitting.cancel()

    def _fitting(self, training: _Training) -> asyncio.Task[None]:
        """Return the task that fits `by_meaning`. A task that failed is started again."""
        if training.fitting is None or (training.fitting.done() and not training.by_meaning):
            training.fitting = asyncio.create_task(self._fit(training))
        return training.fitting

    async def _fit(self, training: _Training) -> None:
        # Encoding any text loads the encoder, which cached examples would not.
        if not self._knows_meaning or await self._encode(self._encoder, [""]) is None:
            return
        if (vectors := await self._encode(self._examples, training.texts)) is not None:
            training.by_meaning = await asyncio.to_thread(
                RidgeModel, training.texts, training.labels, vectors
            )
            training.stand_in = None

    async def _encode(self, encoder: Encoder, texts: Sequence[str]) -> Vectors | None:
        try:
            vectors = await encoder.encode(texts)
        except ModelError as error:
            self._outages.failed(Dependency.ENCODER, str(error))
            return None
        self._outages.succeeded(Dependency.ENCODER)
        return vectors


def _ranked(intents: Sequence[Intent], scores: Floats, usage: Usage) -> Prediction:
    ranked = [(intents[n].id, float(np.exp(scores[n]))) for n in np.argsort(-scores)]
    return Prediction(ranked, ranked[0][1] >= MIN_CONFIDENCE, usage)


_fit_to_shipped = lru_cache(maxsize=2)(RidgeModel)
"""A model that has no person's words can be shared, since /forget need not reach it."""


@cache
def _shipped_examples() -> set[tuple[str, str]]:
    intents = (x for agent in shipped.agents().values() for x in agent.own.get("intents", ()))
    requests = {(x.id, text) for x in request_examples.agent().intents for text in x.examples}
    return requests | {(x["id"], text) for x in intents for text in x.get("examples", ())}


def example_encoder(encoder: Encoder, cache: Path) -> CachedEncoder:
    return CachedEncoder(encoder, cache / "examples", shipped_vectors.load(encoder.name))
