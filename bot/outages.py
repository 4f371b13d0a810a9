"""Tracks which of the services that the bot depends on are failing, in this process.

Code that uses a service calls `failed` and `succeeded`, and needs no transaction for either.
`bot/chat/alerts/outage_alerts.py` tells the admins.
"""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import NoReturn

from bot.clock import now
from bot.retry import LONGEST_SECONDS, delay

log = logging.getLogger(__name__)

LASTING = timedelta(seconds=30)
"""A service that still fails this long after its first failure has an outage."""


class Dependency(StrEnum):
    """Each value is stored, and is a key of `[dependency]` in the message catalogues."""

    BACKUP = auto()
    DATABASE = auto()
    EMAIL = auto()
    ENCODER = auto()
    MODEL = auto()
    TELEGRAM = auto()
    WEBHOOK = auto()


@dataclass(eq=False)
class Failure:
    """A failure stands for one service's consecutive failed attempts."""

    service: str
    cause: str
    since: datetime
    lasting: bool = False
    ended_at: datetime | None = None
    failed_at: datetime | None = None
    """The time of this process's latest failed attempt. A failure that was taken over has none."""


class OutageMonitor:
    def __init__(self, on_change: Callable[[], None] = lambda: None) -> None:
        """`on_change` is called when an outage begins or ends."""
        self._on_change = on_change
        self.failing: dict[str, Failure] = {}
        self.ended: list[Failure] = []
        """The outages whose end has not been reported yet."""
        self.effects: dict[str, Mapping[str, str]] = {}
        self.optional: set[str] = set()
        """A service whose name starts with one of these counts as removed, unless it is watched."""
        self.process = secrets.token_hex(4)
        self._has_failed: dict[str, asyncio.Event] = defaultdict(asyncio.Event)

    def watch(self, service: str, effect: Mapping[str, str]) -> None:
        """Declare, before the bot runs, a service that is not a `Dependency`.

        The admins see `service` as its name. `effect` tells them what stops working without it.
        """
        self.effects[service] = effect

    def is_removed(self, service: str) -> bool:
        return service.startswith(tuple(self.optional)) and service not in self.effects

    def failed(self, service: str, cause: str, *, lasting: bool = False) -> None:
        """Record a failed attempt. Pass `lasting` if a retry cannot help, as with a wrong key.

        `cause` goes to the log and to the admins, so it must hold no secret and nobody's words.
        """
        failure = self.failing.setdefault(service, Failure(service, "", now()))
        if cause != failure.cause:
            log.warning("%s", cause)
        failure.cause, failure.failed_at = cause, now()
        self._has_failed[service].set()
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

    async def probe(
        self, service: str, attempt: Callable[[], Awaitable[None]], longest: float = LONGEST_SECONDS
    ) -> NoReturn:
        """Keep calling `attempt` while the service fails, so that a quiet bot notices the end.

        `attempt` reports its own result, by calling `failed` or `succeeded`.
        """
        attempts = 0
        while True:
            if service not in self.failing:
                attempts = 0
                self._has_failed[service].clear()
                await self._has_failed[service].wait()
            attempts += 1
            await asyncio.sleep(delay(attempts, longest))
            if service in self.failing:
                await attempt()

    def open_outages(self) -> list[Failure]:
        """Return the outages that go on, or whose end has not been reported yet."""
        return [each for each in (*self.ended, *self.failing.values()) if each.lasting]

    def take_over(self, stored: Failure) -> None:
        """Treat a stored outage as this process's own, so that the next success ends it."""
        failure = self.failing.setdefault(stored.service, stored)
        failure.since, failure.lasting = stored.since, True
        self._has_failed[stored.service].set()

    def forget(self, failure: Failure) -> None:
        """Drop a failure of which nothing is left to report."""
        if failure in self.ended:
            self.ended.remove(failure)
        elif self.failing.get(failure.service) is failure:
            del self.failing[failure.service]
