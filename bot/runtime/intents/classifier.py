"""Tells which of an agent's intents a message has, and whether to trust that."""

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

SURE = 0.8
"""The least probability to act on without asking."""
LONGEST = 400
"""Bytes of UTF-8. Of a longer message, only the start and the end are read."""
FEW = 5
"""With fewer examples than this, an intent is known mostly by its description."""
CHOICE_RIGHT = 0.75
"""How often the model's own choice is taken to be right."""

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
    """Every intent's id and probability, likeliest first."""
    confident: bool
    usage: Usage = field(default_factory=Usage)


@dataclass(frozen=True)
class _Intent:
    id: str
    description: str
    examples: tuple[str, ...]


class _Lesson:
    """One version of an agent's intents, and what has been learnt from it."""

    def __init__(self, intents: tuple[_Intent, ...]) -> None:
        self.ids = [intent.id for intent in intents]
        self.thin = {intent.id for intent in intents if len(intent.examples) < FEW}
        self.prefix = "\n".join([PREFIX, *(f"- {i.id}: {i.description}" for i in intents)])
        self.texts = [_cut(text) for i in intents for text in (i.description, *i.examples)]
        self._labels = [n for n, i in enumerate(intents) for _ in (i.description, *i.examples)]
        self.preparing = asyncio.Lock()
        self.full: RidgeModel | None = None
        self.by_spelling: RidgeModel | None = None

    def fit(self, states: Sequence[Sequence[float]] = ()) -> "RidgeModel":
        from bot.runtime.intents.fit import RidgeModel

        return RidgeModel(self.texts, self._labels, states)

    def request(self, text: str, chat: str = "") -> Request:
        messages = [Message("system", self.prefix), Message("user", f'Message: "{text}"')]
        return Request(messages, chat, prefill="They want to")


class Classifier:
    """Learns from the spelling of the examples, and from the model's state after each."""

    def __init__(self, model: Model, cache: Path) -> None:
        self._model = model
        self._vectors = EmbeddingCache(cache / "intents")
        self._lessons = lru_cache(maxsize=64)(_Lesson)

    async def prepare(self, intents: Sequence[Intent]) -> None:
        """Have the model read, in its idle time, the examples that it has not read before."""
        info = await self._model.info()
        if not intents or not info.supports_embeddings:
            return
        lesson = self._lesson(intents)
        async with lesson.preparing:
            if lesson.full is None:
                states = [await self._state(lesson, x, info.fingerprint) for x in lesson.texts]
                lesson.full = await asyncio.to_thread(lesson.fit, states)
        await self._model.warm(Request([Message("system", lesson.prefix)], idle=True))

    async def predict(
        self, intents: Sequence[Intent], text: str, chat: str, listen: Listener | None = None
    ) -> Prediction:
        """Never waits for `prepare`: until then, spelling and the model's own choice serve."""
        text = _cut(text)
        if not intents:
            return Prediction((), confident=False)
        lesson = self._lesson(intents)
        request = lesson.request(text, chat)
        if lesson.full:
            probe = await self._model.embed(request, listen)
            probabilities, usage = lesson.full.probabilities(text, probe.state), probe.usage
            open_to_choice = lesson.thin
        else:
            lesson.by_spelling = lesson.by_spelling or await asyncio.to_thread(lesson.fit)
            probabilities, usage = lesson.by_spelling.probabilities(text), Usage()
            open_to_choice = set(lesson.ids)
        odds = dict(zip(lesson.ids, probabilities, strict=True))
        chosen = None
        if open_to_choice and len(odds) > 1:
            choice = await self._model.complete(
                replace(request, prefill="Intent:", choices=lesson.ids, sampling=Sampling(0)),
                listen,
            )
            usage = Usage(*map(sum, zip(astuple(usage), astuple(choice.usage), strict=True)))
            if choice.text in open_to_choice:  # Bayes' rule, with wrong choices spread evenly.
                chosen = choice.text
                odds[chosen] *= CHOICE_RIGHT / (1 - CHOICE_RIGHT) * (len(odds) - 1)
        total = sum(odds.values())
        ranked = sorted(((id, n / total) for id, n in odds.items()), key=lambda pair: -pair[1])
        best, chance = ranked[0]
        return Prediction(ranked, chance >= SURE and chosen in (None, best), usage)

    def forget(self, example: str) -> None:
        """The model read it as the chat "", whose state is the caller's to remove."""
        self._vectors.forget(_cut(example))

    def _lesson(self, intents: Sequence[Intent]) -> _Lesson:
        return self._lessons(tuple(_Intent(i.id, i.description, (*i.examples,)) for i in intents))

    async def _state(self, lesson: _Lesson, text: str, fingerprint: str) -> Sequence[float]:
        request = lesson.request(text)
        key = [
            text,
            fingerprint,
            *(message.content for message in request.messages),
            request.prefill,
        ]
        state = await asyncio.to_thread(self._vectors.load, key)
        if state is None:
            state = (await self._model.embed(replace(request, idle=True))).state
            await asyncio.to_thread(self._vectors.save, key, state)
        return state


def _cut(text: str) -> str:
    """People say what they want first or last."""
    data = " ".join(text.split()).encode(errors="replace")
    if len(data) > LONGEST:
        data = data[: LONGEST // 2] + b" ... " + data[-LONGEST // 2 :]
    return data.decode(errors="ignore")
