"""Tracks which of the services that the bot depends on are failing, in this process.

Code that uses a service calls `failed` and `succeeded`, and needs no transaction for either.
`bot/chat/outage_alerts.py` tells the admins.
"""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto

from bot.clock import now

log = logging.getLogger(__name__)

LASTING = timedelta(seconds=30)
"""A service that still fails this long after its first failure has an outage."""


class Dependency(StrEnum):
    """Each value is stored, and is a key of `[dependency]` in the message catalogues."""

    DATABASE = auto()
    EMAIL = auto()
    MODEL = auto()
    TELEGRAM = auto()
    WEBHOOK = auto()


@dataclass
class Failure:
    """A failure covers all the failed attempts in a row at one service."""

    service: str
    cause: str
    since: datetime
    lasting: bool = False
    ended_at: datetime | None = None


class OutageMonitor:
    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        """`on_change` is called when an outage begins or ends."""
        self._on_change = on_change
        self.failing: dict[str, Failure] = {}
        self.ended: list[Failure] = []
        """The outages whose end has not been reported yet."""

    def failed(self, service: str, cause: str, *, lasting: bool = False) -> None:
        """Record a failed attempt. Pass `lasting` if a retry cannot help, as with a wrong key.

        `cause` goes to the log and to the admins, so it must hold no secret and nobody's words.
        """
        failure = self.failing.setdefault(service, Failure(service, "", now()))
        if cause != failure.cause:
            log.warning("%s", cause)
        failure.cause = cause
        if not failure.lasting and (lasting or now() - failure.since >= LASTING):
            failure.lasting = True
            self._on_change()

    def succeeded(self, service: str) -> None:
        if failure := self.failing.pop(service, None):
            log.info("The failure has ended: %s", failure.cause)
            if failure.lasting:
                failure.ended_at = now()
                self.ended.append(failure)
                self._on_change()
