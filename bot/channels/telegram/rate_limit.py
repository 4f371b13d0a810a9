"""Keeps the bot within Telegram's flood limits. All times are from a monotonic clock."""

from collections import deque
from math import inf

BURST = 6
"""A quiet chat can get this many messages at once. After those, it gets one a second."""
INTERVAL_SECONDS = 1.0
STATUS_EDIT_SECONDS = 4.0


class SlidingWindow:
    """A window allows at most `limit` calls in any period of `seconds`.

    Messages that yield, such as status lines, may use only three quarters of the limit. That leaves
    room for a card.
    """

    def __init__(self, limit: int, seconds: float) -> None:
        self._limit = limit
        self._seconds = seconds
        self._calls: deque[float] = deque(maxlen=limit)

    def free_at(self, *, yields: bool) -> float:
        limit = self._limit * 3 // 4 if yields else self._limit
        return self._calls[-limit] + self._seconds if len(self._calls) >= limit else -inf

    def count(self, now: float) -> None:
        self._calls.append(now)


def overall(processes: int) -> SlidingWindow:
    """Return the limit that all chats of one process share.

    Telegram allows a bot about 30 calls a second, and the processes divide 25 among them.
    """
    return SlidingWindow(max(2, 25 // processes), 1.0)


class ChatLimiter:
    """This limiter applies the flood limits of one chat. A forum's topics share one limiter."""

    def __init__(self, *, private: bool) -> None:
        self._private = private
        self._minute = SlidingWindow(20, 61.0)
        """This window counts every call in a group, but only edits in a private chat."""
        self._refilled_at = -inf
        """From this time on, the chat can get a full burst again."""
        self._last = -inf

    def free_at(self, *, edit: bool, transient: bool, held: bool = False) -> float:
        yields = transient or held
        burst = BURST // 2 if yields else BURST
        times = [self._refilled_at - (burst - 1) * INTERVAL_SECONDS]
        if edit or not self._private:
            times.append(self._minute.free_at(yields=yields))
        if edit and transient:
            times.append(self._last + STATUS_EDIT_SECONDS)
        return max(times)

    def count(self, now: float, *, edit: bool) -> None:
        self._refilled_at = max(self._refilled_at, now) + INTERVAL_SECONDS
        self._last = now
        if edit or not self._private:
            self._minute.count(now)
