"""Predicts which of an agent's intents a message has, and how confident that prediction is."""

import asyncio
from collections.abc import Sequence
from dataclasses import astuple, dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from bot.llm.model import Listener, Message, Model, Request, Sampling, Usage
from bot.runtime.intents.vectors import EmbeddingCache

if TYPE_CHECKING:
    from bot.runtime.intents.fit import RidgeModel

MIN_CONFIDENCE = 0.8
"""The bot acts without asking the user only if the best intent has at least this probability."""
MAX_MESSAGE_BYTES = 400
"""A message with more bytes of UTF-8 than this is shortened to its start and its end."""
MIN_EXAMPLES = 5
"""An intent with fewer examples than this is recognised mostly by its description."""
CHOICE_ACCURACY = 0.75
"""When the model is asked to name the intent, it is assumed to be right this often."""

PREFIX = "Read the message, in any language, and say what its writer wants. It is one of these:"


class Intent(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def description(self) -> str: ...

    @property
    def examples(self) -> Sequence[str]: ...


@dataclass(frozen=True)
class Prediction:
    ranked: Sequence[tuple[str, float]]
    """The ranking holds every intent's id and probability, likeliest first."""
    confident: bool
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True)
class _Intent:
    id: str
    description: str
    examples: tuple[str, ...]


class _TrainingSet:
    """A training set holds one version of an agent's intents, and the models fitted to them."""

    def __init__(self, intents: tuple[_Intent, ...]) -> None:
        self.ids = [intent.id for intent in intents]
        self.with_few_examples = {
            intent.id for intent in intents if len(intent.examples) < MIN_EXAMPLES
        }
        self.prefix = "\n".join([PREFIX, *(f"- {i.id}: {i.description}" for i in intents)])
        self.texts = [_shortened(text) for i in intents for text in (i.description, *i.examples)]
        self._labels = [n for n, i in enumerate(intents) for _ in (i.description, *i.examples)]
        self.preparing = asyncio.Lock()
        self.with_embeddings: RidgeModel | None = None
        self.spelling_only: RidgeModel | None = None

    def fit(self, embeddings: Sequence[Sequence[float]] = ()) -> "RidgeModel":
        from bot.runtime.intents.fit import RidgeModel

        return RidgeModel(self.texts, self._labels, embeddings)

    def request(self, text: str, chat: str = "") -> Request:
        messages = [Message("system", self.prefix), Message("user", f'Message: "{text}"')]
        return Request(messages, chat, prefill="They want to")


class Classifier:
    """The classifier learns from the spelling of the examples and from their embeddings.

    An embedding is the language model's last hidden state after it has read a text.
    """

    def __init__(self, model: Model, cache: Path) -> None:
        self._model = model
        self._cache = EmbeddingCache(cache / "intents")
        self._training_sets = lru_cache(maxsize=64)(_TrainingSet)

    async def prepare(self, intents: Sequence[Intent]) -> None:
        """Embed the examples that are not cached yet, in the model's idle time, and fit to them."""
        info = await self._model.info()
        if not intents or not info.supports_embeddings:
            return
        training = self._training_set(intents)
        async with training.preparing:
            if training.with_embeddings is None:
                embeddings = [
                    await self._embedding(training, x, info.fingerprint) for x in training.texts
                ]
                training.with_embeddings = await asyncio.to_thread(training.fit, embeddings)
        await self._model.warm(Request([Message("system", training.prefix)], idle=True))

    async def predict(
        self,
        intents: Sequence[Intent],
        text: str,
        chat: str,
        listen: Listener | None = None,
        patience: float | None = None,
    ) -> Prediction:
        """Rank the intents for a message, without waiting for `prepare` to finish.

        Until the embeddings are ready, the ranking combines spelling with the intent that the model
        names when it is asked.
        """
        text = _shortened(text)
        if not intents:
            return Prediction((), confident=False)
        training = self._training_set(intents)
        request = replace(training.request(text, chat), patience=patience)
        if training.with_embeddings:
            embedding = await self._model.embed(request, listen)
            probabilities = training.with_embeddings.probabilities(text, embedding.state)
            usage = embedding.usage
            choosable = training.with_few_examples
        else:
            training.spelling_only = training.spelling_only or await asyncio.to_thread(training.fit)
            probabilities, usage = training.spelling_only.probabilities(text), Usage()
            choosable = set(training.ids)
        odds = dict(zip(training.ids, probabilities, strict=True))
        chosen = None
        if choosable and len(odds) > 1:
            choice = await self._model.complete(
                replace(request, prefill="Intent:", choices=training.ids, sampling=Sampling(0)),
                listen,
            )
            usage = Usage(*map(sum, zip(astuple(usage), astuple(choice.usage), strict=True)))
            if choice.text in choosable:
                # Apply Bayes' rule, assuming that all wrong choices are equally likely.
                chosen = choice.text
                odds[chosen] *= CHOICE_ACCURACY / (1 - CHOICE_ACCURACY) * (len(odds) - 1)
        total = sum(odds.values())
        ranked = sorted(((id, n / total) for id, n in odds.items()), key=lambda pair: -pair[1])
        best, probability = ranked[0]
        return Prediction(ranked, probability >= MIN_CONFIDENCE and chosen in (None, best), usage)

    def forget(self, example: str) -> None:
        """Delete an example's cached embeddings.

        The model embedded the example under the chat id "". The caller must delete that chat's KV
        cache.
        """
        self._cache.forget(_shortened(example))

    def _training_set(self, intents: Sequence[Intent]) -> _TrainingSet:
        return self._training_sets(
            tuple(_Intent(i.id, i.description, (*i.examples,)) for i in intents)
        )

    async def _embedding(
        self, training: _TrainingSet, text: str, fingerprint: str
    ) -> Sequence[float]:
        request = training.request(text)
        key = [
            text,
            fingerprint,
            *(message.content for message in request.messages),
            request.prefill,
        ]
        vector = await asyncio.to_thread(self._cache.load, key)
        if vector is None:
            vector = (await self._model.embed(replace(request, idle=True))).state
            await asyncio.to_thread(self._cache.save, key, vector)
        return vector


def _shortened(text: str) -> str:
    """Cut out the middle of a long message, since people say what they want first or last."""
    data = " ".join(text.split()).encode(errors="replace")
    if len(data) > MAX_MESSAGE_BYTES:
        data = data[: MAX_MESSAGE_BYTES // 2] + b" ... " + data[-MAX_MESSAGE_BYTES // 2 :]
    return data.decode(errors="ignore")
