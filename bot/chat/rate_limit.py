"""How often one person may write."""

from collections import deque
from datetime import datetime, timedelta
from typing import Literal

from bot.chat.events import Event

_MINUTE = timedelta(minutes=1)
_Writer = tuple[int, bool]
"""A person, in private or in groups."""


def per_minute(event: Event) -> int:
    """A group can be sent only 20 messages a minute, for all its members together."""
    return 60 if event.chat_key.private else 10


class RateLimiter:
    """Counts by the time of sending, so what piled up during an outage is no flood."""

    def __init__(self) -> None:
        self._recent: dict[_Writer, deque[datetime]] = {}
        self._warned: set[_Writer] = set()

    def check(self, event: Event) -> Literal["pass", "warn", "drop"]:
        writer, limit = (event.author.id, event.chat_key.private), per_minute(event)
        # Taken out and put back, so that the longest silent are always first.
        recent = self._recent.pop(writer, deque(maxlen=limit))
        self._forget_silent(event.at)
        self._recent[writer] = recent
        if len(recent) < limit or event.at - recent[0] >= _MINUTE:
            recent.append(event.at)
            self._warned.discard(writer)
            return "pass"
        if writer in self._warned:
            return "drop"
        self._warned.add(writer)
        return "warn"

    def _forget_silent(self, at: datetime) -> None:
        while self._recent:
            writer, times = next(iter(self._recent.items()))
            if at - times[-1] < _MINUTE:
                return
            del self._recent[writer]
            self._warned.discard(writer)
