"""Limits how often one person may write."""

from collections import deque
from datetime import datetime, timedelta
from typing import Literal

from bot.chat.events import Event

_MINUTE = timedelta(minutes=1)
_Writer = tuple[str, str, bool]
"""A writer is a channel, a person's id and whether the chat is private. Groups count apart."""


def per_minute(event: Event) -> int:
    """Return one person's limit. It is lower in groups, where the bot may send 20 a minute."""
    return 60 if event.private else 10


class RateLimiter:
    """The limiter counts by sending time, so the backlog after an outage is not refused."""

    def __init__(self) -> None:
        self._recent: dict[_Writer, deque[datetime]] = {}
        self._warned: set[_Writer] = set()

    def check(self, event: Event) -> Literal["pass", "warn", "drop"]:
        writer, limit = (event.chat_key.channel, event.author.id, event.private), per_minute(event)
        # The entry is moved to the end, so those who have been silent longest come first.
        recent = self._recent.pop(writer, deque(maxlen=limit))
        self._forget_silent(event.at)
        self._recent[writer] = recent
        if len(recent) < limit or abs(event.at - recent[0]) >= _MINUTE:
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
            if abs(at - times[-1]) < _MINUTE:
                return
            del self._recent[writer]
            self._warned.discard(writer)
