"""Asks the chat model which intent a message has, in one forward pass after a cached prefix."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from bot.llm.model import Message, ModelError, Request, Sampling, Usage
from bot.llm.queue import Queue
from bot.runtime.agents.schema import Intent
from bot.runtime.intents.fit import Floats, log_softmax
from bot.runtime.intents.texts import shortened

MAX_BYTES = 320
"""The model reads this much of a message. Each further token would delay the answer."""
PATIENCE_SECONDS = 10.0
FLOOR = 0.002
"""No intent's probability is taken to be lower than this, because a model is often too sure."""


class SecondOpinion:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._prepared: set[Message] = set()

    async def prepare(self, intents: Sequence[Intent]) -> None:
        """Have the model cache the list of intents, in its idle time."""
        with suppress(ModelError):
            await self._queue.warm(Request([_instructions(intents)], idle=True))
            self._prepared.add(_instructions(intents))

    async def ask(self, intents: Sequence[Intent], text: str, chat: str) -> tuple[Floats, Usage]:
        """Return the model's log-probability of each intent.

        They are all 0 if the model is busy or failing, or has yet to read the list of intents.
        """
        instructions = _instructions(intents)
        if instructions in self._prepared and self._queue.is_free:
            request = Request(
                [instructions, Message("user", shortened(text, MAX_BYTES))],
                chat,
                choices=[_keyword(intent) for intent in intents],
                prefill="Topic:",
                patience=PATIENCE_SECONDS,
                sampling=Sampling(0),
            )
            with suppress(ModelError):  # The queue has reported the failure.
                scores = await self._queue.score(request)
                probabilities = np.exp(log_softmax(np.array(scores.log_probabilities)))
                return np.log(probabilities + FLOOR), scores.usage
        return np.zeros(len(intents)), Usage()


def _instructions(intents: Sequence[Intent]) -> Message:
    lines = [
        "Read the message, which may be in any language, and name its topic. The topics are:",
        *(f"- {_keyword(intent)}: {intent.description}" for intent in intents),
        "Answer with the topic's one word.",
    ]
    return Message("system", "\n".join(lines))


def _keyword(intent: Intent) -> str:
    return intent.keyword or intent.id
