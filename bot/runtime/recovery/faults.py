"""Reports the faults in the owner's plugins, agent files and texts as outages.

The admins therefore hear of each fault once, and `/status` and `doctor` show it while it lasts.
"""

import hashlib
from collections.abc import Collection
from datetime import datetime, timedelta

from bot.clock import now
from bot.outages import OutageMonitor

PREFIX = "fault/"
"""A fault's service name joins this prefix, its kind, its subject and a digest of its cause."""
PLUGIN, AGENT, INDEX, TEXTS = "plugin", "agent", "index", "texts"
MAX_CAUSES = 3
"""The admins hear of at most this many different faults of one subject at a time."""


class Faults:
    def __init__(self, monitor: OutageMonitor) -> None:
        self._monitor = monitor
        self._failed_at: dict[tuple[str, str], datetime] = {}

    def failed(self, kind: str, subject: str, cause: str) -> None:
        """Record a failure. `cause` must hold nobody's words."""
        self._failed_at[kind, subject] = now()
        digest = hashlib.blake2s(cause.encode(errors="replace"), digest_size=4).hexdigest()
        service, known = f"{PREFIX}{kind}/{subject}/{digest}", self._open(kind, subject)
        if service in known or len(known) < MAX_CAUSES:
            self._monitor.failed(service, cause, lasting=True)

    def succeeded(self, kind: str, subject: str, quiet: timedelta = timedelta(0)) -> None:
        """End the subject's faults, unless it has failed within the last `quiet`."""
        failed_at = self._failed_at.get((kind, subject))
        if failed_at is None or now() - failed_at >= quiet:
            for service in self._open(kind, subject):
                self._monitor.succeeded(service)

    def end_all(
        self, kind: str, *, before: datetime | None = None, keep: Collection[str] = ()
    ) -> None:
        """End the faults of this kind that began `before`, unless their subject is in `keep`."""
        kept = {service for subject in keep for service in self._open(kind, subject)}
        for service in set(self._open(kind)) - kept:
            if before is None or self._monitor.failing[service].since < before:
                self._monitor.succeeded(service)

    def _open(self, *path: str) -> list[str]:
        start = f"{PREFIX}{'/'.join(path)}/"
        return [service for service in self._monitor.failing if service.startswith(start)]


def kind_of(service: str) -> str | None:
    """Return the kind of fault that an outage's service stands for, or None for a real service."""
    return service.split("/")[1] if service.startswith(PREFIX) else None
