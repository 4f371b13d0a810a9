"""Turns the results of many requests to Telegram into the start and the end of an outage."""

from datetime import datetime, timedelta

from bot.clock import now
from bot.outages import Dependency, OutageMonitor

RECEIVING = "receiving"
"""This activity is polling or, with a webhook, the regular check of that webhook."""
QUIET = timedelta(seconds=35)
"""Another program has stopped using the bot's token when it has left no sign for this long."""
ADVICE = "Stop any other program that has this bot's token, or revoke the token at @BotFather."

_INTERFERENCE = "interference"


class ConnectionHealth:
    """A dependency fails while any activity that uses it fails.

    The activities are receiving, and sending to each chat. A successful poll therefore does not end
    an outage in which no message can be sent.
    """

    def __init__(self, outages: OutageMonitor, dependency: Dependency) -> None:
        self._outages, self._dependency = outages, dependency
        self.failing: set[str] = set()
        """The activities whose last attempt failed."""
        self._interfered_at: datetime | None = None
        self._recurred = False

    def failed(self, activity: str, cause: str, *, lasting: bool = False) -> None:
        self.failing.add(activity)
        self._outages.failed(self._dependency, cause, lasting=lasting)

    def interfered(self, cause: str, *, lasting: bool = False) -> None:
        """Record a failure that another program caused. The next success ends it.

        Between two such failures everything works. So a failure that recurs ends only after
        `QUIET`.
        """
        self._recurred, self._interfered_at = not self._is_quiet(), now()
        self.failed(_INTERFERENCE, f"{cause} {ADVICE}", lasting=lasting)

    def succeeded(self, activity: str) -> None:
        self.failing.discard(activity)
        if activity == RECEIVING and (self._is_quiet() or not self._recurred):
            self.failing.discard(_INTERFERENCE)
        if not self.failing:
            self._outages.succeeded(self._dependency)

    def _is_quiet(self) -> bool:
        return self._interfered_at is None or now() - self._interfered_at >= QUIET
