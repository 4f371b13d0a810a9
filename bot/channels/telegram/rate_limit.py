"""Telegram's flood limits, kept from our side. Times are those of a monotonic clock."""

from collections import deque
from math import inf

BURST = 6
"""Messages that a quiet chat gets at once. After them, one a second."""
INTERVAL_SECONDS = 1.0
STATUS_EDIT_SECONDS = 4.0


class SlidingWindow:
    """At most `limit` calls in any `seconds`. A status line leaves a quarter of them alone."""

    def __init__(self, limit: int, seconds: float) -> None:
        self._limit = limit
        self._seconds = seconds
        self._calls: deque[float] = deque(maxlen=limit)

    def free_at(self, *, transient: bool) -> float:
        limit = self._limit * 3 // 4 if transient else self._limit
        return self._calls[-limit] + self._seconds if len(self._calls) >= limit else -inf

    def count(self, now: float) -> None:
        self._calls.append(now)


def overall(processes: int) -> SlidingWindow:
    """For all of one process's chats together. Telegram's own figure is about 30 a second."""
    return SlidingWindow(max(2, 25 // processes), 1.0)


class ChatLimiter:
    """One chat's allowance, which its topics share."""

    def __init__(self, *, private: bool) -> None:
        self._private = private
        self._minute = SlidingWindow(20, 61.0)
        """Everything in a group, and edits anywhere."""
        self._rested_at = -inf
        """When the whole burst is there again."""
        self._last = -inf

    def free_at(self, *, edit: bool, transient: bool) -> float:
        burst = BURST // 2 if transient else BURST
        moments = [self._rested_at - (burst - 1) * INTERVAL_SECONDS]
        if edit or not self._private:
            moments.append(self._minute.free_at(transient=transient))
        if edit and transient:
            moments.append(self._last + STATUS_EDIT_SECONDS)
        return max(moments)

    def count(self, now: float, *, edit: bool) -> None:
        self._rested_at = max(self._rested_at, now) + INTERVAL_SECONDS
        self._last = now
        if edit or not self._private:
            self._minute.count(now)
