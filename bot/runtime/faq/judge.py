"""Asks the chat model whether an entry answers a message, in one forward pass.

One model leans to "Yes", another to "No", and a small one cannot tell. So the model first judges a
few pairs whose verdicts are known. They set the scale of its opinions, or rule the model out.
"""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass, replace
from statistics import mean
from typing import NoReturn

from bot.llm.model import Message, ModelError, Request, Sampling
from bot.llm.queue import Queue
from bot.runtime.intents.second_opinion import MAX_BYTES, PATIENCE_SECONDS
from bot.runtime.intents.texts import shortened

log = logging.getLogger(__name__)

INSTRUCTIONS = Message(
    "system",
    "A customer writes to a shop, in any language. Say whether the shop's FAQ entry gives the "
    "information that the customer asks for. Answer Yes or No.",
)
KNOWN_PAIRS = {
    "Can I collect my order?\nYes, from our warehouse on weekdays.": (
        "could I pick it up myself on Tuesday",
        "Can I add a book to my order?",
    ),
    "How do I wash the sheets?\nAt 40 degrees, without bleach.": (
        "Bei welcher Temperatur wasche ich die Bettwäsche?",
        "Avete lenzuola blu?",
    ),
    "Avete ricambi per gli orologi?\nSì, vendiamo cinturini e batterie.": (
        "Do you sell replacement straps?",
        "is the watch waterproof",
    ),
}
"""Each of these entries answers the first of its two messages, and not the second."""


@dataclass(frozen=True)
class _Scale:
    """These are a model's mean log-odds of "Yes" for the known pairs that fit, and for the rest."""

    fitting: float
    unfitting: float

    def opinion(self, log_odds: float) -> float:
        share = (log_odds - self.unfitting) / (self.fitting - self.unfitting)
        return min(max(2 * share - 1, -1), 1)


class Judge:
    def __init__(self, queue: Queue) -> None:
        self._queue = queue
        self._scales: dict[str, _Scale | None] = {}
        """This maps a model's fingerprint to its scale, or to None if it failed the known pairs."""
        self._wanted, self._preparing = asyncio.Event(), asyncio.Lock()

    async def serve(self) -> NoReturn:
        while True:
            await self._wanted.wait()
            await self.prepare()
            self._wanted.clear()

    def prepare_soon(self) -> None:
        self._wanted.set()

    async def prepare(self) -> None:
        """Have the model judge the known pairs, in its idle time, unless it has done so."""
        with suppress(ModelError):  # The next message that needs an opinion tries again.
            async with self._preparing:
                model = await self._queue.info()
                if model.fingerprint not in self._scales:
                    self._scales[model.fingerprint] = await self._measure()

    async def opinion(self, entry: str, message: str, chat: str) -> float | None:
        """Return a number from -1, for an entry that surely does not fit, to 1.

        There is no opinion, and no wait, while the model is busy, failing or not prepared.
        """
        model = self._queue.loaded
        if model is None or model.fingerprint not in self._scales:
            self.prepare_soon()
        elif (scale := self._scales[model.fingerprint]) and self._queue.is_free:
            request = replace(_question(entry, message), chat=chat, patience=PATIENCE_SECONDS)
            with suppress(ModelError):  # The queue has reported the failure.
                return scale.opinion(await self._log_odds(request))
        return None

    async def _measure(self) -> _Scale | None:
        await self._queue.warm(Request([INSTRUCTIONS], idle=True))
        odds = [
            await self._log_odds(replace(_question(entry, message), idle=True))
            for entry, messages in KNOWN_PAIRS.items()
            for message in messages
        ]
        fitting, unfitting = odds[::2], odds[1::2]
        if min(fitting) > max(unfitting):
            return _Scale(mean(fitting), mean(unfitting))
        log.info("The chat model misjudged some sample FAQ entries, so the FAQ will not ask it.")
        return None

    async def _log_odds(self, request: Request) -> float:
        yes, no = (await self._queue.score(request)).log_probabilities
        return yes - no


def _question(entry: str, message: str) -> Request:
    start = entry.encode()[:MAX_BYTES].decode(errors="ignore")
    text = (
        f"FAQ entry: {start}\n\nCustomer: {shortened(message, MAX_BYTES)}\n\nDoes the entry help?"
    )
    return Request(
        [INSTRUCTIONS, Message("user", text)], choices=("Yes", "No"), sampling=Sampling(0)
    )
