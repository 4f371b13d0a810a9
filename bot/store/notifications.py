"""A commit tells the part that has new work, and names the chat that the work is for.

A notification only says where to look. The rows stay the truth, so a lost notification delays
work until the next recovery pass, and loses nothing.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, Self

from sqlalchemy.ext.asyncio import AsyncSession
from sqlalchemy.orm import Session

INBOX, RUNS, OUTBOX = "inbox", "runs", "outbox"
"""The key of these topics is a `ChatKey`."""
TIMERS, ERASURES, ADMINS = "timers", "erasures", "admins"
FAQ, HANDOFFS = "faq", "handoffs"
WARMUP, DRAFTS, IDLE, OUTAGES = LOCAL_TOPICS = "warmup", "drafts", "idle", "outages"
"""These topics concern this process alone, so other processes are not told."""
EVERY_KEY = ""


class Notification(NamedTuple):
    topic: str
    key: str = EVERY_KEY


def notify(tx: AsyncSession | Session, topic: str, key: object = EVERY_KEY) -> None:
    """Publish a notification once this transaction has committed."""
    queued(tx)[Notification(topic, str(key))] = None


def queued(tx: AsyncSession | Session) -> dict[Notification, None]:
    """Return the transaction's notifications as an ordered set."""
    found: dict[Notification, None] = tx.info.setdefault("notifications", {})
    return found


class Subscription:
    """A subscription collects notifications, so its reader misses none while it is busy."""

    def __init__(self, hub: "Hub", topics: Iterable[str]) -> None:
        self.topics, self._hub = frozenset(topics), hub
        self._collected: dict[Notification, None] = {}
        self._arrived = asyncio.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._hub.subscriptions.discard(self)

    def add(self, notification: Notification) -> None:
        self._collected[notification] = None
        self.wake()

    def wake(self) -> None:
        """End the reader's wait without a notification."""
        self._arrived.set()

    def take(self) -> list[Notification]:
        """Return and forget what has been collected."""
        collected, self._collected = self._collected, {}
        self._arrived.clear()
        return list(collected)

    async def wait(self, seconds: float | None = None) -> list[Notification]:
        """Wait for a notification, for at most `seconds`, and take all that have arrived."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._arrived.wait()
        return self.take()


class Hub:
    """The hub passes notifications to the subscribers in this process."""

    def __init__(self) -> None:
        self.subscriptions: set[Subscription] = set()

    def subscribe(self, *topics: str) -> Subscription:
        self.subscriptions.add(subscription := Subscription(self, topics))
        return subscription

    def publish(self, topic: str, key: str = EVERY_KEY) -> None:
        for subscription in self.subscriptions:
            if topic in subscription.topics:
                subscription.add(Notification(topic, key))

    def publish_everything(self) -> None:
        """Have every subscriber look for itself, after a change whose extent is unknown."""
        for subscription in self.subscriptions:
            for topic in subscription.topics:
                subscription.add(Notification(topic))
