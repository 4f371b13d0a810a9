"""Lets the model read a message while the bot waits to see whether more of it arrives."""

import logging
from dataclasses import dataclass

from bot.llm.queue import Queue
from bot.runtime.policies.base import ReadsAhead
from bot.runtime.policies.select import PolicySelector
from bot.store.tables import Run

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReadAhead:
    """Reading ahead only fills the KV cache, so a turn's reply is the same without it."""

    queue: Queue
    selector: PolicySelector

    def is_possible(self) -> bool:
        """Return whether the model is free and can cache a prompt. A busy one gains no time."""
        loaded = self.queue.loaded
        return self.queue.is_free and loaded is not None and loaded.supports_warming

    async def read(self, turn: Run, seconds: float) -> None:
        try:
            if isinstance(policy := self.selector.of(turn), ReadsAhead):
                await policy.read_ahead(turn, seconds)
        except Exception as error:  # The turn itself will meet the same error, and report it.
            log.debug("Run %s was not read ahead (%s).", turn.id, type(error).__name__)
